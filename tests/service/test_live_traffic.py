"""What a live site sends: wrong clocks, shared devices, stock feeds and broken clients."""

import json
import random
import time

import httpx
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from dev.server import wait_until
from dev.service import Service
from tests.service.support import exported, ids, rating, small_world, stored, unique

HOUR = 3600


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def service(request):
    settings = {"auto_retrain": False, "api_key": "full", "read_key": "read"}
    if request.param == "kafka":
        kafka, namespace = request.getfixturevalue("kafka"), unique()
        admin = AdminClient({"bootstrap.servers": kafka})
        for made in admin.create_topics([NewTopic(f"{namespace}.items", 3)]).values():
            made.result()
        redis = request.getfixturevalue("redis_url")
        settings |= {"kafka": kafka, "redis": redis, "namespace": namespace}
    with Service(**settings) as service:
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", events, wait=True)
        yield service
        assert service.post("/v1/verify", log=request.param == "kafka")["differences"] == []


def send(service, *events):
    service.post("/v1/events", list(events), wait=True)


def stars(service, user):
    return {item: value[0] for (_, item), value in exported(service, user).items()}


def entry(service, item):
    service.settle()
    return service.get("/v1/items", item=item)["entry"]


def empty_redis(service):
    client = service.redis()
    client.delete(*client.keys(f"{service.namespace}:*"))


@pytest.mark.parametrize("ahead", [20 * HOUR, 400 * 24 * HOUR])
def test_an_event_dated_ahead_counts_from_when_it_was_received(service, ahead):
    user, later = f"fast{ahead}", time.time() + ahead
    send(service, *(rating(user, item, 1, later) for item in ("m1", "m2", "m3")))
    assert all(abs(value[1] - time.time()) < 60 for value in exported(service, user).values())
    send(service, rating(user, "m1", 5), {"type": "unrate", "user": user, "item": "m2"})
    assert stars(service, user) == {"m1": 5, "m3": 1}
    send(service, {"type": "forget", "user": user})
    assert stars(service, user) == {}
    send(service, rating(user, "m4", 2, later))
    assert service.http.delete("/v1/users", params={"user": user}).status_code == 204
    send(service, rating(user, "m5", 3))
    assert stars(service, user) == {"m5": 3}


def test_records_from_a_fast_producer_end_the_same_after_a_rebuild(on_kafka, producer):
    with on_kafka() as service:
        ratings, items = (f"{service.namespace}.{name}" for name in ("ratings", "items"))
        ahead = int(time.time() + HOUR / 2) * 1000
        producer(ratings, [rating("a", "m1", 1), rating("b", "m1", 1)], timestamp=ahead)
        producer(items, [{"item": "m1", "title": "Old"}], timestamp=ahead)
        service.settle()
        producer(ratings, [rating("a", "m1", 5), {"type": "forget", "user": "b"}])
        producer(items, [{"item": "m1", "title": "New"}])
        service.settle()
        before = exported(service)
        assert {key: value[0] for key, value in before.items()} == {("a", "m1"): 5}
        assert service.post("/v1/verify", log=True)["differences"] == []
        empty_redis(service)
        wait_until(lambda: stored(service, "recs:a"), "the rebuild")
        assert entry(service, "m1")["title"] == "New"
        assert exported(service) == before


def test_on_a_shared_device_each_person_gets_their_own_events(service):
    def bought(item, at):
        return {"type": "purchase", "user": "kiosk", "item": item, "timestamp": at}

    def login(user, at):
        return {"type": "merge", "from": "kiosk", "user": user, "timestamp": at}

    def had(user):
        return sorted(stars(service, user))

    send(service, bought("m1", 10), bought("m2", 20), login("first", 20))
    send(service, bought("m1", 30), bought("m3", 40))
    assert had("first") == ["m1", "m2", "m3"]
    send(service, login("second", 50), bought("m4", 60))
    assert (had("first"), had("second"), had("kiosk")) == (["m1", "m2"], ["m1", "m3", "m4"], [])
    assert not {"m1", "m3", "m4"} & set(ids(stored(service, "recs:second")))
    assert "m3" in ids(service.get("/v1/recommendations", user="first", n=1000))

    service.run("forget", "second")
    send(service, login("third", 55))
    assert (had("first"), had("second"), had("third")) == (["m1", "m2"], [], [])


def test_the_newest_patch_wins_on_any_partition(on_kafka, producer, kafka, namespace):
    admin = AdminClient({"bootstrap.servers": kafka})
    admin.create_topics([NewTopic(f"{namespace}.items", 3)])[f"{namespace}.items"].result()
    for title, shift in ("Old", 0), ("New", 1):
        for partition in range(3):
            patches = [
                {"item": n, "title": title} for n in range(30) if (n + shift) % 3 == partition
            ]
            producer(f"{namespace}.items", patches, partition=partition)
        time.sleep(0.01)
    with on_kafka() as service:
        assert {entry(service, n)["title"] for n in range(30)} == {"New"}
        assert service.post("/v1/verify", log=True)["differences"] == []


