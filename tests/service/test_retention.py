"""`retention` on Kafka: through a restart, a rebuild, `verify --log`, imports and backups."""

import gzip
import time

from dev.server import wait_until
from dev.service import Service
from tests.service.support import as_exported, exported, rating, stored, unique

DAY = 86_400


def test_expired_events_go_and_a_rebuild_ends_the_same(kafka, redis_cluster_url, tmp_path):
    old, new = round(time.time()) - 40 * DAY, round(time.time()) - DAY
    events = [
        rating("gone", "ancient", 5, old),
        rating("ada", "ancient", 5, old),
        rating("ada", "m1", 4, new),
        {"type": "merge", "from": "guest-1", "user": "ada", "timestamp": old},
        rating("guest-1", "m2", 3, new),
        {"type": "merge", "from": "guest-2", "user": "bo", "timestamp": old},
        rating("guest-2", "erased", 3, new),
        {"type": "forget", "user": "bo", "timestamp": new + 1},
    ]
    left = as_exported([rating("ada", "m1", 4, new), rating("ada", "m2", 3, new)])
    settings = {"namespace": unique(), "auto_retrain": False}
    with Service(kafka=kafka, redis=redis_cluster_url, **settings) as service:
        redis = service.redis()

        def keys(pattern):
            return list(redis.scan_iter(f"{service.namespace}:{pattern}", count=10_000))

        def expired():
            assert service.post("/v1/verify", log=True)["differences"] == []
            return sum(redis.hexists(key, "expired") for key in keys("*:progress")) == 8

        assert service.post("/v1/events", events, wait=True) == {"accepted": 8}
        service.stop()
        service.settings["retention"] = 30 * DAY
        service.start()
        wait_until(expired, "the first pass to end", 90)
        service.settle()
        assert exported(service) == left
        assert stored(service, "recs:gone") is None and not keys("*:profile:gone")
        service.run("backup", tmp_path / "backup.gz")
        assert b"ancient" not in gzip.decompress((tmp_path / "backup.gz").read_bytes())

        (file := tmp_path / "old.csv").write_text(f"user,item,rating,timestamp\ncy,m1,4.5,{old}\n")
        refused = service.run("import", file, "--wait", check=False)
        assert refused.returncode and "`retention`" in refused.stderr
        file.write_text(f"{file.read_text()}ada,m1,4,{new}\n")
        partly = service.run("import", file, "--wait")
        assert "Imported 1 ratings" in partly.stdout and "1 of the 2 events" in partly.stderr
        assert exported(service) == left and service.settle()["rejected"] == 0

        # Without the setting, only the facts topic can keep the old events out.
        service.stop()
        for key in keys("*"):
            redis.delete(key)
        service.settings["retention"] = None
        service.start().settle()
        assert exported(service) == left
        assert service.post("/v1/verify", log=True)["differences"] == []
