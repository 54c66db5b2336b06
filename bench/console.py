"""The console in Chromium: its list with many sandboxes, and its network tab under a flood of requests."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import flood
from calls import create, require
from figures import Report, Samples, Target, verdict
from gateway import NAME, through_a_gateway
from lab.airlock import Airlock
from lab.network import SHARED, Network, entered
from scale import fill_catalog

if TYPE_CHECKING:
    from playwright.sync_api import Page

FLOOD_REQUESTS = 20 * flood.RATE
# A task that is queued from an animation frame runs once that frame has been painted.
NOTE_FIRST_PAINT = """window.firstPaint = new Promise((resolve) => {
  const observer = new MutationObserver(() => {
    if (!document.querySelector("tbody tr")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  });
  observer.observe(document, { childList: true, subtree: true });
})"""
NOTE_NEXT_KEY = """() => { window.keyPaint = new Promise((resolve) => addEventListener("keydown", (event) =>
  requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - event.timeStamp))), { once: true })) }"""


@contextlib.contextmanager
def signed_in(airlock: Airlock) -> Iterator["Page"]:
    # Here, so that the other parts run without Playwright.
    from lab.browser import chromium

    with chromium() as browser:
        page = browser.new_page()
        page.add_init_script(NOTE_FIRST_PAINT)
        page.goto(airlock("console").strip())
        page.get_by_text("Sign out").wait_for()
        yield page


def time_key(page: "Page", key: str) -> float:
    """From the key's press to the next frame."""
    page.evaluate(NOTE_NEXT_KEY)
    page.keyboard.press(key)
    return float(page.evaluate("keyPaint"))


def measure_list(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    original = create(airlock, "restore")
    airlock("suspend", original)
    # With a listener of its own, the session outlasts the restarts.
    listen = ("--listen", "127.0.0.1:7700")
    airlock.stop()
    airlock.serve(*listen)
    with signed_in(airlock) as page:
        url = page.url
        for count in [100, 10_000] * rounds + [1]:
            page.goto("about:blank")
            airlock.stop()
            fill_catalog(airlock, original, count)
            airlock.serve(*listen)
            if count == 1:
                break
            # The daemon's first housekeeping is no part of a list.
            page.wait_for_timeout(1500)
            page.goto(url, wait_until="commit")
            samples.add(f"first_paint_{count}_ms", page.evaluate("firstPaint"))
            page.get_by_text(f"{count:,} sandboxes", exact=True).wait_for()
            samples.add(f"whole_list_{count}_ms", page.evaluate("performance.now()"))
            page.get_by_label("Search").focus()
            for key in "0042":
                samples.add(f"search_key_{count}_ms", time_key(page, key))
            page.get_by_text("sb0000000000000042").or_(page.get_by_text("Show more")).first.wait_for()
    return samples.report(first_paint_10000_to_100=Target("first_paint_10000_ms", "first_paint_100_ms", at_most=1.5))


def measure_flood(network: Network, airlock: Airlock, rounds: int) -> Report:
    samples = Samples()

    def type_once(name: str) -> None:
        for key in ("a", "Backspace"):
            samples.add(name, time_key(page, key))
            page.wait_for_timeout(70)

    with contextlib.ExitStack() as stack:
        with network.in_world():
            origin = stack.enter_context(
                subprocess.Popen([sys.executable, flood.__file__, SHARED], stdout=subprocess.PIPE)
            )
        stack.callback(origin.kill)
        require(origin.stdout is not None and origin.stdout.readline() == b"ready\n", "the origin did not start")
        route = stack.enter_context(through_a_gateway(airlock))
        sandbox = airlock("ls", "-q").strip()
        airlock("policy", "set", sandbox, "--allow", NAME)
        page = stack.enter_context(signed_in(airlock))
        page.goto(f"{page.url}/{sandbox}/network")
        page.get_by_label("Host", exact=True).focus()
        with entered(route.namespace):
            client = subprocess.Popen(
                [sys.executable, flood.__file__, SHARED, NAME, str(FLOOD_REQUESTS)], stdout=subprocess.PIPE
            )
        while client.poll() is None:
            type_once("key_in_flood_ms")
        require(client.returncode == 0, "the flood has failed")
        with samples.timing("last_request_shown_ms"):
            page.get_by_text(f"{FLOOD_REQUESTS:,} allowed").wait_for()
        samples.add("requests_per_s", float(client.communicate()[0]))
        for _ in range(5 * rounds):
            type_once("key_at_rest_ms")
    return samples.report(
        key_in_flood_to_at_rest=Target("key_in_flood_ms", "key_at_rest_ms", at_most=2),
        share_of_wanted_rate=verdict(samples.median("requests_per_s") / flood.RATE, at_least=0.99),
    )
