"""Migrating a session from a retiring browser."""

import trio

from tests.support.helpers import wait_for_event

COUNTER_TOOLS = 'register("count", async () => (await sleep(1), localStorage.n = +(localStorage.n ?? 0) + 1)); register("wait", () => (releaseBarrier("started"), waitForBarrier("go")))'


async def test_migration_under_load_fails_no_call_and_preserves_state(start_runtime, site):
    async with start_runtime() as runtime, runtime.events() as events:
        tab = await runtime.open_tab(site.page(COUNTER_TOOLS), movable=True)
        counts = []

        async def call_repeatedly():
            while runtime.statistics().tabs_recovered < 2:
                counts.append((await tab.call("count")).value)

        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(call_repeatedly)
            for _ in range(2):
                await wait_for_event(events, "call.ended")
                runtime.recycle(tab.session.browser)
                await wait_for_event(events, "session.moved")
        assert sorted(counts) == list(range(1, len(counts) + 1))
        assert runtime.statistics().calls_failed == {}


async def test_migration_waits_for_call_of_removed_tool(start_runtime, site, start_call):
    script = 'const controller = new AbortController(); register("tool", () => (controller.abort(), sleep(1000).then(() => 1)), {}, controller)'
    async with start_runtime() as runtime, runtime.events() as events:
        tab = await runtime.open_tab(site.page(script), movable=True)
        running = await start_call(tab.call, "tool")
        await wait_for_event(events, "tool.removed")
        runtime.recycle()
        await wait_for_event(events, "session.moved")
        assert running.outcome.value == 1
