import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from dev.service import Service
from tests.dashboard.support import FULL_KEY, MARKUP, READ_KEY, sign_in
from tests.service.support import rating, small_world

expect.set_options(timeout=30_000)


# For each module, since Playwright holds this thread's event loop for as long as it runs.
@pytest.fixture(scope="module")
def browser():
    program = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    assert program, "The dashboard's tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def service():
    variants = {"plain": {"share": 1}, "varied": {"share": 1, "diversity": 0.3}}
    with Service(
        api_key=FULL_KEY,
        read_key=READ_KEY,
        auto_retrain=False,
        variants=variants,
        quality_samples=1000,
    ) as running:
        catalogue, events = small_world()
        odd = {"item": MARKUP, "title": MARKUP, "attributes": {MARKUP: [MARKUP]}}
        running.post("/v1/items", [*catalogue, odd])
        running.post("/v1/events", [*events, rating(MARKUP, MARKUP, 5)], wait=True)
        yield running


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails on a script error, a policy breach or a call elsewhere."""
    context, faults = browser.new_context(), []

    def open_page(service, path="", key=FULL_KEY):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(service.url) or faults.append(r.url))
        page.goto(f"{service.url}/#/{path}")
        if key:
            sign_in(page, key)
        return page

    yield open_page
    context.close()
    assert not faults
