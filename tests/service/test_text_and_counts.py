"""Vectors, the text model and counts, through a running service."""

import csv

import pytest

from dev.server import wait_until
from dev.service import Service
from matinee.recommender.schema.errors import MatineeError
from matinee.text_model import VECTOR, TextModel
from tests.service.support import stored

MODEL = "Xenova/all-MiniLM-L6-v2"
TITLES = {"a": "A puppy learns to fetch", "b": "Training your dog", "c": "Quarterly tax returns"}


def vectors(service, item):
    return service.get("/v1/items", item=item)["entry"].get("vectors", {})


def test_texts_are_embedded_in_the_background_and_again_when_they_change():
    with Service(text_model=MODEL, auto_retrain=False) as service:
        patches = [{"item": item, "title": title} for item, title in TITLES.items()]
        service.post("/v1/items", [*patches, {"item": "d", "vectors": {"own": [1, 2]}}], wait=True)
        wait_until(lambda: all(VECTOR in vectors(service, item) for item in TITLES), "the vectors")
        service.settle()
        first, second = stored(service, "similar:a")["items"][:2]
        assert first["item"] == "b" and first["score"] > 2 * second["score"]
        before = vectors(service, "c")

        service.post("/v1/items", [{"item": "c", "plot": "On dogs"}, {"item": "b", "title": None}])
        wait_until(lambda: vectors(service, "c") != before and not vectors(service, "b"), "changes")
        assert vectors(service, "d") == {"own": [1, 2]}
        assert service.settle()["records"] == 4 + 3 + 2 + 2


def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(MatineeError, match=r"`text_model`.*tokenizer\.json"):
        TextModel(str(tmp_path))


def test_counts_and_vectors_come_from_files_and_survive_a_backup(tmp_path):
    def check(service):
        history = service.get("/v1/users", user="ann")["history"]
        assert {entry["item"]: entry["count"] for entry in history} == {"x": 1236, "y": 1}
        assert vectors(service, "x") == {"image": [0.1, 0.4, 0.4]}
        assert service.get("/v1/similar", item="y", by="content")["items"][0]["item"] == "z"
        assert service.post("/v1/verify")["ok"]

    plays, items, backup = tmp_path / "plays.csv", tmp_path / "items.csv", tmp_path / "backup.gz"
    plays.write_text('user,item,plays,timestamp\nann,x,"1,234",2020-01-01\nann,y,1,2020-01-02\n')
    with items.open("w") as file:
        rows = [("id", "vectors", "embedding"), ("x", '{"image": [0.1, 0.4, 0.4]}', "[2, 1, 1]")]
        csv.writer(file).writerows([*rows, ("y", "", "[1, 1, 2]"), ("z", "", "[1.5, 1, 2]")])
    with Service(auto_retrain=False) as service:
        for _ in range(2):
            service.run("import", plays, "--items", items, "--wait")
        play = {"user": "ann", "item": "x", "type": "play", "count": 2, "timestamp": 1.7e9}
        service.post("/v1/events", [play, play], wait=True)
        reply = service.http.post("/v1/events", json=play | {"count": 0})
        assert reply.status_code == 400 and "count" in reply.text
        check(service)
        service.run("backup", backup)
    with Service(auto_retrain=False) as service:
        service.run("restore", backup)
        check(service)
