"""Programs that some tests need."""

import shutil
from contextlib import contextmanager

_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)


@contextmanager
def open_browser(width, height):
    """A page in headless Chromium, which can reach nothing but loopback."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_OFFLINE)
        yield browser.new_page(viewport={"width": width, "height": height})
        browser.close()
