"""Headless Chromium, kept off the network, and the steps that tests of the pages share."""

import shutil
from contextlib import contextmanager

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = """</script></template><img id=evil src=x onerror="document.title='evil'"><!--<script>{{7*7}}&amp;'"""


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        yield browser


def labels(page):
    return page.locator("#rows .label").all_inner_texts()


def open_first(page):
    page.locator("#rows summary").first.click()
    page.locator("#rows .detail").wait_for()
    return page.locator("#rows .detail")
