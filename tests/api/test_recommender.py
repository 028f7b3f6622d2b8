"""`Recommender`, used as in a notebook."""

import gzip
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from matinee import BadInput, InvalidRequest, MatineeError, Recommender
from tests.service.support import rating, small_world

ROOT = Path(__file__).parents[2]
ITEMS, EVENTS = small_world()


def lists(model, users=("u0", "u1", "u2", "new", "stranger")):
    found = [model.recommend(user, explain=True).items for user in users]
    return [*found, model.similar("m1").items, model.predict("u0", "m3")]


def numbered(factor=1):
    """As MovieLens has them: integer ids, under its column names."""
    rows = [
        (int(e["user"][1:]), int(e["item"][1:]), e["rating"] * factor, e["timestamp"])
        for e in EVENTS
    ]
    return pd.DataFrame(rows, columns=["userId", "movieId", "rating", "timestamp"])


@pytest.fixture
def model():
    return Recommender().fit(EVENTS, items=ITEMS)


@pytest.mark.parametrize("factor", [0.6, 1, 2, 4, 20])
def test_the_readmes_three_lines_work_on_any_scale(factor, capsys):
    code = re.search(r"```python\n(from matinee.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert len([line for line in code.splitlines() if line]) == 3
    names = {"ratings": numbered(factor)}
    exec(code, names)
    listed = re.findall(r"item='(\d+)'", capsys.readouterr().out)
    assert len(listed) == 5 and {int(item) % 3 for item in listed} == {42 % 3}
    assert 3 * factor < names["model"].predict(42, listed[0]).rating <= 5 * factor


def test_the_manuals_first_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    numbered().to_csv("ratings.csv", index=False)
    films = {"movieId": range(90), "title": "A film", "genres": "Drama|Crime"}
    pd.DataFrame(films).to_csv("movies.csv", index=False)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1], {})
    assert capsys.readouterr().out.count("A film") == 5


def test_dicts_frames_and_files_give_the_same_lists(model, tmp_path):
    frame = pd.DataFrame(EVENTS)
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    moments = pd.to_datetime(frame["timestamp"], unit="s", utc=True)
    typed = frame.assign(timestamp=moments.dt.tz_convert("Asia/Tokyo"))
    typed = typed.astype({"user": "category", "item": "string", "rating": "Float32"})
    catalogue = pd.DataFrame(
        {"item": each["item"], "title": each["title"], "genres": each["attributes"]["genres"]}
        for each in ITEMS
    )
    for events, items in [
        (typed, catalogue.set_index("item")),
        (typed.to_dict("records"), iter(ITEMS)),
        (pl.DataFrame(EVENTS), pl.DataFrame(ITEMS).lazy()),
        (frame.set_axis(range(4), axis=1), ITEMS),
        (tmp_path / "ratings.csv", [catalogue]),
    ]:
        assert lists(Recommender().fit(events, items=items)) == lists(model)


def test_the_scale_is_inferred_or_stated_and_later_tables_are_converted():
    doubled = [event | {"rating": event["rating"] * 2} for event in EVENTS]
    assert "scale 1:10" in repr(Recommender().fit(doubled))
    assert "scale 0:10" in repr(Recommender().fit(doubled, scale=(0, 10)))
    thirds = numbered().assign(rating=np.arange(len(EVENTS)) % 3 + 1)
    assert "scale 1:3" in repr(Recommender().fit(thirds))
    model = Recommender(scale="0:10").fit(doubled)
    model.learn(pl.DataFrame([rating("new", "m1", 3)]), scale=(1, 5))
    assert "rated it 5," in model.why("new", "m1").detail
    with pytest.raises(InvalidRequest, match=r"record 1080 .* outside the scale 0.5:5; Recomm"):
        Recommender().fit([*EVENTS, rating("u0", "m1", 99)])


def test_frames_with_counts_blanks_and_other_names():
    plays = numbered().drop(columns="rating").assign(plays=np.arange(len(EVENTS)) + 1)
    assert int(Recommender().fit(plays).recommend(np.int64(1)).items[0].item) % 3 == 1
    orders = pd.DataFrame({"Who": [1.0, 1, 2], "What": ["a", "b", "a"], "date": pd.NaT})
    roles = {"user": "Who", "item": "What"}
    with pytest.raises(BadInput, match=r'^the events frame has no rating.* type="purchase",'):
        Recommender().fit(orders, columns=roles)
    items = pd.DataFrame({"item": ["a", "b"], "title": [np.nan, "B"], "price": [np.nan, 2.5]})
    model = Recommender().fit(orders, items, columns=roles, type="purchase")
    assert [e.title for e in model.recommend(2, where={"price": {"min": 2}}).items] == ["B"]
    unnamed = numbered().set_axis(list("abcd"), axis=1)
    with pytest.raises(BadInput, match="header= if"):
        model.fit(unnamed)
    assert "90 users" in repr(model.fit(unnamed, header="user,item,rating,timestamp"))
    blank = numbered()
    blank.loc[2, "rating"] = np.nan
    with pytest.raises(BadInput, match=r"frame, row 3 \(counting from 1\): the rating is missing"):
        model.fit(blank)


