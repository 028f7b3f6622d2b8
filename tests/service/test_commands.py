"""The command line, against embedded services."""

import gzip
import json
import re

import pytest

from dev.server import free_port
from dev.service import Service
from tests.service.support import exported, ids, rating

FILMS = """movieId,title,genres
1,Heat (1995),Action|Crime
2,Heat (1972),Drama
3,"Matrix, The (1999)",Action|Sci-Fi
4,[bold]Alien[/bold] (1979),Horror|Sci-Fi
5,Casino (1995),Crime|Drama
"""


@pytest.fixture(scope="module")
def service():
    with Service(auto_retrain=False, types={"share": {"rank": 2, "weight": 0.8}}) as service:
        (service.folder / "movies.csv").write_text(FILMS)
        service.run("import", "--items", service.folder / "movies.csv", "--wait")
        yield service


def answer(service, *arguments):
    return json.loads(service.run(*arguments, "--json").stdout)


def failure(service, *arguments):
    done = service.run(*arguments, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def test_a_catalogue_alone_answers_and_titles_serve_as_ids(service):
    assert ids(answer(service, "similar", "the matrix", "-n", 2)) in (["1", "4"], ["4", "1"])
    assert "[bold]Alien[/bold]" in service.run("similar", "3").stdout
    ambiguous = failure(service, "similar", "Heat")
    assert "1 = Heat (1995)" in ambiguous and "2 = Heat (1972)" in ambiguous
    assert "no item" in failure(service, "similar", "Solaris")
    assert ids(answer(service, "recommend", "--like", "Heat (1972)", "-n", 2)) == ["1", "5"]
    tastes = ["--prefer", "genres:Sci-Fi=0.8", "--prefer", "genres:Horror=0.5"]
    found = answer(service, "recommend", *tastes, "--method", "soft-set", "-n", 2)
    assert [(e["item"], round(e["score"], 3)) for e in found["items"]] == [("4", 1.3), ("3", 0.8)]
    filters = ["--where", "year=1990..1996", "--where", "genres=crime", "--exclude", "1,9"]
    assert ids(answer(service, "recommend", *filters)) == ["5"]
    visitor = service.run("recommend", "--rate", "Casino=5", "--explain").stdout
    assert "you rated Casino (1995) 5" in visitor


def test_import_is_whole_or_nothing_and_converts_scales(service, tmp_path):
    file = tmp_path / "ratings.dat"
    file.write_text("a::1::10::1365029107\na::2::0::1365029108\nb::1::eleven::1365029109\n")
    assert "line 3" in failure(service, "import", file, "--scale", "0:10")
    assert (service.settle()["ratings"], service.settle()["scale_fixed"]) == (0, False)

    file.write_text("a::1::10::1365029107\na::2::0::1365029108\n")
    assert "scale" in failure(service, "import", file)
    assert answer(service, "import", file, "--scale", "0:10", "--wait")["ratings"] == 2
    assert answer(service, "status")["scale"] == [0, 10]
    file.write_text("user,item,rating\nb,1,3\n=cmd,3,5\n")
    service.run("import", file, "--scale", "1:5", "--wait")
    assert {key: value[0] for key, value in exported(service).items() if key[0] != "'=cmd"} == {
        ("a", "1"): 10,
        ("a", "2"): 0,
        ("b", "1"): 5,
    }
    assert answer(service, "predict", "1")["rating"] == 7.5
    assert service.run("why", "a", "Heat (1995)").stdout.startswith("rated")


def test_backup_and_export_carry_the_store_to_another(service, tmp_path):
    service.post("/v1/items", {"item": "5", "hidden": True})
    service.call("PUT", "/v1/facts", {"scale": [0, 10]})
    events = [
        rating("c", "3", 4.3, 100.123),
        rating("c", "4", 2, 100),
        rating("c", "4", 9, 100),
        {"type": "share", "user": "c", "item": "1", "timestamp": 5},
        {"type": "unrate", "user": "c", "item": "2", "timestamp": 200},
        {"type": "forget", "user": "d", "timestamp": 200},
        {"type": "merge", "from": "guest-1", "user": "c"},
    ]
    service.post("/v1/events", events, wait=True)
    service.run("export", "-o", tmp_path / "export.csv")
    service.run("backup", tmp_path / "backup.gz")
    assert (tmp_path / "backup.gz").stat().st_mode & 0o077 == 0
    lines = gzip.decompress((tmp_path / "backup.gz").read_bytes()).splitlines(keepends=True)
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"".join(lines[:-2])))

    with Service(auto_retrain=False, list_size=7) as other:
        assert "not a whole" in failure(other, "restore", tmp_path / "cut.gz")
        assert other.settle()["records"] == 0
        assert "list_size = 20" in other.run("restore", tmp_path / "backup.gz").stdout
        assert exported(other) == exported(service)
        assert other.get("/v1/items", item="5")["entry"]["hidden"]
        other.run("import", tmp_path / "export.csv", "--wait")
        other.post("/v1/events", [rating("c", "2", 5, 150), rating("d", "2", 5, 150)], wait=True)
        assert exported(other) == exported(service)
        other.post("/v1/events", rating("guest-1", "5", 1, 1), wait=True)
        assert ("c", "5") in exported(other)


def test_the_version_needs_no_command(service):
    assert re.fullmatch(r"matinee \d+\.\d+\.\d+\n", service.run("--version").stdout)


def test_failures_name_their_cause(service, tmp_path):
    assert "matinee serve" in failure(service, "status", "--url", f"127.0.0.1:{free_port()}")
    assert "cannot listen" in failure(service, "serve")
    assert "--redis" in failure(service, "serve", "--port", 0, "--kafka", "127.0.0.1:1")
    (tmp_path / "c.toml").write_text("list_sise = 5")
    assert "`list_size`" in failure(service, "config", "--config", tmp_path / "c.toml")
