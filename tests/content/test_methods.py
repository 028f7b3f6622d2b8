import numpy as np
import pytest

from matinee.recommender.content.estimate import item_rating, score_estimates
from matinee.recommender.content.methods import METHODS
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.query import Prediction, Query
from tests.content.plain import by_id, cosine_sum, film, indexed, random_films, random_ratings


def ask(content, method, **fields):
    query, state = Query(**fields), content.state
    lines = [state.timeline(user) for user in state.users.find(query.members) if user >= 0]
    return by_id(content, METHODS[method](content, query, lines))


def knn(**settings):
    return {"method": {"attribute-knn": settings}}


@pytest.mark.parametrize(
    ("method", "fields", "needed"),
    [
        ("content", {}, "`like`, `prefer`, `user`"),
        ("content", {"like": "unknown"}, "no known item"),
        ("soft-set", {"like": "1"}, "`prefer`"),
        ("attribute-knn", {"user": "u"}, "`like`"),
        ("user-item-knn", {"like": "1"}, "`user`"),
        ("user-item-knn", {"user": "u"}, "`like`"),
    ],
)
def test_a_method_says_what_it_needs(method, fields, needed):
    with pytest.raises(BadInput, match=needed):
        ask(indexed(random_films(3, seed=0)), method, **fields)


def test_content_goes_by_like_or_prefer_or_the_timeline():
    films = [film(n, genres=[genre]) for n, genre in enumerate("aabbc")]
    content = indexed(films, [("u", 0, 5), ("u", 2, 1)])
    expected = {other.item: cosine_sum(films[0], other) for other in films[1:]}
    assert ask(content, "content", like=0) == expected
    assert ask(content, "content", prefer={"genres": {"c": 0.5}})["4"] == 0.5
    scores = ask(content, "content", user="u")
    assert scores["1"] > scores["4"] > scores["3"]
    assert set(ask(content, "content", user="stranger").values()) == {0}


@pytest.mark.parametrize(("scaling", "spread"), [("min-max", np.ptp), ("z-score", np.std)])
def test_attribute_knn_matches_plain_manhattan_distance(scaling, spread):
    films = random_films(40, seed=1)
    numbers = np.random.default_rng(1).random((40, 2)) * [1e8, 100]
    for entry, (budget, runtime) in zip(films, numbers.tolist(), strict=True):
        entry.attributes.update(budget=budget, runtime=runtime, constant=1)
    columns = np.array([[f"g{n}" in e.attributes["genres"] for n in range(6)] for e in films], int)
    distances = np.abs(numbers - numbers[0]) / spread(numbers, axis=0) @ [1, 3]
    distances += np.abs(columns - columns[0]).sum(axis=1) / (columns + columns[0]).sum(axis=1)
    content = indexed(films, attribute_weights={"runtime": 3}, **knn(scaling=scaling))
    scores = ask(content, "attribute-knn", like=0)
    assert scores == pytest.approx({str(n): 1 / (1 + distances[n]) for n in range(1, 40)})


def test_attribute_knn_settings():
    films = [film(0, "Red cup", a=0, b=0), film(1, "Hose", a=0, b=9), film(2, "Red cup", a=4)]
    assert ask(indexed(films), "attribute-knn", like=0) == pytest.approx({"1": 1 / 3, "2": 1 / 2.5})
    assert ask(indexed(films, **knn(attributes=["a"])), "attribute-knn", like=0)["1"] == 1
    with pytest.raises(BadInput, match=r"scalling.*scaling, attributes"):
        ask(indexed(films, **knn(scalling="z-score")), "attribute-knn", like=0)


def test_user_item_knn_offers_what_the_ten_nearest_users_rated():
    ratings = random_ratings(250, 40, 100, seed=2)
    content = indexed(random_films(100, seed=2), ratings)
    matrix = np.zeros((40, 100))
    for user, item, stars in ratings:
        matrix[user, item] = stars
    cosines = matrix[1:] @ matrix[0] / np.maximum(np.linalg.norm(matrix[1:], axis=1), 1)
    peers = 1 + np.argsort(-cosines)[:10]
    assert cosines[peers - 1].min() > 0
    offered = np.flatnonzero(matrix[peers].any(axis=0) & (matrix[0] == 0))
    closeness = ask(content, "attribute-knn", like=5)
    expected = {str(item): closeness[str(item)] for item in offered if item != 5}
    assert ask(content, "user-item-knn", user=0, like=5) == expected


def test_an_item_rating_is_its_mean_or_its_neighbours():
    films = [film(n, runtime=runtime) for n, runtime in enumerate([90, 91, 92, 93, 200])]
    ratings = [("u", 1, 2), ("u", 2, 4), ("v", 2, 4.5), ("u", 3, 3.5), ("u", 4, 1)]
    content = indexed(films, ratings, **knn(k=3))
    assert item_rating(content, "2") == Prediction(4.25, "mean", False)
    assert item_rating(content, "0") == Prediction(3.25, "attribute-knn", False)
    assert item_rating(indexed(films, ratings, **knn(k=3, estimate="vote")), "0").rating == 4
    assert item_rating(content, "unknown") == Prediction(3, "mean", True)
    assert item_rating(indexed(), "unknown") == Prediction(2.75, "mean", True)


def test_a_vote_average_stands_in_for_ratings():
    votes = {90: 0, 91: 8, 92: 6, 200: 1}
    films = [film(runtime, runtime=runtime, vote_average=vote) for runtime, vote in votes.items()]
    content = indexed(films, **knn(k=2))
    assert item_rating(content, "91") == Prediction(pytest.approx(4.1), "vote_average", False)
    assert item_rating(content, "90") == Prediction(pytest.approx(3.65), "attribute-knn", False)


def test_scoring_estimates_finds_a_pattern_and_does_not_see_the_answer():
    random = np.random.default_rng(3)
    sizes, noise = random.uniform(1, 9, 300).tolist(), random.uniform(1, 9, 300).tolist()
    report = score_estimates([film(n, size=s, score=s) for n, s in enumerate(sizes)], ModelConfig())
    assert [score.k for score in report.scores] == list(range(2, 10))
    assert min(score.accuracy for score in report.scores) > 0.9
    counts = np.bincount(np.rint(sizes).astype(int))
    assert (report.commonest, report.commonest_accuracy) == (counts.argmax(), counts.max() / 300)

    films = [film(n, size=sizes[n], stars=noise[n]) for n in range(300)]
    report = score_estimates(films, ModelConfig(), "stars")
    assert max(score.accuracy for score in report.scores) < 0.25
    with pytest.raises(BadInput, match=r"no vote average.*size, stars"):
        score_estimates(films, ModelConfig())
    with pytest.raises(BadInput, match="no other attributes"):
        score_estimates([film(n, score=5) for n in range(20)], ModelConfig())


@pytest.mark.parametrize("name", ["id", "Barcode", "brand_id", "movieId", "isbn13", "variant sku"])
def test_a_numeric_identifier_is_no_distance_unless_it_is_named(name):
    films = [film(n, paid=paid, **{name: 3 - n}) for n, paid in enumerate([0, 4, 1])]

    def closeness(content):
        return METHODS["attribute-knn"](content, Query(like="0"), [])[1:].tolist()

    content = indexed(films)
    assert closeness(content) == [0.5, 0.8]
    assert content.measures == ["paid"]
    named = indexed(films, method={"attribute-knn": {"attributes": [name]}})
    assert closeness(named) == pytest.approx([2 / 3, 0.5])
