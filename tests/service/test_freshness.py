"""Live events and waiting clients beside other work: embedded, and an API beside two agents."""

import contextlib
import json
import sys
import time

import pytest

import dev.service
from dev.server import wait_until
from dev.service import Service
from tests.service.support import ids, rating, small_world, stored, unique

# While the file exists, bulk lists wait as they do under a backlog.
PROGRAM = """
import os
from matinee.workers.backlog import Backlog
Backlog.holds_lists = property(lambda _: os.path.exists({flag!r}))
from matinee.cli import main
main()
"""


@pytest.fixture(scope="module")
def flag(tmp_path_factory):
    return tmp_path_factory.mktemp("freshness") / "backlog"


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def services(request, flag):
    """The API comes first."""
    settings = {"auto_retrain": False, "list_age": 3600, "namespace": unique()}
    roles = ["agents,api"]
    if request.param == "kafka":
        settings["kafka"], settings["redis"] = map(request.getfixturevalue, ("kafka", "redis_url"))
        roles = ["api", "agents", "agents"]
    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        program = PROGRAM.format(flag=str(flag))
        patch.setattr(dev.service, "MATINEE", [sys.executable, "-P", "-c", program])
        services = [Service(**settings, roles=own) for own in roles]
        for service in services:
            stack.callback(service.launch().close)
        api, *_ = [service.ready() for service in services]
        catalogue, events = small_world()
        api.post("/v1/items", catalogue)
        api.post("/v1/events", events)
        api.post("/v1/settle")
        yield services
        assert api.post("/v1/verify")["differences"] == []


@pytest.fixture
def api(services, flag):
    """With the lists of a catalogue load and of an import waiting, from first to last."""
    api, name = services[0], unique("bulk")
    flag.touch()
    api.post("/v1/items", [{"item": f"{name}-{n}"} for n in range(300)])
    api.post("/v1/events", [rating(f"{name}-{n}", "m5", 4, 1.6e9) for n in range(300)])
    wait_until(lambda: not api.get("/v1/status")["lag"], "the records")
    try:
        yield api
        assert not api.get("/v1/status")["settled"]
        assert stored(api, f"recs:{name}-0") is stored(api, f"similar:{name}-0") is None
    finally:
        flag.unlink()
    api.post("/v1/settle")
    assert stored(api, f"recs:{name}-0") and stored(api, f"similar:{name}-0")


def test_a_live_event_gets_its_lists_under_a_backlog(api):
    api.post("/v1/events", rating("live", "live-item"))
    wait_until(lambda: stored(api, "recs:live") and stored(api, "similar:live-item"), "the lists")


@pytest.mark.parametrize("size", [1, 60, 300])
def test_a_write_waits_for_its_own_lists_alone(api, size):
    # Old events of several users are bulk records, but for the client who waits.
    names = [f"own-{size}-{n}" for n in range(size)]
    api.post("/v1/events", [rating(name, name, 5, 1.6e9) for name in names], wait=True)
    keys = [f"{api.namespace}:{kind}:{name}" for name in names for kind in ("recs", "similar")]
    assert all(api.redis().mget(keys))
    assert api.get("/v1/why", user=names[-1], item=names[-1])["verdict"] == "rated"

    api.post("/v1/items", [{"item": f"new-{name}"} for name in names], wait=True)
    assert all(api.redis().mget([f"{api.namespace}:similar:new-{name}" for name in names]))


def test_a_guests_write_waits_for_the_accounts_list(api):
    api.post("/v1/events", {"type": "merge", "from": "guest-1", "user": "u7"}, wait=True)
    first = ids(stored(api, "recs:u7"))[0]
    events = [rating("guest-1", item, 5, 1.6e9) for item in (first, *range(40))]
    api.post("/v1/events", events, wait=True)
    assert first not in ids(stored(api, "recs:u7"))


def test_a_hide_waits_until_no_list_holds_the_item(api):
    client = api.redis()
    keys = [f"{api.namespace}:trending"]
    keys += [
        key for kind in ("recs", "similar") for key in client.keys(f"{api.namespace}:{kind}:*")
    ]

    def lists_with(item):
        return sum(item in ids(json.loads(raw)) for raw in client.mget(keys))

    for item in ids(stored(api, "recs:u1"))[:3]:
        assert lists_with(item) > 5
        api.post("/v1/items", {"item": item, "hidden": True}, wait=True)
        assert lists_with(item) == 0


def test_freshness_counts_the_lists_that_wait(api, services):
    since = time.time()
    api.post("/v1/events", rating("u2", "m2"), wait=True)
    time.sleep(0.5)
    waited = time.time() - since
    lines = services[-1].http.get("/metrics").text.splitlines()
    (line,) = (line for line in lines if line.startswith("matinee_freshness_seconds"))
    assert float(line.split()[1]) >= waited


def test_a_forgotten_user_and_their_items_leave_the_versions(services):
    api, client = services[0], services[0].redis()
    api.post("/v1/events", rating("ada", "only-hers"), wait=True)
    (key,) = client.keys(f"{api.namespace}:*:list-versions")
    own = {f"{api.namespace}:{name}".encode() for name in ("recs:ada", "similar:only-hers")}
    assert own <= set(client.hkeys(key))
    api.call("DELETE", "/v1/users", user="ada")
    assert not own & set(client.hkeys(key))
