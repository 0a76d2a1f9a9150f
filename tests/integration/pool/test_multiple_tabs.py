"""Runtime operations that apply to all tabs: draining, fan-out and rate limits."""

from tests.support.helpers import capture_error, evaluate, summarize_error
from webmcp_runtime import WebToolError

COUNTER_TOOLS = 'register("count", async () => (await sleep(1), localStorage.n = +(localStorage.n ?? 0) + 1)); register("wait", () => (releaseBarrier("started"), waitForBarrier("go")))'


async def test_drain_completes_running_calls_and_rejects_new_ones(start_runtime, site, start_call):
    async with start_runtime(drain=30) as runtime:
        tab = await runtime.open_tab(site.page(COUNTER_TOOLS))
        running = await start_call(tab.call, "wait")
        assert await runtime.drain(0.01) is False
        assert summarize_error(await capture_error(tab.call("count"))) == ("overloaded", False)
        assert (await capture_error(runtime.open_session())).code == "overloaded"
        await evaluate(tab, 'setTimeout(releaseBarrier, 100, "go")')
    assert (await running.wait()).value is None


async def test_fan_out_yields_outcomes_in_completion_order(start_runtime, site):
    async with start_runtime() as runtime:
        scripts = [
            'register("tool", () => waitForBarrier("go"))',
            'register("tool", () => 1)',
            'register("tool", () => { throw 1 })',
        ]
        slow, fast, failing = [await runtime.open_tab(site.page(script)) for script in scripts]
        async with runtime.fan_out("tool") as outcomes:
            early_outcomes = dict([await anext(outcomes), await anext(outcomes)])
            await evaluate(slow, 'releaseBarrier("go")')
            assert [tab async for tab, _ in outcomes] == [slow]
        assert early_outcomes[fast].value == 1 and isinstance(early_outcomes[failing], WebToolError)


async def test_rate_limit_is_shared_by_tabs_of_one_origin_only(start_runtime, site):
    async with start_runtime(rate_limits={site.origin + "/": 0.001}) as runtime:
        first, second, other = [
            await runtime.open_tab(site.page('register("tool", () => 1)', origin=origin))
            for origin in (site.origin, site.origin, site.other_origin)
        ]
        assert [getattr(row, "code", "ok") for row in await first.call_many("tool", [{}] * 2, timeout=1)] == [
            "ok",
            "timeout",
        ]
        assert summarize_error(await capture_error(second.call("tool", timeout=0.1))) == ("timeout", False)
        assert len(await other.call_many("tool", [{}] * 50)) == runtime.statistics().calls_succeeded - 1
