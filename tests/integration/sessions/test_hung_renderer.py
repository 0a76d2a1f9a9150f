"""Recovering a tab from a renderer that does not respond."""

import signal

import pytest

from tests.support.helpers import (
    capture_error,
    list_browser_processes,
    signal_processes,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import Pool

SHORT_TIMEOUT_POOL = Pool(warm=0, hung_after=2.4)


@pytest.mark.parametrize("loop", ["for (;;) {}", "await 0; for (;;) {}", "await sleep(1); for (;;) {}"])
async def test_infinite_loop_times_out_and_tab_recovers(start_runtime, site, dispatch, loop):
    url = site.page(f'register("spin", async () => {{ {loop} }}); register("count", () => log.push(1))')
    async with start_runtime(pool=SHORT_TIMEOUT_POOL, dispatch=dispatch) as runtime:
        tab, other = await runtime.open_tab(url), await runtime.open_tab(url)
        await tab.call("count")
        async with tab.events() as events:
            assert summarize_error(await capture_error(tab.call("spin", timeout=0.2))) == ("timeout", True)
            await wait_for_event(events, "tab.unresponsive")
        assert (tab.state, (await other.call("count")).value) == ("unresponsive", 1)
        assert (await tab.call("count")).value == 2


async def test_long_synchronous_call_within_deadline_completes(start_runtime, site):
    script = (
        'register("busy", () => { for (const end = Date.now() + 4000; Date.now() < end; ); return "done" })'
    )
    async with start_runtime(pool=SHORT_TIMEOUT_POOL) as runtime:
        assert (await (await runtime.open_tab(site.page(script))).call("busy")).value == "done"


async def test_stopped_renderer_process_is_replaced(start_runtime, site):
    async with start_runtime(pool=SHORT_TIMEOUT_POOL) as runtime:
        tab = await runtime.open_tab(site.page('register("ok", () => 1)'))
        processes = list_browser_processes(runtime, tab.session)
        async with tab.events() as events:
            signal_processes(
                [
                    process
                    for process in processes
                    if process.status() != "zombie" and "--type=renderer" in " ".join(process.cmdline())
                ],
                signal.SIGSTOP,
            )
            assert "hung" in (await wait_for_event(events, "tab.lost")).data["reason"]
        assert (await tab.call("ok")).value == 1
