"""A browser for the console's tests. With AIRLOCK_SCREENSHOTS set to a folder, each screen's pictures go there."""

import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from lab.airlock import ROOT
from lab.browser import chromium

AXE = ROOT / "build/js/node_modules/axe-core/axe.min.js"
PATIENCE_MS = 60_000
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
FIND_FAULTS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter((each) => ["serious", "critical"].includes(each.impact))
  .map((each) => `${each.id}: ${each.nodes[0].html} ${each.nodes[0].failureSummary}`)"""
expect.set_options(timeout=PATIENCE_MS)


class Tab:
    """A browser of its own, with one page."""

    def __init__(self, browser, url):
        self.context = browser.new_context(viewport=DESKTOP, ignore_https_errors=True)
        self.context.set_default_timeout(PATIENCE_MS)
        self.page = self.context.new_page()
        self.faults, self.origins = [], set()
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.faults.append(f"a script ran: {dialog.message}"), dialog.dismiss()))
        self.page.on("console", self.note_violation)
        self.page.on(
            "request", lambda request: request.is_navigation_request() or self.origins.add(urlsplit(request.url).netloc)
        )
        self.origin = "http://" + urlsplit(url).netloc
        self.page.goto(url)

    def note_violation(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)

    @property
    def scope(self):
        dialog = self.page.get_by_role("dialog")
        return dialog if dialog.count() else self.page

    def go(self, view, project="default"):
        self.page.goto(f"{self.origin}/console/{project}/{view}")

    def follow(self, name, within=None):
        (within or self.scope).get_by_role("link", name=name, exact=True).first.click()

    def press(self, name, within=None):
        (within or self.scope).get_by_role("button", name=name, exact=True).first.click()

    def field(self, label):
        return self.scope.get_by_label(label, exact=True)

    def fill(self, **fields):
        for label, value in fields.items():
            self.field(label.replace("_", " ")).fill(value)

    def submit(self, verb):
        """Presses a dialog's button, and waits for the dialog to close."""
        self.press(verb, self.page.get_by_role("dialog"))
        expect(self.page.get_by_role("dialog")).to_have_count(0)

    def row(self, text):
        return self.page.get_by_role("row").filter(has_text=text)

    def sees(self, *texts):
        for text in texts:
            expect(self.page.locator("body")).to_contain_text(text)

    def lacks(self, text):
        expect(self.page.locator("body")).not_to_contain_text(text)

    def download(self, button, within=None):
        with self.page.expect_download() as started:
            self.press(button, within)
        return started.value

    def check(self, name, *texts):
        """Waits for the texts. Then axe must find nothing serious, on a light desktop and on a dark phone."""
        self.sees(*texts)
        expect(self.page.locator(".loading")).to_have_count(0)
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(AXE.read_text())
        for size, theme, viewport in [("phone", "dark", PHONE), ("desktop", "light", DESKTOP)]:
            self.page.set_viewport_size(viewport)
            self.page.emulate_media(color_scheme=theme)
            faults = self.page.evaluate(FIND_FAULTS)
            if folder := os.environ.get("AIRLOCK_SCREENSHOTS"):
                self.page.screenshot(path=Path(folder, f"{name}.{size}.png"))
            assert (name, size, faults) == (name, size, [])
            assert self.page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], (
                f"{name} is too wide"
            )


@pytest.fixture(scope="module")
def browser():
    if not AXE.exists():
        pytest.skip("it needs axe, which scripts/prepare-tools installs if there is a Node.js 22")
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a URL, or the link that `airlock console` prints for a client, in a new browser."""
    tabs = []

    def open_tab(target, *options):
        tabs.append(Tab(browser, target if isinstance(target, str) else target("console", *options).strip()))
        if not isinstance(target, str):
            tabs[-1].sees("Sign out")
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.context.close()
        assert (tab.faults, tab.origins) == ([], {urlsplit(tab.origin).netloc})