def test_a_failed_call_changes_nothing(model):
    before = lists(model)
    good = rating("new", "m1", 5)
    for bad in {"user": "new", "item": "m2", "rating": np.nan}, good | {"user": object()}, 7:
        with pytest.raises(InvalidRequest) as caught:
            model.learn([good, bad], items={"item": before[0][0].item, "hidden": True})
        assert caught.value.position == 1
    with pytest.raises(InvalidRequest, match="year"):
        model.learn(good, items={"item": "m1", "year": "soon"})
    for empty in [], numbered()[:0], pd.DataFrame(), pl.DataFrame(), None:
        with pytest.raises(BadInput):
            model.fit(empty)
    assert lists(model.learn([]).learn(numbered()[:0])) == before


def test_fitting_again_starts_afresh(model):
    before = lists(model)
    assert lists(model.learn(rating("new", "m1", 5))) != before
    assert lists(model.fit(EVENTS, ITEMS)) == before


def test_learning_before_fitting():
    model = Recommender()
    assert model.recommend("u0").items == []
    assert model.learn(items=ITEMS).similar("m1").source == "content"
    assert model.learn(EVENTS).recommend("u0").model == 0
    with pytest.raises(MatineeError, match="call `fit` or `retrain`"):
        model.predict("u0", "m3")
    assert model.retrain() and model.recommend("u0").model == 1
    with pytest.raises(BadInput, match=r'methods=\["nmf"\]'):
        model.recommend("u0", method="nmf")
    assert Recommender().fit(items=ITEMS).similar("m1").items


def test_commands_and_patches_survive_saving(model, tmp_path):
    when = datetime(2021, 1, 1, tzinfo=UTC)
    model.learn([rating("guest", "m1", 5, when), rating("guest", "m4", 5), rating("gone", "m1")])
    model.learn({"type": "merge", "from": "guest", "user": "new"})
    model.learn({"type": "unrate", "user": "new", "item": "m4"}, {"item": "m7", "hidden": True})
    model.learn(rating("gone", "a-private-item")).forget("gone")
    model.save(tmp_path / "model.gz")
    saved = msgspec.msgpack.decode(gzip.decompress((tmp_path / "model.gz").read_bytes()))
    assert b"a-private-item" not in saved["profiles"] and b"m4" in saved["profiles"]
    loaded = Recommender.load(tmp_path / "model.gz")
    assert lists(loaded) == lists(model)
    for each in model, loaded:
        verdicts = [each.why("new", item).verdict for item in ("m1", "m7", "m4")]
        assert verdicts[:2] == ["rated", "hidden"] and verdicts[2] != "rated"
        assert each.recommend("gone").source == "trending"
        each.learn(rating("guest", "m10", 5, when), {"item": "m7", "hidden": False})
        assert each.why("new", "m10").verdict == "rated"
    assert lists(loaded) == lists(model)


def test_saving_after_learning_keeps_the_lists_when_rows_are_cut(tmp_path):
    model = Recommender(row_size=4).fit(EVENTS[::2], ITEMS)
    lists(model)
    before = lists(model.learn(EVENTS[1::2]))
    model.save(tmp_path / "model.gz")
    assert lists(Recommender.load(tmp_path / "model.gz")) == before


def test_the_newest_items_are_still_the_newest_after_loading(model, tmp_path):
    for batch in range(3):
        genres = {"genres": "Horror"}
        model.learn(items=[{"item": f"new{batch}-{n}", **genres} for n in range(100)])
    model.save(tmp_path / "model.gz")
    query = {"user": "u0", "n": 200, "explore": 0.5}
    assert Recommender.load(tmp_path / "model.gz").recommend(**query) == model.recommend(**query)


def test_a_later_first_rating_fixes_the_scale():
    model = Recommender().learn({"user": 1, "item": "m1", "type": "purchase"}, ITEMS)
    model.learn(rating(1, "m2", 9), scale=(1, 10))
    assert [model.why(1, item).verdict for item in ("m1", "m2")] == ["rated", "rated"]
    assert model.predict(item="m2").rating == 9 and model.similar("m1").items[0].title


def test_only_a_whole_saved_file_loads(model, tmp_path):
    path = tmp_path / "model.gz"
    model.save(path)
    newer = gzip.compress(msgspec.msgpack.encode({"matinee_model": 2}))
    for raw, cause in (path.read_bytes()[:-9], "cannot be"), (b"a,b", "cannot be"), (newer, "upgr"):
        path.write_bytes(raw)
        with pytest.raises(BadInput, match=cause):
            Recommender.load(path)
    with pytest.raises(MatineeError, match="cannot write"):
        model.save(tmp_path / "missing" / "model.gz")


def test_unknown_keywords_name_the_nearest(model):
    for call, nearest in [
        (lambda: Recommender(windw=3), "window"),
        (lambda: model.recommend(usr="u0"), "user"),
        (lambda: model.similar("m1", exclud=[]), "exclude"),
        (lambda: model.fit(EVENTS, item=ITEMS), "items"),
    ]:
        with pytest.raises(BadInput, match=f"nearest known one is `{nearest}`"):
            call()


def test_threads_can_share_one(model):
    def visit(number):
        model.learn(rating(f"t{number}", f"m{number}", 5))
        return model.why(f"t{number}", f"m{number}").verdict, len(model.recommend("u0").items)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(visit, range(80))) == {("rated", 10)}