def test_an_old_backup_and_a_stock_patch_undo_nothing(service, tmp_path):
    patches = [{"item": "mug", "title": "Mug", "price": 5}, {"item": "cup", "title": "Cup"}]
    service.post("/v1/items", patches, wait=True)
    service.run("backup", tmp_path / "old.gz")
    service.post("/v1/items", [{"item": "mug", "price": 7}, {"item": "cup", "deleted": True}])
    send(service, *(rating(f"drinker{n}", "cup", 5) for n in range(30)))
    service.run("restore", tmp_path / "old.gz")
    service.post("/v1/items", {"item": "cup", "attributes": {"stock": 3}}, wait=True)
    assert entry(service, "mug") == {"item": "mug", "title": "Mug", "attributes": {"price": 7}}
    assert entry(service, "cup") == {"item": "cup", "deleted": True}
    assert "cup" not in ids(service.get("/v1/recommendations", n=1000))
    service.post("/v1/items", {"item": "cup", "deleted": False}, wait=True)
    assert ids(service.get("/v1/recommendations"))[0] == "cup"


@pytest.mark.parametrize(
    ("verb", "path", "body", "name", "nearest"),
    [
        ("GET", "recommendations?user_id=7", None, "`user_id`", "`user`"),
        ("POST", "recommendations", {"excludes": [1]}, "`excludes`", "`exclude`"),
        ("POST", "recommendations?user=7", {}, "`user`", "takes none"),
        ("GET", "similar?item=m1&filter=x&wher=x", None, "`filter`", "nearest"),
        ("POST", "similar", {"item": "m1", "wher": {}}, "`wher`", "`where`"),
        ("GET", "predict?item=m1&userId=7", None, "`userId`", "`user`"),
        ("POST", "events?wiat=true", rating(1, 1), "`wiat`", "`wait`"),
    ],
)
def test_an_unknown_name_is_refused_with_the_nearest(service, verb, path, body, name, nearest):
    reply = service.http.request(verb, f"/v1/{path}", json=body)
    assert reply.status_code == 400
    assert name in reply.json()["error"] and nearest in reply.json()["error"]


def test_similar_items_obey_filters_and_exclusions(service):
    service.post("/v1/items", [{"item": f"m{n}", "brand": "Acme"} for n in (1, 4, 5, 7)], wait=True)
    where = {"brand": ["Acme"]}
    found = service.get("/v1/similar", item="m1", where=json.dumps(where), exclude="m7")
    assert ids(found) == ["m4", "m5"]
    assert ids(service.post("/v1/similar", {"item": "m1", "where": where, "offset": 2})) == ["m5"]
    options = ["--where", "brand=Acme", "--exclude", "m4", "--json"]
    assert ids(json.loads(service.run("similar", "m1", *options).stdout)) == ["m7", "m5"]


def test_refused_writes_are_counted_with_their_causes(service):
    before = service.settle()["rejected"]
    service.http.post("/v1/events", json=[{"user": "x"}, rating("x", "m1"), *[{"item": 1}] * 150])
    service.http.post("/v1/events", content=b"[{")
    service.http.post("/v1/items", json={"title": "No id"})
    assert service.settle()["rejected"] == before + 153
    latest = service.get("/v1/rejected")["rejected"][0]
    assert latest["topic"] == "POST /v1/items" and "`item`" in latest["reason"]
    assert f"matinee_rejected_records_total {before + 153}" in service.http.get("/metrics").text


def test_the_read_key_learns_no_rating_and_no_event_type(service):
    seen = {"type": "view", "user": "private", "item": "m7"}
    send(service, rating("private", "m1", 4.5), rating("private", "m4", 0.5), seen)
    query = {"user": "private", "explain": True, "n": 90}
    assert '"rating"' in (full := service.http.post("/v1/recommendations", json=query)).text
    assert '"dislike"' in full.text and '"seen"' in full.text
    with httpx.Client(
        base_url=service.url, headers={"Authorization": "Bearer read"}, trust_env=False
    ) as reader:
        assert reader.get("/v1/why?user=private&item=m1").status_code == 403
        for reply in (
            reader.post("/v1/recommendations", json=query),
            reader.get("/v1/recommendations", params=query),
        ):
            assert not any(
                word in reply.text for word in ('"rating"', '"dislike"', '"seen"', '"m4"')
            )
            for listed in reply.json()["items"]:
                total = sum(reason["contribution"] for reason in listed["because"])
                assert total == pytest.approx(listed["score"])


def test_forgetting_an_id_that_nobody_has_says_so(service):
    assert service.run("forget", "u16 ").stdout == "Nothing was stored under 'u16 '.\n"
    assert service.call("DELETE", "/v1/users", user="u16 ")["forgotten"] is False
    assert len(stars(service, "u16")) == 12
    assert service.run("forget", "u16").stdout == "Forgot u16.\n"


def test_a_popular_item_gains_a_new_neighbour_from_short_visits(service):
    def visits(first, count, partner):
        rng = random.Random(first)
        for number in range(first, first + count):
            items = [f"x{item}" for item in rng.sample(range(3000), 3)]
            items[:2] = ["A", partner] if number % 2 else items[:2]
            yield from ({"type": "view", "user": f"v{number}", "item": item} for item in items)

    def nearest():
        return ids(service.get("/v1/similar", item="A", by="ratings"))

    send(service, *visits(0, 2000, "B"))
    assert nearest()[0] == "B"
    for first in range(2000, 10_000, 2000):
        send(service, *visits(first, 2000, "C"))
    assert nearest()[:2] == ids(stored(service, "similar:A"))[:2] == ["C", "B"]
    send(service, *visits(10_000, 40, "D"))
    wait_until(lambda: nearest()[2] == "D", "the row to be computed again")
