"""Chromium on a node's dashboard."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

VIEWS = ("overview", "agents", "mail", "work", "jobs")
DEADLINE_MS = 60_000

expect.set_options(timeout=DEADLINE_MS)


@contextmanager
def chromium():
    # Chromium must look up no name and reach nothing but this machine's loopback.
    confined = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[confined, "--no-proxy-server"]
        )
        yield browser
        browser.close()


def new_page(browser, **options):
    """A page in a browser profile of its own. `page.faults` lists its scripts' errors."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options)
    context.set_default_timeout(DEADLINE_MS)
    page = context.new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error.stack))
    return page


def sign_in(page, node):
    page.goto(node.call("dashboard_link")["url"])
    expect(page.get_by_text("Devices online")).to_be_visible()
    return page


def show(page, view):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()
    expect(page.locator(f"main.{view} .panel").first).to_be_visible()
