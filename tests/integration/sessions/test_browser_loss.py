"""Recovering sessions from a browser that exits, hangs or disconnects."""

import signal
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import (
    capture_error,
    direct_only,
    evaluate,
    list_browser_processes,
    signal_processes,
    summarize_error,
    wait_for_event,
)
from tests.support.remote_browser import open_remote_browser, open_user_connection
from tests.support.tcp_proxy import TcpProxy
from webmcp_runtime import Pool

SHORT_TIMEOUT_POOL = Pool(warm=0, hung_after=2.4)
STATE_TOOL = 'register("state", () => [document.cookie, localStorage.a, sessionStorage.b, location.pathname], {annotations: {readOnlyHint: true}});'
WRITE_STATE = 'document.cookie = "c=1"; localStorage.a = "é"; localStorage.removed = 1; delete localStorage.removed; sessionStorage.b = "s"'


@direct_only
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
async def test_browser_loss_restores_each_session_with_its_own_state(
    start_runtime, site, start_call, signal_number, dispatch
):
    url = site.page(STATE_TOOL + 'register("hang", hang)', path="/app")
    login_url = site.page(headers={"Set-Cookie": "secret=1; HttpOnly"}, origin=site.other_origin)
    async with start_runtime(pool=SHORT_TIMEOUT_POOL) as runtime:
        tab, other_tab = await runtime.open_tab(login_url), await runtime.open_tab(url)
        await evaluate(tab, 'localStorage.other = "1"')
        await tab.navigate(url)
        await evaluate(tab, WRITE_STATE)
        saved_state, old_browser_id = await tab.session.storage_state(), tab.session.browser
        running = await start_call(tab.call, "hang")
        await evaluate(tab, 'waitForBarrier("started")')
        processes = list_browser_processes(runtime, tab.session)
        signal_processes(processes, signal_number)
        assert summarize_error(await running.wait()) == ("interrupted", True)
        assert (await tab.call("state")).value == ["c=1", "é", "s", "/app"]
        assert (await other_tab.call("state")).value == ["", None, None, "/app"]
        assert sorted(map(str, (await tab.session.storage_state())["cookies"])) == sorted(
            map(str, saved_state["cookies"])
        )
        await tab.navigate(site.page(origin=site.other_origin))
        assert await evaluate(tab, "localStorage.other") == "1"
        assert (tab.session.browser != old_browser_id, runtime.statistics().browsers_lost) == (True, 1)
    assert not [process for process in processes if process.is_running() and process.status() != "zombie"]


@direct_only
async def test_cookies_are_checkpointed_periodically(runtime, open_page):
    tab = await open_page(STATE_TOOL)
    await evaluate(tab, WRITE_STATE)
    while not tab.session._supervisor.checkpoint.cookies:
        await evaluate(tab, "sleep(20)")
    async with runtime.events() as events:
        signal_processes(list_browser_processes(runtime, tab.session))
        await wait_for_event(events, "session.recovered")
    assert (await tab.call("state")).value[0] == "c=1"


async def test_stalled_connection_is_detected_and_no_call_is_replayed(
    start_runtime, site, nursery, start_call
):
    url = site.page(STATE_TOOL + 'register("act", () => fetch("/acted").then(() => 1))', path="/app")
    async with open_remote_browser() as browser:
        proxy = await TcpProxy.start(nursery, browser.endpoint)
        async with (
            start_runtime(connect=proxy.endpoint, pool=SHORT_TIMEOUT_POOL) as runtime,
            runtime.events() as events,
        ):
            tab = await runtime.open_tab(url)
            await evaluate(tab, WRITE_STATE)
            await tab.session.storage_state()

            short_stall = proxy.stall()
            delayed_call = await start_call(tab.call, "state")
            short_stall.set()
            assert (await delayed_call.wait()).value[0] == "c=1"

            long_stall = proxy.stall()
            assert summarize_error(await capture_error(tab.call("act"))) == ("interrupted", True)
            assert "stopped responding" in (await wait_for_event(events, "browser.lost")).data["reason"]
            assert (await tab.call("state")).value == ["c=1", "é", "s", "/app"]
            long_stall.set()
            async with open_user_connection(browser.endpoint) as user:
                reply = await user.browser_session.call("Target.getBrowserContexts")
                assert len(reply["browserContextIds"]) == 1
            assert ("GET", "/acted") not in site.requests


async def test_ten_browser_losses_leak_no_process_socket_or_profile(start_runtime, site, monkeypatch):
    with tempfile.TemporaryDirectory() as directory:
        monkeypatch.setattr(tempfile, "tempdir", directory)
        monkeypatch.setattr("webmcp_runtime.pool.pool._MAX_BACKOFF_SECONDS", 0.01)
        test_process = psutil.Process()
        children, socket_count = set(test_process.children()), len(test_process.net_connections("unix"))
        async with start_runtime() as runtime, runtime.events() as events:
            tab = await runtime.open_tab(site.page('register("ok", () => 1)'), movable=True)
            for _ in range(10):
                signal_processes(list_browser_processes(runtime, tab.session))
                await wait_for_event(events, "browser.lost")
                assert (await tab.call("ok")).value == 1
            assert len(runtime.statistics().browsers) == len(list(Path(directory).glob("*profile*"))) == 1
        assert (
            set(test_process.children()),
            len(test_process.net_connections("unix")),
            list(Path(directory).iterdir()),
        ) == (children, socket_count, [])
