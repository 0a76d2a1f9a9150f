"""Placement, capacity, prewarming and retirement in a pool of browsers."""

import pytest
import trio

from tests.support.helpers import capture_error, evaluate, summarize_error, wait_for_event
from tests.support.remote_browser import open_remote_browser
from webmcp_runtime import BrowserError, Pool

COUNTER_TOOLS = 'register("count", async () => (await sleep(1), localStorage.n = +(localStorage.n ?? 0) + 1)); register("wait", () => (releaseBarrier("started"), waitForBarrier("go")))'


def list_session_counts(runtime):
    return sorted(browser.sessions for browser in runtime.statistics().browsers)


async def test_new_session_is_placed_in_least_loaded_browser(start_runtime):
    async with (
        open_remote_browser() as remote,
        start_runtime(connect=remote.endpoint, pool=Pool(browsers=2, warm=0)) as runtime,
    ):
        async with trio.open_nursery() as nursery:
            for _ in range(6):
                nursery.start_soon(runtime.open_session)
        assert list_session_counts(runtime) == [2, 2, 2]
        session = runtime.sessions[0]
        browser = session.browser
        await session.aclose()
        assert (await runtime.open_session()).browser == browser


async def test_full_pool_queues_or_rejects_according_to_when_full(start_runtime, start_call):
    async with start_runtime(pool=Pool(sessions_per_browser=1)) as runtime:
        first = await runtime.open_session()
        assert summarize_error(await capture_error(runtime.open_session(timeout=0.05))) == (
            "overloaded",
            False,
        )
        waiting = await start_call(runtime.open_session)
        await first.aclose()
        assert [await waiting.wait()] == runtime.sessions
    async with start_runtime(pool=Pool(sessions_per_browser=1, when_full="overloaded")) as runtime:
        await runtime.open_session()
        assert "full" in (await capture_error(runtime.open_session(timeout=3600))).message


async def test_unreachable_endpoint_error_includes_address(start_runtime, site):
    with pytest.raises(BrowserError, match=f"127.0.0.1:{site.port}"):
        async with start_runtime(connect=[site.origin], pool=Pool(browsers=1)):
            pass


async def test_prewarmed_context_is_used_once_and_applies_session_options(start_runtime, site):
    url = site.page(COUNTER_TOOLS)
    async with start_runtime(pool=Pool(warm=1)) as runtime:
        timer_tab = await runtime.open_tab(url)
        for _ in range(2):
            while not runtime.statistics().sessions_warm:
                await evaluate(timer_tab, "sleep(10)")
            async with await runtime.open_tab(url, user_agent="Warm/1") as tab:
                assert (await tab.call("count")).value == 1
                assert (await evaluate(tab, "navigator.userAgent"), tab.tools()[0].lane) == (
                    "Warm/1",
                    "direct",
                )


async def test_retired_browser_stops_after_its_last_session_closes(start_runtime, site):
    async with start_runtime(pool=Pool(warm=0, max_age=3)) as runtime, runtime.events() as events:
        tab = await runtime.open_tab(site.page('register("count", () => log.push(1))'))
        retired_id = tab.session.browser
        await tab.call("count")
        assert (await wait_for_event(events, "browser.retiring")).data == {
            "browser": retired_id,
            "reason": "its age",
        }
        assert (await runtime.open_session()).browser != retired_id
        assert ((await tab.call("count")).value, tab.session.browser) == (2, retired_id)
        await tab.aclose()
        assert (await wait_for_event(events, "browser.stopped")).data == {"browser": retired_id}


async def test_max_memory_retires_browser_and_hard_memory_migrates_sessions(start_runtime, site):
    for limit, event in [("max_memory", "browser.retiring"), ("hard_memory", "session.moved")]:
        async with (
            start_runtime(pool=Pool(warm=0, hung_after=3, **{limit: 1})) as runtime,
            runtime.events() as events,
        ):
            tab = await runtime.open_tab(site.page(COUNTER_TOOLS))
            assert "its memory" in (await wait_for_event(events, event)).data["reason"]
            assert (await tab.call("count")).value == 1
            assert runtime.statistics().sessions_moved == (limit == "hard_memory")


async def test_background_tabs_in_full_browser_run_timers_and_animation_frames(start_runtime, site):
    script = 'register("tool", async () => { await sleep(1); await new Promise(requestAnimationFrame); return document.visibilityState })'
    async with start_runtime(browser="chromium") as runtime:
        session = await runtime.open_session()
        tabs = [await session.open_tab(site.page(script)) for _ in range(5)]
        assert [(await tab.call("tool")).value for tab in tabs] == ["visible"] * 5
