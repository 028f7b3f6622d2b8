"""Files that hold no ratings, from `import` to the lists."""

import pytest

from dev.service import Service
from tests.service.support import exported, ids


@pytest.fixture(scope="module")
def service():
    with Service(auto_retrain=False) as service:
        yield service


def load(service, header, rows, *options, check=True):
    path = service.folder / "events.csv"
    path.write_text("\n".join([header, *rows.split()]))
    return service.run("import", path, "--wait", *options, check=check)


def test_only_real_ratings_fix_the_scale(service):
    rows = "a,chess,1 a,go,1 b,chess,1 b,go,1 c,darts,1 c,pool,1 d,chess,1"
    assert "read as `like` events" in load(service, "user,item,rating", rows).stderr
    listed = ids(service.get("/v1/recommendations", user="d"))
    assert listed[0] == "go" and "chess" not in listed

    rows = "e,folk1,31 e,folk2,18 f,folk1,9 f,folk2,44 g,punk1,27 g,punk2,700 g,folk1,0 h,folk1,60"
    assert "read as `play` events" in load(service, "user,item,plays", rows).stderr
    assert ids(service.get("/v1/recommendations", user="h"))[0] == "folk2"
    assert exported(service, "g").keys() == {("g", "punk1"), ("g", "punk2")}
    assert not service.settle()["scale_fixed"]

    rows = "i,x,0 i,y,0 j,x,0 j,y,8 k,x,0 k,z,6"
    refusal = load(service, "user,item,rating", rows, check=False).stderr
    assert "--zero unrated --scale 1:10" in refusal and "--zero rating --scale 0:10" in refusal
    load(service, "user,item,rating", rows, "--zero", "unrated", "--scale", "1:10")
    assert service.settle()["scale"] == [1, 10]

    load(service, "user,item,rating", "j,z,1 k,y,1")
    found = {item: (stars, kind) for (_, item), (stars, _, kind) in exported(service, "j").items()}
    assert found == {"x": (None, "view"), "y": (8, "rate"), "z": (1, "rate")}


def test_evaluate_and_compare_read_a_file_as_import_does(service):
    path = service.folder / "ones.csv"
    path.write_text("user,item,rating\n" + "".join(f"{n // 3},{n % 7},1\n" for n in range(60)))
    scored, refused = (
        service.run("evaluate", path, "--json"),
        service.run("compare", path, check=False),
    )
    assert "read as `like` events" in scored.stderr and '"probes": 6' in scored.stdout
    assert "read as `like` events" in refused.stderr and "star ratings" in refused.stderr
