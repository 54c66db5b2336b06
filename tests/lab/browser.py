"""Debian's Chromium, driven by Playwright. It runs in the lab's namespace, and so has no route out."""

import contextlib
import shutil
from collections.abc import Iterator

from playwright.sync_api import Browser, sync_playwright


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """Playwright's event loop takes this thread meanwhile, so asyncio.run() cannot be used."""
    # No name but localhost's is even looked up.
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost"]
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)) as browser,
    ):
        yield browser
