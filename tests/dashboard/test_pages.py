"""The dashboard in Chromium, against a running service."""

import re
from urllib.parse import urlencode

import httpx
import msgspec
from playwright.sync_api import expect

from dev.service import Service
from matinee.store.changelog import Rejection
from tests.dashboard.support import FULL_KEY, MARKUP, PAGES, READ_KEY, button, card, go, sign_in
from tests.service.support import ids, rating, stored


def test_a_visitor_rates_and_the_list_follows_with_reasons(service, visit):
    page, before = visit(service), service.get("/v1/status")["records"]
    expect(card(page, "Rate a few").get_by_role("listitem")).to_have_count(7)
    expect(card(page, "Your list")).to_contain_text("trending, until you rate one")

    page.get_by_role("searchbox").fill("Comedy 4")
    button(card(page, "Rate a few"), "Rate Comedy 4 (1981) 5").click()

    wanted = service.post("/v1/recommendations", {"ratings": {"m4": 5}})["items"]
    expect(card(page, "Your list").get_by_role("link")).to_have_text([e["title"] for e in wanted])
    first = card(page, "Your list").get_by_role("listitem").first
    first.get_by_text("Because you rated Comedy 4 5").click()
    expect(first.get_by_text("Chosen together: Comedy 4 (1981)")).to_be_visible()
    assert service.get("/v1/status")["records"] == before

    button(page, "Start again").click()
    expect(card(page, "Your list")).to_contain_text("trending, until you rate one")


def test_rating_by_keyboard_carries_on_down_the_list(service, visit):
    page = visit(service)
    expect(page.locator(".stars")).to_have_count(17)
    page.get_by_role("searchbox").focus()
    for key in "Tab", "Tab", "ArrowLeft", "Enter":
        page.keyboard.press(key)
    expect(card(page, "Your ratings")).to_contain_text(" 4 ×")
    expect(card(page, "Your list")).to_contain_text("Because you rated")

    top = card(page, "Your list").get_by_role("button").nth(4)
    label = top.get_attribute("aria-label")
    top.press("Space")
    expect(top).not_to_have_attribute("aria-label", label)
    expect(top).to_be_focused()


def test_the_key_is_asked_for_and_kept_for_the_tab_alone(service, visit):
    page = visit(service, key="wrong")
    expect(page.get_by_role("alert")).to_contain_text("did not accept")
    sign_in(page, FULL_KEY)
    page.reload()
    expect(card(page, "Your list")).to_be_visible()
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    expect(visit(service, key=None).get_by_label("API key", exact=True)).to_be_visible()
    button(page, "Sign out").click()
    expect(page.get_by_label("API key", exact=True)).to_be_visible()


def test_a_read_only_key_reads_and_is_told_what_it_may_not_do(service, visit):
    page = visit(service, "users?id=u1", READ_KEY)
    expect(card(page, "Their list").get_by_role("listitem")).to_have_count(10)
    expect(card(page, "History")).to_contain_text("read-only")
    card(page, "Their list").get_by_role("link").first.click()
    button(page, "Hide from lists").click()
    expect(page.get_by_role("status")).to_contain_text("read-only")


def test_a_user_is_explained_and_forgotten(service, visit):
    service.post("/v1/events", rating("leaver", "m3", 4.5), wait=True)
    page = visit(service, "users")
    page.get_by_role("link", name="leaver").click()
    expect(card(page, "History")).to_contain_text("rated 4.5")
    page.get_by_role("searchbox").fill("m3")
    button(page, "Explain Horror 3 (1981)").click()
    expect(card(page, "Why not this one?")).to_contain_text("takes it off their lists")

    button(page, "Forget this user").click()
    page.keyboard.press("Escape")
    assert service.get("/v1/users", user="leaver")["events"] == 1
    button(page, "Forget this user").click()
    button(page, "Forget").click()
    expect(card(page, "History")).to_contain_text("Nothing is known")
    assert service.get("/v1/users", user="leaver")["events"] == 0


def test_an_item_shows_its_neighbours_and_is_hidden_and_shown(service, visit):
    page = visit(service, "items?id=m5")
    page.get_by_label("Measure").select_option("ratings")
    near = service.get("/v1/similar", item="m5", by="ratings", n=15)["items"]
    expect(card(page, "Neighbours").get_by_role("link")).to_have_text([e["title"] for e in near])
    button(page, "Hide from lists").click()
    expect(button(page, "Show in lists again")).to_be_focused()
    assert service.get("/v1/items", item="m5")["entry"]["hidden"]

    go(page, "Items")
    page.get_by_role("searchbox").fill("m5")
    expect(page.get_by_text("Popular")).to_be_hidden()
    page.get_by_role("link", name="Drama 5 (1981)").click()
    button(page, "Show in lists again").click()
    expect(button(page, "Hide from lists")).to_be_visible()


