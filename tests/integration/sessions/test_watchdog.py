"""Which script the watchdog terminates, and what happens to the calls that wait for the renderer."""

import pytest
import trio

from tests.support.helpers import capture_error, collect_events_until, summarize_error, wait_for_event
from webmcp_runtime import Pool

HUNG_AFTER = 2.4
TOOLS = """const block = ms => { for (const end = Date.now() + ms; Date.now() < end; ); };
    const notifyServer = () => { const request = new XMLHttpRequest(); request.open("GET", "/started", false); request.send(); };
    register("spin", () => { for (;;); }); register("count", () => log.push(1)); register("wait", waitForever);
    register("block", ({ms}) => (block(ms), "done")); register("notify_and_block", ({ms}) => (notifyServer(), block(ms ?? Infinity), "done"))"""
LONG_BLOCK = {"ms": 1500 * HUNG_AFTER}


@pytest.fixture
async def runtime(start_runtime, dispatch, shared_browser):
    pool = Pool(warm=0, hung_after=HUNG_AFTER)
    async with start_runtime(pool=pool, dispatch=dispatch, connect=shared_browser) as runtime:
        yield runtime


@pytest.fixture
async def tab(open_page, site):
    site.page(path="/started", blocked_by="started")
    return await open_page(TOOLS)


async def wait_until_blocking(site):
    """Return once `notify_and_block` has been running for longer than the watchdog's overlap threshold."""
    await site.wait_for_request("started")
    site.release("started")
    await trio.sleep(0.06)


async def cancel_infinite_loop(tab, site, start_call):
    call = await start_call(tab.call, "notify_and_block")
    await wait_until_blocking(site)
    call.scope.cancel()
    await call.wait()


async def test_call_after_timed_out_infinite_loop_runs_in_same_document(start_runtime, site, dispatch):
    # With this hung_after, the last call times out unless the script is terminated after half of it.
    async with start_runtime(pool=Pool(warm=0, hung_after=6), dispatch=dispatch) as runtime:
        tab = await runtime.open_tab(site.page(TOOLS))
        await tab.call("count")
        assert summarize_error(await capture_error(tab.call("spin", timeout=1))) == ("timeout", True)
        assert (await tab.call("count", timeout=5)).value == 2


async def test_call_that_times_out_behind_infinite_loop_never_runs(tab, site, start_call):
    await cancel_infinite_loop(tab, site, start_call)
    error = await capture_error(tab.call("count", timeout=0.1))
    assert (*summarize_error(error), error.retryable) == ("timeout", False, True)
    assert (await tab.call("count")).value == 1


async def test_call_sent_during_infinite_loop_does_not_prevent_termination(tab, site, start_call):
    spinning = await start_call(tab.call, "notify_and_block")
    await wait_until_blocking(site)
    counting = await start_call(tab.call, "count")
    spinning.scope.cancel()
    assert (await counting.wait()).value == 1


async def test_pending_call_in_another_renderer_does_not_prevent_termination(tab, site, start_call):
    other_tab = await tab.session.open_tab(site.page(TOOLS, origin=site.other_origin))
    await start_call(other_tab.call, "wait", timeout=80)
    await cancel_infinite_loop(tab, site, start_call)
    assert (await tab.call("count")).value == 1


async def test_long_synchronous_call_after_timed_out_call_is_not_terminated(tab):
    await capture_error(tab.call("block", {"ms": 300}, timeout=0.1))
    assert (await tab.call("block", LONG_BLOCK)).value == "done"


async def test_long_synchronous_call_behind_short_one_is_not_terminated(tab, site, start_call):
    first = await start_call(tab.call, "notify_and_block", {"ms": 200})
    await wait_until_blocking(site)
    assert (await tab.call("block", LONG_BLOCK)).value == "done"
    assert (await first.wait()).value == "done"


async def test_long_synchronous_call_survives_timeout_of_concurrent_call(tab, site, start_call):
    async with tab.events() as events:
        waiting = await start_call(tab.call, "wait", timeout=0.5)
        await wait_for_event(events, "call.started")
        blocking = await start_call(tab.call, "block", LONG_BLOCK)
        assert (await waiting.wait()).code == "timeout"
        assert (await tab.call("count")).value == 1
        assert (await blocking.wait()).value == "done"
        assert "tab.script_stopped" not in [
            event.type for event in await collect_events_until(events, "tab.responsive")
        ]
