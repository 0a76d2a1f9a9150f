"""After a tab gets a new document, a call never acts silently on a page other than the one it expects."""

import pytest

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    crash_renderer,
    direct_only,
    evaluate,
    wait_for_event,
)
from tests.support.service import open_api_client, run_service_process, start_service

interface = both_interfaces()

ACCOUNTS = """let draft = "";
    register("select", ({path}) => void history.pushState(null, "", path));
    register("load", ({path}) => void (location = path));
    register("follow_link", () => document.links[0].click());
    register("type", () => void (draft = "typed"));
    register("close_account", () => location.pathname + location.hash + draft);
    register("get_path", () => location.pathname, {annotations: {readOnlyHint: true}})"""
LINK = '<a href="/account/3" style="position: fixed; inset: 0">Account 3</a>'


@pytest.fixture
def url(site):
    site.page(ACCOUNTS, LINK, path="*")
    return f"{site.origin}/account/1"


def summarize_reset_error(error):
    return error.code, error.reason, error.may_have_run, error.retryable


PAGE_RESET = ("interrupted", "page_reset", False, False)


@pytest.mark.parametrize(("tool", "input"), [("select", {"path": "/account/2"}), ("type", {})])
async def test_first_write_after_crash_with_lost_effects_is_rejected_once(runtime, url, tool, input):
    tab = await runtime.open_tab(url)
    await tab.call(tool, input)
    await crash_renderer(tab)
    assert (await tab.call("get_path")).value == "/account/1"
    await crash_renderer(tab)
    error = await capture_error(tab.call("close_account", retries=3))
    assert (summarize_reset_error(error), url in error.message) == (PAGE_RESET, True)
    assert (await tab.call("close_account")).value == "/account/1"


@direct_only
@pytest.mark.parametrize("stop_on_error", [True, False])
async def test_bulk_call_after_reset_runs_no_row(runtime, url, stop_on_error):
    tab = await runtime.open_tab(url)
    await tab.call("type")
    await crash_renderer(tab)
    first, second = await tab.call_many("close_account", [{}, {}], stop_on_error=stop_on_error)
    assert (summarize_reset_error(first), second.code) == (PAGE_RESET, "cancelled")


@direct_only
async def test_write_after_crash_without_lost_effects_runs(runtime, url):
    tab = await runtime.open_tab(url)
    await tab.call("get_path")
    await crash_renderer(tab)
    assert (await tab.call("close_account")).value == "/account/1"


@direct_only
@pytest.mark.parametrize("method", ["navigate", "reload"])
async def test_write_after_callers_own_navigation_runs(runtime, url, method):
    tab = await runtime.open_tab(url)
    await tab.call("type")
    await crash_renderer(tab)
    await (tab.navigate(url) if method == "navigate" else tab.reload())
    assert (await tab.call("close_account")).value == "/account/1"


@pytest.mark.parametrize("path", ["/account/2", "/account/1#details"])
async def test_movable_tab_after_crash_returns_at_its_current_url(runtime, url, path):
    tab = await runtime.open_tab(url, movable=True)
    await tab.call("select", {"path": path})
    await crash_renderer(tab)
    assert (await tab.call("close_account")).value == path


@direct_only
async def test_movable_tab_after_users_link_click_returns_at_the_links_url(runtime, url):
    tab = await runtime.open_tab(url, movable=True)
    await tab.call("type")
    async with tab.events() as events:
        for type in ("mousePressed", "mouseReleased"):
            await tab.cdp(
                "Input.dispatchMouseEvent", {"type": type, "x": 9, "y": 9, "button": "left", "clickCount": 1}
            )
        await wait_for_event(events, "tab.navigated")
    await crash_renderer(tab)
    assert (await tab.call("close_account")).value == "/account/3"


@direct_only
@pytest.mark.parametrize(("tool", "input"), [("load", {"path": "/account/3"}), ("follow_link", {})])
async def test_movable_tab_never_reloads_url_that_a_tool_loaded(runtime, site, url, tool, input):
    tab = await runtime.open_tab(url, movable=True)
    await tab.call(tool, input)
    await evaluate(tab, 'history.replaceState(null, "", "?done#top")')
    await crash_renderer(tab)
    assert summarize_reset_error(await capture_error(tab.call("close_account"))) == PAGE_RESET
    assert [path for _, path in site.requests if path.startswith("/account/3")] == ["/account/3"]


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize("movable", [True, False])
async def test_write_after_forced_recycle_never_acts_on_another_account(runtime, url, movable):
    tab = await runtime.open_tab(url, movable=movable)
    await tab.call("select", {"path": "/account/2"})
    async with tab.events() as events:
        runtime.recycle(force=True)
        await wait_for_event(events, "tab.lost")
    if movable:
        assert (await tab.call("close_account")).value == "/account/2"
    else:
        assert summarize_reset_error(await capture_error(tab.call("close_account"))) == PAGE_RESET


async def test_write_after_killed_service_restarts_never_acts_on_another_account(url, tmp_path):
    with run_service_process(f"--state-dir={tmp_path}") as process:
        async with open_api_client(process) as api:
            tabs = [(await api.open_session(url, movable=movable))[1] for movable in (True, False)]
            for tab in tabs:
                await api.fetch_json(
                    "POST", f"{tab}/calls", {"tool": "select", "input": {"path": "/account/2"}}
                )
    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        result = await api.fetch_json("POST", f"{tabs[0]}/calls", {"tool": "close_account"})
        assert result["value"] == "/account/2"
        error = await api.fetch_error("POST", f"{tabs[1]}/calls", {"tool": "close_account"})
        assert (error["status"], error["reason"], error["may_have_run"]) == (409, "page_reset", False)