def test_titles_and_ids_stay_text(service, visit):
    page = visit(service, "users?" + urlencode({"id": MARKUP}))
    expect(page.get_by_label("User id")).to_have_value(MARKUP)
    card(page, "History").get_by_role("link", name=MARKUP).click()
    expect(card(page, MARKUP).get_by_text(MARKUP)).to_have_count(4)
    expect(page.locator("main img")).to_have_count(0)


def test_health_charts_traffic_and_lists_rejections(service, visit):
    # With no Kafka a bad record is refused at the door, so one is put where the agents put them.
    rejection = Rejection("rating 11 is outside the scale", "matinee.ratings", 3, 77, 1.7e9)
    with service.redis() as redis:
        redis.lpush("matinee:{matinee:0}:rejections", msgspec.json.encode(rejection))
    page = visit(service, "health")
    expect(card(page, "Rejected records")).to_contain_text("partition 3, offset 77")
    expect(card(page, "Checks")).to_contain_text("Redis accepts writes")
    expect(card(page, "Freshness")).to_contain_text(re.compile(r"\d m?s from event to list"))
    assert "L" in card(page, "Throughput").locator("path.line").get_attribute("d")


def test_quality_shows_hit_rates_and_intervals(service, visit):
    likes = [
        {
            "type": "like",
            "user": f"u{n}",
            "item": ids(stored(service, f"recs:u{n}"))[0] if n % 2 else "unlisted",
        }
        for n in range(90)
    ]
    service.post("/v1/events", likes, wait=True)
    page = visit(service, "quality")
    expect(card(page, "Hit rate by hour")).to_contain_text(
        re.compile(r"% served lists.*% trending")
    )
    expect(card(page, "Experiment").get_by_text("95% interval")).to_have_count(2)
    expect(card(page, "Experiment").locator(".track")).to_have_count(2)


def test_retraining_and_rolling_back(service, visit):
    service.post("/v1/retrain")
    page = visit(service, "models")
    expect(card(page, "How model 1 scored")).to_contain_text("Trending")
    button(page, "Retrain now").click()
    button(page, "Roll back to 1").click(timeout=200_000)
    expect(page.get_by_role("status")).to_have_text("Model 1 is in use.")
    assert service.get("/v1/status")["model"] == 1


def test_no_page_is_wider_than_a_phone(service, visit):
    page = visit(service)
    page.set_viewport_size({"width": 375, "height": 700})
    odd = urlencode({"id": MARKUP})
    for path in "try", f"users?{odd}", f"items?{odd}", "health", "quality", "models":
        page.goto(f"{service.url}/#/{path}")
        expect(
            page.locator(f'nav [aria-current][href="#/{path.partition("?")[0]}"]')
        ).to_be_visible()
        expect(page.get_by_text("Loading…")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path


def test_an_empty_store_with_no_key_then_another_scale_then_no_service(visit):
    hints = [
        "matinee import",
        "No user has",
        "matinee import",
        "None.",
        "No experiment",
        "No model",
    ]
    with Service(scale="-10:10", auto_retrain=False) as bare:
        page = visit(bare, key=None)
        for title, hint in zip(PAGES, hints, strict=True):
            go(page, title)
            expect(page.get_by_role("main")).to_contain_text(hint)
            expect(page.get_by_role("alert")).to_have_count(0)

        bare.post("/v1/events", [rating("u", "joke", 7), rating("u", "pun", 9)], wait=True)
        go(page, "Try it")
        stars = card(page, "Rate a few").get_by_role("group", name="joke").get_by_role("button")
        expect(stars).to_have_count(5)
        assert [star.get_attribute("title") for star in stars.all()] == [
            "-10",
            "-5",
            "0",
            "5",
            "10",
        ]
        stars.last.click()
        expect(card(page, "Your list").get_by_role("link")).to_have_text(["pun"])
    go(page, "Models")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_the_page_is_open_and_locked_down_and_data_is_not(service):
    with httpx.Client(base_url=service.url, trust_env=False) as anyone:
        for path in "/", "/assets/app.js":
            policy = anyone.get(path).raise_for_status().headers["content-security-policy"]
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert anyone.get("/assets/routes.py").status_code == 404
        for path in "/v1/history", "/v1/recent-users", "/v1/doctor", "/metrics":
            assert anyone.get(path).status_code == 401
