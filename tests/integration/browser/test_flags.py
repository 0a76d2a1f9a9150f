"""Page behavior that depends on the browser's command line, in the headless shell and in full Chromium."""

import pytest

from tests.support.helpers import wait_for_event


@pytest.fixture(params=["chromium-headless-shell", "chromium"])
async def runtime(request, start_runtime):
    async with start_runtime(browser=request.param) as runtime:
        yield runtime


async def test_push_state_in_300_rows_takes_effect_in_each(open_page):
    tab = await open_page(
        'register("route", ({index}) => (history.pushState(0, "", `/${index}`), location.pathname))'
    )
    results = await tab.call_many("route", [{"index": index} for index in range(300)])
    assert [result.value for result in results] == [f"/{index}" for index in range(300)]


async def test_window_open_without_user_activation_opens_popup(open_page, site):
    site.page('register("in_popup", () => "popup")', path="/popup")
    tab = await open_page('register("open", () => window.open("/popup") !== null)')
    async with tab.session.events() as events:
        assert (await tab.call("open")).value is True
        await wait_for_event(events, "tab.opened")
    popup = tab.session.tabs[1]
    await popup.wait_for_tool("in_popup")
    assert (popup.opener, (await popup.call("in_popup")).value) == (tab, "popup")
