"""The HTTP API and the stored lists, on an embedded service."""

import json

import pytest

from dev.server import wait_until
from dev.service import Service
from tests.service.support import exported, ids, rating, small_world, stored


@pytest.fixture(scope="module")
def service():
    types = {"share": {"rank": 2, "weight": 0.8}}
    with Service(auto_retrain=False, list_age=2, types=types, history_limit=200) as service:
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", events, wait=True)
        yield service
        assert service.post("/v1/verify")["differences"] == []


def genre_of(item):
    return int(item[1:]) % 3


def test_a_rating_changes_the_stored_list_before_the_reply(service):
    assert service.get("/v1/recommendations", user="new")["source"] == "trending"
    assert stored(service, "recs:new") is None
    assert len(stored(service, "trending")["items"]) == 20
    service.post("/v1/events", rating("new", "m1", 5), wait=True)
    found = stored(service, "recs:new")
    assert found["source"] == "hybrid"
    assert {genre_of(item) for item in ids(found)[:10]} == {1}
    assert "m1" not in ids(found)
    assert found["items"] == service.get("/v1/recommendations", user="new", n=20)["items"]
    nearest = stored(service, "similar:m1")["items"][0]
    assert nearest["similarity"] > 0
    assert nearest["title"].startswith("Comedy")


def test_an_item_that_nobody_has_rated_gets_neighbours_by_content(service):
    service.post("/v1/items", {"item": "m300", "attributes": {"genres": ["Horror"]}}, wait=True)
    found = stored(service, "similar:m300")
    assert found["source"] == "content"
    assert {genre_of(item) for item in ids(found)} == {0}


def test_the_highest_rank_stands_and_only_some_types_take_an_item_off(service):
    def events(item, *types):
        return [{"user": "types", "item": item, "type": kind} for kind in types]

    sent = [
        *events("m0", "purchase", "view"),
        *events("m3", "view", "click"),
        *events("m6", "share"),
    ]
    service.post("/v1/events", [*sent, *events("m9", "like", "dislike")], wait=True)
    standing = {item: value[2] for (_, item), value in exported(service, "types").items()}
    assert standing == {"m0": "purchase", "m3": "click", "m6": "share", "m9": "dislike"}
    listed = set(ids(service.get("/v1/recommendations", user="types", n=1000)))
    assert listed & standing.keys() == {"m3", "m6"}


@pytest.mark.parametrize(
    "form",
    [
        lambda records: json.dumps(records),
        lambda records: "\r\n\n".join(map(json.dumps, records)),
        lambda records: "\ufeff" + "\n".join(json.dumps(record, indent=2) for record in records),
    ],
    ids=["array", "lines", "indented"],
)
def test_a_body_is_taken_whole_or_not_at_all(service, form, request):
    user = request.node.name
    good = [rating(user, "m1", 3, 10), rating(user, "m2", 4, 20)]
    refused = service.http.post("/v1/events", content=form([*good, rating(user, "m3", 11)]))
    assert (refused.status_code, refused.json()["position"]) == (400, 2)
    assert "outside the scale" in refused.json()["error"]
    service.settle()
    assert exported(service, user) == {}
    assert service.http.post("/v1/events?wait=true", content=form(good)).json() == {"accepted": 2}
    assert len(exported(service, user)) == 2


def test_a_line_that_is_not_json_is_named(service):
    reply = service.http.post("/v1/events", content=json.dumps(rating("x", "m1")) + "\n{oops\n")
    assert (reply.status_code, reply.json()["position"]) == (400, 1)


