import numpy as np
import pytest

from matinee.recommender.live.similarity import exact_row
from matinee.recommender.ranking.similar_items import SOURCES
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Item
from tests.content.plain import (
    cosine_sum,
    engine_of,
    film,
    indexed,
    random_films,
    random_ratings,
    rarities,
    rate,
    similar,
)


def plainly(state, item, n, by, only=None):
    """(id, score, similarity) by scoring every item."""
    stats, own = state.item_stats, state.catalogue[item]
    row = exact_row(state.tables, item, len(stats))
    norms = np.sqrt(stats["squares"][row["item"]] * float(stats["squares"][item]))
    ratings = np.zeros(len(stats))
    ratings[row["item"]] = row["sum"] / norms * row["count"] / (row["count"] + 10)
    rarity = rarities(state.catalogue)
    alike = np.array([cosine_sum(own, other, None, only, rarity) for other in state.catalogue])
    scores = (alike if by == "content" else ratings).round(9)
    return [
        (
            state.items.ids[other],
            *(pytest.approx(own[other], abs=2e-9) for own in (scores, ratings)),
        )
        for other in np.lexsort((stats["hash"], -stats["count"], -scores))
        if other != item and not stats["withheld"][other] and (by != "ratings" or ratings[other])
    ][:n]


def listed(ranked):
    return [(entry.item, entry.score, entry.similarity) for entry in ranked.items]


@pytest.mark.parametrize("by", ["content", "ratings"])
@pytest.mark.parametrize(("cast", "words"), [(0, 0), (4, 0), (0, 8), (4, 300)])
@pytest.mark.parametrize("n", [1, 20, 500])
def test_lists_match_scoring_every_item(by, cast, words, n):
    # Items from 150 up have events and no entry.
    content = indexed(random_films(150, 3, cast, words), random_ratings(300, 40, 170, seed=3))
    for item in [*range(0, 150, 37), len(content.state.items) - 1]:
        ranked = similar(content, content.state.items.ids[item], n, by)
        assert listed(ranked) == plainly(content.state, item, n, by)


def test_attributes_limit_the_content_part():
    content = indexed(random_films(80, 4, cast=4), random_ratings(100, 10, 80, seed=4))
    ranked = similar(content, "5", 15, "content", ["Cast"])
    assert listed(ranked) == plainly(content.state, 5, 15, "content", only=["cast"])
    assert similar(content, "5", 15, "hybrid", ["cast"]) != similar(content, "5", 15)
    with pytest.raises(BadInput, match="cast, genres"):
        similar(content, "5", 15, "content", ["casts"])
    with pytest.raises(BadInput, match="only numbers"):
        similar(indexed([film(0, runtime=90)]), "0", 5, "content", ["runtime"])


def test_a_batch_gives_the_same_lists():
    content = indexed(random_films(120, seed=5, words=6), random_ratings(200, 20, 130, seed=5))
    ids = content.state.items.ids
    items = np.random.default_rng(0).permutation(len(ids)).astype(np.int32)
    lists = engine_of(content).similar_lists(items, 20)
    for item, others, scores, similarities, source in zip(items, *lists, strict=True):
        ranked = similar(content, ids[item], 20)
        assert listed(ranked) == list(zip(np.take(ids, others), scores, similarities, strict=True))
        assert ranked.source == SOURCES[source]


def test_cached_searches_follow_events_and_edits():
    films = random_films(12_000, seed=6, cast=8, words=40)
    for number, entry in enumerate(films):
        entry.attributes.update(language=[number % 2], country=[number % 3], format=[number % 2])
    content = indexed(films, random_ratings(100, 10, 300, seed=6))
    first = similar(content, "1", 10)
    assert content.neighbour_cache["count"].max() > 10
    rate(content.state, [("new", first.items[-1].item, 5), ("new", "1", 5), ("new", "7000", 4)])
    assert listed(similar(content, "1", 10, "content")) == plainly(content.state, 1, 10, "content")
    content.state.put_items([film("twin", films[1].title, **films[1].attributes)])
    assert similar(content, "1", 10).items[0].item == "twin"


def test_ratings_reach_past_a_cut_row():
    content = indexed(random_films(60, seed=7), random_ratings(300, 10, 60, seed=7), row_size=8)
    for n in (8, 30):
        ranked = similar(content, "1", n, "ratings")
        assert len(ranked.items) == n
        assert listed(ranked) == plainly(content.state, 1, n, "ratings")


@pytest.mark.parametrize("by", ["content", "ratings"])
@pytest.mark.parametrize("row_size", [4, 256])
def test_a_filtered_page_is_part_of_the_full_ranking(by, row_size):
    films = random_films(120, seed=8, words=30)
    content = indexed(films, random_ratings(400, 30, 130, seed=8), row_size=row_size)
    genres = {entry.item: entry.attributes["genres"] for entry in films}
    ids, random = content.state.items.ids, np.random.default_rng(8)
    for _ in range(150):
        item, genre = ids[random.integers(len(ids))], random.choice(["", "g1", "g2"])
        exclude = ["unknown", *random.choice(ids, random.integers(100))][: random.integers(2) * 100]
        n, offset = int(random.integers(1, 15)), int(random.choice([0, 0, 3, 20, 100]))
        expected = [
            entry
            for entry in similar(content, item, 1000, by).items
            if entry.item not in exclude and (not genre or genre in genres.get(entry.item, ()))
        ]
        where = {"genres": str(genre)} if genre else {}
        page = similar(content, item, n, by, where=where, exclude=exclude, offset=offset)
        assert page.items == expected[offset : offset + n]


@pytest.mark.parametrize("where", [{}, {"genres": "g1"}])
def test_a_hybrid_page_is_part_of_one_list_of_all_that_qualifies(where):
    films = random_films(120, seed=8, words=30)
    content = indexed(films, random_ratings(200, 30, 120, seed=8), row_size=16)
    qualify = {
        f.item for f in films if not f.hidden and (not where or "g1" in f.attributes["genres"])
    }
    for item in map(str, range(0, 120, 7)):
        whole = similar(content, item, 1000, where=where, exclude=["3"]).items
        assert sorted(entry.item for entry in whole) == sorted(qualify - {item, "3"})
        assert (np.diff([entry.score for entry in whole]) <= 0).all()
        for offset in 0, 9, 35:
            page = similar(content, item, 10, where=where, exclude=["3"], offset=offset)
            assert page.items == whole[offset : offset + 10]


def test_content_leads_only_while_events_are_few():
    films = [film(n, genres=[f"g{n % 2}"]) for n in range(6)]
    for users, nearest in (1, {"2", "4"}), (30, {"1"}):
        content = indexed(films, [(user, item, 5) for user in range(users) for item in (0, 1)])
        assert similar(content, "0", 1).items[0].item in nearest


def test_filters_take_numeric_ids_and_name_a_wrong_field():
    content = indexed([film(n, genres=["a"]) for n in range(3)])
    assert [entry.item for entry in similar(content, "0", 5, exclude=[1]).items] == ["2"]
    with pytest.raises(BadInput, match="'genre'"):
        similar(content, "0", 5, where={"genre": "a"})


def test_sources_and_items_that_are_not_there():
    films = [film(name, genres=["a"]) for name in "abc"]
    content = indexed([*films, Item("d", deleted=True)], [("u", name, 5) for name in "abd"])
    assert [similar(content, name, 5).source for name in "ac"] == ["hybrid", "content"]
    assert [entry.item for entry in similar(content, "a", 5).items] == ["b", "c"]
    assert similar(content, "d", 5).items == similar(content, "unknown", 5).items == []
    assert similar(indexed(), "a", 5).items == []
