import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.content.filters import where
from matinee.recommender.content.nearest import candidates
from matinee.recommender.content.scores import (
    SparseVector,
    content_scores,
    preference_scores,
    soft_set,
    sum_of_items,
)
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Range
from tests.content.plain import (
    by_id,
    cosine_sum,
    film,
    indexed,
    random_films,
    random_ratings,
    rarities,
    similar,
)


def against(content, item):
    """The item's content similarity to each other item."""
    scores = by_id(content, content_scores(content, content.state.items.find([item]), np.ones(1)))
    return {other: score for other, score in scores.items() if other != item}


def genre_vector(content, weights):
    content.refresh()
    tokens = [content.all_values.token("genres", genre) for genre in weights]
    return SparseVector(np.array(tokens, np.int32), np.array(list(weights.values()), float))


def test_the_worked_example_of_content():
    same = {"genres": ["a", "b"], "directors": "d", "countries": ["us"]}
    x = film("x", cast=[1, 2, 3, 4], writers=["w"], **same)
    y = film("y", cast=[1, 2, 3, 5, 6], writers=["w", "v"], **same)
    for others in ([], [film("z", **same)], random_films(50, seed=0)):
        nearest = similar(indexed([x, y, *others]), "x", 1, "content").items[0]
        assert (nearest.item, nearest.score) == ("y", pytest.approx(4.3779, 1e-5))


def test_the_worked_example_of_soft_sets():
    genres = ["Adventure Fantasy Animation", "Adventure Animation", "Adventure", "Fantasy", "War"]
    content = indexed([film(n, genres=names.split()) for n, names in enumerate(genres)])
    prefer = {"genres": {"Adventure": 0.8, "fantasy": 0.3, "Animation": 0.9, "Unheard of": 5}}
    assert soft_set(content, prefer).tolist() == [2.0, 1.7, 0.8, 0.3, 0]


def test_soft_sets_take_numbers_and_negative_weights():
    content = indexed([film(0, year=1999, genres=["a"]), film(1, year=2000, genres=["a"])])
    assert soft_set(content, {"Year": {"1999": 2}, "genres": {"a": -0.5}}).tolist() == [1.5, -0.5]


values = st.lists(st.sampled_from("abcde"), max_size=4)
names = st.integers(0, 7).map(str)
entries = st.builds(
    film, names, hidden=st.booleans(), genres=values, cast=values, price=st.integers(0, 3)
) | st.builds(Item, names, deleted=st.just(True))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.lists(entries, min_size=1, max_size=5), min_size=1, max_size=12))
def test_any_edits_give_what_the_final_catalogue_gives(batches):
    weights = {"cast": 0.5}
    content, final = indexed(attribute_weights=weights), {}
    for batch in batches:
        batch = list({entry.item: entry for entry in batch}.values())
        content.state.put_items(batch)
        content.refresh()
        content.column("price")
        final |= {entry.item: entry for entry in batch}
    fresh = indexed(sorted(final.values(), key=lambda e: e.item), attribute_weights=weights)
    for name, entry in final.items():
        expected = {
            other: cosine_sum(entry, final[other], weights) for other in final.keys() - {name}
        }
        assert against(content, name) == pytest.approx(expected)
        assert similar(content, name, 4) == similar(fresh, name, 4)
    prices = [final[name].attributes.get("price", np.nan) for name in content.state.items.ids]
    np.testing.assert_array_equal(content.column("price"), prices)
    for genre in "abcde":
        token = content.all_values.token("genres", genre)
        counted = content.all_values.vectors.tokens["items"][token] if token >= 0 else 0
        assert counted == sum(genre in e.attributes.get("genres", ()) for e in final.values())


def test_repeated_edits_do_not_grow_the_index():
    content, sizes = indexed(random_films(20, seed=0)), []
    for edit in range(600):
        content.state.put_items([film(3, f"title{edit}", cast=[f"new{edit}", f"newer{edit}"])])
        content.refresh()
        spaces = content.all_values, content.all_titles, content.values, content.titles
        sizes.append(sum(array.nbytes for space in spaces for array in space.vectors))
    assert max(sizes[300:]) <= 1.2 * max(sizes[:300])


def test_prose_is_compared_by_its_keywords():
    content = indexed(
        [
            film("a", plot="A shark is on the loose in the harbour of the town."),
            film("b", plot="The SHARK, and the harbour that it would have for itself!"),
            film("c", plot="A nun is on the run in the hills of the south."),
            film("d", plot="Shark town."),
        ]
    )
    shark, harbour, loose = np.log(5 / np.array([3.5, 2.5, 1.5])) ** 2
    cosine = ((shark + harbour) / (shark + 2 * harbour + loose)) ** 0.5
    assert against(content, "a") == pytest.approx({"b": cosine, "c": 0, "d": cosine})


