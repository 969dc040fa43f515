from contextlib import ExitStack

import pytest

from tests.report.browser import CHROMIUM, chromium
from tests.support import require


@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser):
    """Tests share it, since a new one takes a new process."""
    return browser.new_page(offline=True)


@pytest.fixture
def visit(browser, tab):
    """Any error in a page's console, or request by a page for another file, fails the test."""
    complaints = []
    listeners = {
        "pageerror": lambda error: complaints.append(error.message),
        "console": lambda message: complaints.append(message.text),
        "request": lambda request: request.is_navigation_request() or complaints.append(request.url),
    }

    def visit(path, address="", **options):
        page = stack.enter_context(browser.new_page(offline=True, **options)) if options else tab
        page.goto("about:blank")
        page.set_default_timeout(20_000)
        for event, listener in listeners.items():
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)
        page.goto(path.as_uri() + address)
        return page

    with ExitStack() as stack:
        yield visit
    assert not complaints
