"""A page that the service's tests share."""

import pytest

PAGE_SCRIPT = """
register("echo", input => input, {inputSchema: {properties: {n: {type: "integer"}}}});
register("count", () => localStorage.n = +(localStorage.n ?? 0) + 1);
register("fetch_blocked", (_, {signal}) => fetch("/blocked", {signal}).then(() => log.push(1)));
register("site_error", () => "Error [unauthorized]: log in");
"""


@pytest.fixture
def app_url(site):
    """A page whose tool `fetch_blocked` runs until the test calls `site.release("blocked")`."""
    site.page(path="/blocked", blocked_by="blocked")
    return site.page(PAGE_SCRIPT, path="/app")
