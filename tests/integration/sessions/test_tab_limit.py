"""The `tabs_per_session` limit."""

import pytest

from tests.support.helpers import capture_error, evaluate, summarize_error, wait_for_event
from webmcp_runtime import BrowserError, Limits, WebToolError


@pytest.fixture
async def runtime(start_runtime):
    async with start_runtime(limits=Limits(tabs_per_session=2)) as runtime:
        yield runtime


async def test_popup_above_tabs_per_session_is_closed(open_page, site):
    tab = await open_page()
    async with tab.session.events() as events:
        for expected_event in ("tab.opened", "popup.blocked"):
            await evaluate(tab, f'void open("{site.page()}")')
            assert (await wait_for_event(events, expected_event)).data["opener"] == tab.id
    assert len(tab.session.tabs) == 2
    assert summarize_error(await capture_error(tab.session.open_tab())) == ("overloaded", False)


async def test_concurrent_open_tab_calls_respect_tabs_per_session(runtime, start_call):
    session = await runtime.open_session()
    calls = [await start_call(session.open_tab) for _ in range(5)]
    outcomes = [await call.wait() for call in calls]
    assert [outcome.code for outcome in outcomes if isinstance(outcome, WebToolError)] == ["overloaded"] * 3
    assert len(session.tabs) == 2


async def test_open_tab_that_times_out_releases_its_capacity(runtime):
    session = await runtime.open_session()
    for _ in range(2):
        with pytest.raises(BrowserError, match="timeout=0"):
            await session.open_tab(timeout=0)
    assert [await session.open_tab() for _ in range(2)] == session.tabs
