"""Words in any language, and dense vectors."""

import msgspec
import numpy as np
import pytest

from dev.server import wait_until
from matinee.recommender.content import embeddings
from matinee.recommender.content.search import find_titles
from matinee.recommender.content.text import words
from matinee.recommender.live.intake import Record, apply_patches, read_patches
from matinee.recommender.schema.items import Item, patches_of
from matinee.recommender.schema.query import Query
from tests.content.plain import engine_of, film, indexed, random_films, similar


def nearest(content, item, n=1, *more, **query):
    return [entry.item for entry in similar(content, item, n, "content", *more, **query).items]


def test_a_rare_word_outweighs_several_common_ones():
    titles = ["O tubarão da costa do sul", "Tubarão branco", "O rei da terra do sol"]
    titles += [f"O caso{n} da vila{n} do lugar{n}" for n in range(8)] + list("bcdfghjk")
    content = indexed([film(n, title) for n, title in enumerate(titles)])
    assert nearest(content, "0") == nearest(content, "0", 1, ["title"]) == ["1"]


@pytest.mark.parametrize(
    "titles",
    [
        ["東京の美味しい寿司屋", "大阪で人気の寿司屋さん", "週末は山登りに行く"],
        ["ร้านกาแฟน่านั่งในกรุงเทพ", "วิธีชงกาแฟที่บ้าน", "ผลบอลเมื่อคืน"],
        ["हिंदी किताब", "नई किताब", "कितना पानी"],
    ],
)
def test_scripts_with_no_spaces_or_with_vowel_signs(titles):
    content = indexed([film(n, title) for n, title in enumerate(titles)])
    first, second = similar(content, "0", 2, "content").items
    assert first.item == "1" and first.score > 0 == second.score
    assert [found.item for found in find_titles(content, titles[1], 3)] == ["1"]


def test_words():
    assert words("Amélie's 2nd_film 寿司屋 猫") == ["amelies", "2nd", "film", "寿司", "司屋", "猫"]


def test_weights_follow_a_large_catalogue_to_within_its_last_changes():
    films, content = random_films(1500, seed=0, words=200), indexed()
    for start in range(0, 1500, 7):
        content.state.put_items(films[start : start + 7])
        content.refresh()
    fresh = indexed(films)
    for item in "1", "700", "1499":
        ours, right = (
            [e.score for e in similar(own, item, 10, "content").items] for own in (content, fresh)
        )
        assert ours == pytest.approx(right, abs=0.01)


def patch(items, time=1, **fields):
    raw = msgspec.json.encode({"item": "a", **fields})
    patches, refused = read_patches([Record(raw, time, time, 0)])
    return [reason for _, reason in refused + apply_patches(items, patches, 10**12)]


def test_vectors_are_patched_by_name_and_survive_a_backup():
    items = {}
    assert not patch(items, 5, vectors={"image": [0.1, 0.4], "old": [1]})
    assert not patch(items, 7, vectors={"text": [1, 2, 3], "old": None}, title="A")
    assert not patch(items, 6, vectors={"text": [9], "old": [2]})
    assert items["a"].visible().vectors == {"image": [0.1, 0.4], "text": [1, 2, 3]}
    restored = {}
    for own in patches_of(items["a"]):
        assert not patch(restored, 99, **msgspec.to_builtins(own))
    assert restored["a"].vectors == items["a"].vectors
    assert not patch(items, 8, vectors=None)
    assert items["a"].visible() == Item("a", "A")


@pytest.mark.parametrize(
    "vectors",
    [
        [1, 2],
        {"v": []},
        {"v": ["1"]},
        {"v": [1e300]},
        {"v": [0] * 4097},
        {name: [1] for name in "abcdefghi"},
        {name: [1] * 4096 for name in "abc"},
    ],
)
def test_bad_vectors_are_refused_by_name(vectors):
    (reason,) = patch({}, vectors=vectors)
    assert "vectors" in reason


def points(count, size, seed=0):
    random = np.random.default_rng(seed)
    return random.normal(size=(8, size))[np.arange(count) % 8] + random.normal(size=(count, size))


def with_vectors(vectors):
    return [Item(str(n), vectors={"v": own.tolist()}) for n, own in enumerate(vectors)]


def cosines(vectors, item):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.where(np.arange(len(unit)) == item, -1, unit @ unit[item])


def test_vectors_are_compared_by_cosine_beside_the_attributes():
    content = indexed(
        [
            Item("a", attributes={"genre": "x"}, vectors={"image": [3, 4, 0], "text": [1, 0]}),
            Item("twin", vectors={"Image": [6, 8, 0], "text": [0, 1]}),
            Item("shuffled", attributes={"genre": "x"}, vectors={"image": [0, 3, 4]}),
            Item("opposite", vectors={"image": [-3, -4, 0]}),
            Item("other length", vectors={"image": [3, 4]}),
        ],
        attribute_weights={"image": 0.5},
    )

    def scores(*names):
        return {
            e.item: e.score for e in similar(content, "a", 9, "content", names).items if e.score
        }

    assert scores() == pytest.approx({"shuffled": 1.24, "twin": 0.5})
    assert scores("image") == pytest.approx({"twin": 0.5, "shuffled": 0.24})
    assert scores("text") == {}


def test_an_attribute_named_as_an_embedding_is_one():
    lists = {"a": [0.1, 0.9, 0.2], "shuffled": [0.9, 0.2, 0.1], "near": [0.15, 0.8, 0.25]}
    content = indexed([film(name, embedding=own) for name, own in lists.items()])
    assert nearest(content, "a", 2) == ["near", "shuffled"]


def test_vectors_alone_make_personal_lists():
    engine = engine_of(indexed(with_vectors(points(800, 32)), [("ann", 3, 5), ("ann", 11, 5)]))
    for query in Query("ann"), Query("ann", method="content"), Query(like="3"):
        assert {int(entry.item) % 8 for entry in engine.recommend(query).items} == {3}


def test_the_approximate_index_finds_the_nearest_and_follows_edits(monkeypatch):
    monkeypatch.setattr(embeddings, "_EXACT_NUMBERS", 0)
    vectors = points(3000, 32)
    content = indexed(with_vectors(vectors))
    for _ in range(2):
        for item in range(20):
            assert nearest(content, str(item), 10) == [
                *map(str, np.argsort(-cosines(vectors, item))[:10])
            ]
        wait_until(lambda: not content.embeddings._approximate._waiting, "the graph")
    old = nearest(content, "0")
    content.state.put_items([Item("5", vectors={"v": vectors[0].tolist()}), Item(*old)])
    assert nearest(content, "0") == ["5"] and old[0] not in nearest(content, "0", 10)
    assert nearest(content, "0", 2, where={"item": ["8", "9"]}) == ["8", "9"]
