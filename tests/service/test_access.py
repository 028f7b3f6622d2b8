"""Keys, other sites' pages, limits, and whatever the API's own schema can think up."""

import subprocess
import sys

import httpx
import psutil
import pytest

from dev.service import Service
from matinee.http.access import access_keys
from matinee.recommender.schema import limits
from matinee.settings import load_settings
from tests.service.support import ids, rating, small_world


@pytest.fixture(scope="module")
def open_service():
    with Service(auto_retrain=False) as service:
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", events, wait=True)
        yield service


def test_keys_decide_who_reads_and_who_writes():
    with Service(api_key="full-secret", read_key="read-secret", log_level="debug") as service:

        def status(key, method, path, **more):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            reply = httpx.request(
                method, service.url + path, headers=headers, trust_env=False, **more
            )
            assert "-secret" not in reply.text
            return reply.status_code

        assert status(None, "GET", "/healthz") == 200
        assert status(None, "GET", "/v1/status") == status("wrong", "GET", "/v1/status") == 401
        assert status(None, "GET", "/assets/%2e%2e/v1/status") in (401, 404)
        assert status("read-secret", "POST", "/v1/recommendations", json={}) == 200
        for method, path in [
            ("POST", "/v1/events"),
            ("DELETE", "/v1/users?user=1"),
            ("GET", "/v1/why?user=1&item=1"),
            ("POST", "/v1/rescale"),
            ("GET", "/v1/export"),
            ("GET", "/v1/backup"),
            ("POST", "/v1/retrain"),
        ]:
            assert status("read-secret", method, path) == 403
        assert status("full-secret", "POST", "/v1/events", json=rating(1, 1)) == 200
        assert status("full-secret", "GET", "/v1/settings") == 200
        assert "MATINEE_API_KEY" in service.run("status", "--api-key", "x", check=False).stderr
        assert "-secret" not in service.log.read_text() + service.run("config").stdout


def test_beyond_loopback_a_key_is_generated_and_kept(tmp_path, caplog):
    assert access_keys(load_settings(data=str(tmp_path))).full is None
    settings = load_settings(host="0.0.0.0", data=str(tmp_path))
    key = access_keys(settings).full
    assert len(key) > 40
    assert access_keys(settings).full == key == (tmp_path / "api-key").read_text().strip()
    assert (tmp_path / "api-key").stat().st_mode & 0o077 == 0
    assert str(tmp_path / "api-key") in caplog.text and key not in caplog.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example:8400"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_another_sites_page_can_neither_read_nor_write(open_service, headers):
    http = open_service.http
    assert http.get("/v1/status", headers=headers).status_code == 403
    assert http.post("/v1/events", json=rating(1, 1), headers=headers).status_code == 403
    assert http.get("/v1/status", headers={"Origin": open_service.url}).status_code == 200


def test_what_users_really_bring_is_within_the_limits(open_service):
    service = open_service
    service.post("/v1/events", [rating(f"b{n % 50}", f"wide{n}") for n in range(10_000)], wait=True)
    exclude = [f"wide{n}" for n in range(8000)] + [f"other{n}" for n in range(2000)]
    found = ids(service.post("/v1/recommendations", {"user": "b1", "n": 1000, "exclude": exclude}))
    assert len(set(found) - set(exclude)) == 1000


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("events", lambda: b" " * (limits.BODY_BYTES + 1), "larger than"),
        ("events", lambda: iter([b" " * 2**20] * 33), "larger than"),
        ("events", lambda: b"[" + b"{}," * 10_000_000 + b"{}]", "at most 100,000"),
        ("events", lambda: b"1\n" * 16_000_000, "at most 100,000"),
        ("events", lambda: b"?\n" * 16_000_000, "at most 100,000"),
        ("events", lambda: b"[" * 1_000_000, "nested"),
        ("events", lambda: b'{"user": "%s", "type": "forget"}' % (b"x" * 513), "512 bytes"),
        ("items", lambda: b'{"item": 1, "x": "%s"}' % (b"x" * 600_000), "larger than"),
        ("items", lambda: b'{"item": 1, "attributes": {"a": {"b": 1}}}', "attributes"),
        (
            "items",
            lambda: (
                b'{"item":1,"attributes":{%s"":1}}' % b"".join(b'"%d":1,' % n for n in range(200))
            ),
            "200 attributes",
        ),
        ("recommendations", lambda: b'{"exclude": [%s1]}' % (b"1," * 100_000), "exclude"),
        ("recommendations", lambda: b'{"where": {"x": ' + b"[" * 1_000_000, "where"),
    ],
)
def test_past_a_limit_comes_a_refusal_under_a_cap_on_memory(open_service, path, body, cause):
    process = psutil.Process(open_service.process.pid)
    usual = process.rlimit(psutil.RLIMIT_AS) if sys.platform == "linux" else None
    if usual:
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 256 * 2**20, usual[1]))
    try:
        reply = open_service.http.post(f"/v1/{path}", content=body(), timeout=30)
    finally:
        if usual:
            process.rlimit(psutil.RLIMIT_AS, usual)
    assert reply.status_code in (400, 413)
    assert cause in reply.json()["error"]


def test_the_api_keeps_to_its_schema_under_generated_requests(open_service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    done = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{open_service.url}/openapi.json"),
            *("--checks", checks, "--phases", "coverage,fuzzing", "--max-examples", "15"),
            *("--generation-deterministic", "--suppress-health-check", "all"),
            # These take seconds each, and have no input to speak of.
            *("--exclude-path-regex", "retrain|verify|rescale", "--exclude-method", "DELETE"),
        ],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert open_service.post("/v1/verify")["differences"] == []