def test_get_and_post_take_the_same_query(service):
    query = {"user": "u3", "n": 4, "offset": 1, "diversity": 0.3, "explain": True}
    tables = {"where": {"year": {"min": 1990}}, "prefer": {"genres": {"Drama": 1}}}
    posted = service.post("/v1/recommendations", query | tables | {"exclude": ["m32", "m35", 9]})
    as_json = {name: json.dumps(table) for name, table in tables.items()}
    got = service.get("/v1/recommendations", **query, **as_json, exclude=["m32,m35", "9"])
    assert got["items"] == posted["items"]
    assert len(got["items"]) == 4


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/recommendations?n=1001", 400, "n"),
        ("/v1/recommendations?method=magic", 400, "hybrid"),
        ("/v1/recommendations?user=u1&method=nmf", 400, "config"),
        ("/v1/recommendations?where=horror", 400, "JSON"),
        ("/v1/similar?item=m1&by=smell", 400, "by"),
        ("/v1/similar", 400, "item"),
        ("/v1/items?item=nothing", 404, "item"),
    ],
)
def test_a_bad_request_names_its_cause(service, path, status, cause):
    reply = service.http.get(path)
    assert reply.status_code == status
    assert cause in reply.json()["error"]


def test_a_hidden_item_leaves_every_stored_list(service):
    def lists_with(item):
        client = service.redis()
        keys = [
            *client.keys("matinee:recs:*"),
            *client.keys("matinee:similar:*"),
            "matinee:trending",
        ]
        return sum(item in ids(json.loads(raw)) for raw in client.mget(keys))

    item = ids(stored(service, "trending"))[0]
    assert lists_with(item) > 10
    service.post("/v1/items", {"item": item, "hidden": True}, wait=True)
    assert lists_with(item) == 0
    assert service.get("/v1/why", user="u0", item=item)["verdict"] == "hidden"
    service.post("/v1/items", {"item": item, "hidden": False})
    wait_until(lambda: lists_with(item) > 10, "the item to come back", 30)


def test_a_quiet_users_list_takes_up_other_peoples_events(service):
    service.post("/v1/events", rating("quiet", "m2", 5), wait=True)
    assert "hit" not in ids(stored(service, "recs:quiet"))
    service.post("/v1/events", [rating(f"fan{n}", i, 5) for n in range(40) for i in ("m2", "hit")])
    wait_until(lambda: "hit" in ids(stored(service, "recs:quiet")), "the sweep", 30)


def test_one_history_is_limited_and_can_be_shortened(service):
    service.post("/v1/events", [rating("heavy", f"h{n}") for n in range(200)], wait=True)
    assert "history_limit" in service.http.post("/v1/events", json=rating("heavy", "m1")).text
    service.post("/v1/events", {"type": "forget", "user": "heavy"}, wait=True)
    service.post("/v1/events", rating("heavy", "m1"))


def test_re_ratings_do_not_pile_up_in_redis(service):
    service.post("/v1/events", [rating("fickle", "m1", 1 + n % 4) for n in range(500)], wait=True)
    (key,) = service.redis().keys("*:profile:fickle")
    assert service.redis().strlen(key) < 100
    assert exported(service, "fickle")["fickle", "m1"][0] == 4


def test_models_are_served_without_a_restart_and_can_be_rolled_back(service):
    assert "retrain" in service.http.get("/v1/predict?user=u1&item=m1&method=svd").json()["error"]
    first = service.post("/v1/retrain")
    assert first["accepted"]
    assert service.get("/v1/status")["model"] == first["version"]
    service.post("/v1/events", [rating("folded", f"m{n}", 1) for n in range(0, 60, 3)], wait=True)
    for method in "svd", "rsvd", "coclustering":
        low, usual = (
            service.get("/v1/predict", user=user, item="m60", method=method)
            for user in ("folded", "u0")
        )
        assert low["rating"] < usual["rating"] - 0.5
        assert (low["method"], low["fallback"]) == (method, False)
        assert service.get("/v1/recommendations", user="u1", method=method)["source"] == method
    wait_until(lambda: stored(service, "recs:u5")["model"] == first["version"], "the sweep", 30)

    second = service.post("/v1/retrain")
    assert second["accepted"]
    models = json.loads(service.run("models", "--rollback", "--json").stdout)["models"]
    assert [model["in_use"] for model in models] == [False, True]
    assert service.get("/v1/recommendations")["model"] == first["version"]
    assert "no earlier model" in service.run("models", "--rollback", check=False).stderr
