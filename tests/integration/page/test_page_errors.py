"""The console errors and uncaught exceptions that a tab records."""

from tests.support.helpers import direct_only


@direct_only
async def test_tab_errors_returns_last_50_entries(open_page):
    tab = await open_page('for (let i = 0; i < 60; i++) console.error("bad", i); console.log("fine"); null.x')
    errors = tab.errors()
    assert (len(errors), errors[-2].kind, errors[-2].message) == (50, "console", "bad 59")
    assert errors[-1].kind == "exception" and "TypeError" in errors[-1].message