def test_the_title_is_one_more_attribute():
    titles = ["RED TEA CUP", "Blue tea cup (2010)", "The Garden Hose"]
    films = [film(n, title, price=2.5, maker="aab"[n - 1]) for n, title in enumerate(titles)]
    shared, own = np.log(4 / np.array([2.5, 1.5])) ** 2
    cosine = 2 * shared / (2 * shared + own)
    assert against(indexed(films), "1") == pytest.approx({"0": cosine, "2": 1})
    weighted = indexed(films, attribute_weights={"Title": 3})
    assert against(weighted, "1") == pytest.approx({"0": 3 * cosine, "2": 1})
    assert against(indexed(films, attribute_weights={"title": 0}), "1") == {"0": 0, "2": 1}
    assert similar(indexed(films), "1", 1, "content", ["title"]).items[0].item == "0"
    assert soft_set(weighted, {"title": {"Tea": 0.5}}).tolist() == [0.5, 0.5, 0]


def test_a_weighted_set_of_items_scores_as_the_weighted_sum():
    films = random_films(30, seed=1, cast=4, words=20)
    content = indexed(films)
    scores = content_scores(content, np.array([1, 2]), np.array([2, -1]))
    each = [
        [cosine_sum(films[n], other, rarity=rarities(films)) for other in films[3:]] for n in (1, 2)
    ]
    assert scores[3:] == pytest.approx(np.array([2, -1]) @ each, abs=1e-8)


def test_candidates_are_the_best_listable_items():
    content = indexed(random_films(300, seed=2), random_ratings(500, 30, 300, seed=2))
    weights = {"g1": 1, "g2": 0.5, "g3": -1}
    query = genre_vector(content, weights)
    stats, scores = content.state.item_stats, preference_scores(content, {"genres": weights})
    ranked = [n for n in np.lexsort((stats["hash"], -stats["count"], -scores)) if n % 11]
    hits = candidates(content.values.vectors, stats, *query, 30)
    assert hits["item"].tolist() == ranked[:30]


def test_candidates_leave_out_tokens_that_too_many_have_whatever_the_order_of_arrival():
    films = [film(n, side=[n % 2], cast=[n, f"team{n // 3}"]) for n in range(18_000)]
    for catalogue in (films, films[::-1]):
        content = indexed(catalogue)
        content.refresh()
        query = sum_of_items(content.values, content.state.items.find(["4"]), np.ones(1))
        hits = candidates(content.values.vectors, content.state.item_stats, *query, 10)
        assert {content.state.items.ids[n] for n in hits["item"]} == {"3", "4", "5"}


CATALOGUE = [
    film("a", "Matrix, The (1999)", genres=["Action", "Sci-Fi"], runtime=136, adult=False),
    film("b", "Heat", 1995, genres=["Action"], runtime=170.5, Director="Michael Mann"),
    film("c", "Heat (1972)", genres="Drama", plot="An actor out of work moves into a cheap motel."),
]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, "abcd"),
        ({"genres": "action"}, "ab"),
        ({"GENRES": ["Drama", "sci-fi", "Western"]}, "ac"),
        ({"genres": []}, ""),
        ({"genres": "Action", "year": Range(min=1996)}, "a"),
        ({"year": Range(1972, 1995)}, "bc"),
        ({"year": ["1999", 1972]}, "ac"),
        ({"runtime": Range()}, "ab"),
        ({"runtime": 170.5}, "b"),
        ({"adult": False}, "a"),
        ({"director": "michael mann"}, "b"),
        ({"plot": "Motel"}, "c"),
        ({"plot": "the cheap motel"}, "c"),
        ({"plot": "dear motel"}, ""),
        ({"plot": CATALOGUE[2].attributes["plot"]}, "c"),
        ({"title": "heat"}, "bc"),
        ({"title": ["Heat (1995)", "the matrix"]}, "ab"),
        ({"item": ["d", "a", "unknown"]}, "ad"),
    ],
)
def test_where(conditions, expected):
    content = indexed(CATALOGUE, [("u", "d", 4)])
    assert "".join(np.array(content.state.items.ids)[where(content, conditions)]) == expected


def test_where_names_what_is_wrong():
    with pytest.raises(BadInput, match=r"'genre'.*director, genres, item"):
        where(indexed(CATALOGUE), {"genre": "Action"})
    with pytest.raises(BadInput, match="no numbers"):
        where(indexed(CATALOGUE), {"genres": Range(min=1)})
    assert not where(indexed(ratings=[("u", "a", 4)]), {"genres": "Action"}).any()


def test_a_field_that_no_item_has_any_more_matches_nothing():
    content = indexed([*CATALOGUE, film("d", Sale="summer", discount=20)])
    assert where(content, {"sale": "summer", "discount": Range(min=10)}).sum() == 1
    content.state.put_items([film("d")])
    fresh = indexed([*CATALOGUE, film("d")])
    fresh.state.former_fields |= {"sale", "discount"}
    for each in (content, fresh):
        for conditions in ({"SALE": "summer"}, {"discount": Range(min=10)}, {"discount": 20}):
            assert not where(each, conditions).any()
        assert not soft_set(each, {"sale": {"summer": 1}, "discount": {"20": 1}}).any()
        for attributes in (["sale"], ["sale", "runtime"]):
            assert {e.score for e in similar(each, "a", 3, "content", attributes).items} == {0}
        with pytest.raises(BadInput, match="'sael'"):
            where(each, {"sael": "summer"})
    assert not soft_set(indexed([film(0, genres="a")]), {"year": {"1999": 1}}).any()
