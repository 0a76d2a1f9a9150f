"""Order, deadlines and cancellation, as a real page observes them."""

import pytest
import trio

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import Limits, WebToolError

interface = both_interfaces()

LOGGING_TOOL = """const createLoggingTool = name => async ({n}) => {
  log.push(`start ${name}${n}`); await sleep(n % 3); log.push(`end ${name}${n}`); return n;
};"""


def build_serial_log(*calls):
    return [f"{edge} {call}" for call in calls for edge in ("start", "end")]


async def test_calls_to_one_tool_run_serially_in_submission_order(open_page, start_call):
    tab = await open_page(LOGGING_TOOL + 'register("a", createLoggingTool("a"))')
    pending = [await start_call(tab.call, "a", {"n": n}) for n in range(20)]
    assert [(await call.wait()).value for call in pending] == list(range(20))
    assert await evaluate(tab, "log") == build_serial_log(*(f"a{n}" for n in range(20)))


async def test_tab_ordering_serializes_calls_to_all_tools(start_runtime, site, dispatch, start_call):
    async with start_runtime(dispatch=dispatch, ordering="tab") as runtime:
        tab = await runtime.open_tab(
            site.page(
                LOGGING_TOOL + 'register("a", createLoggingTool("a")); register("b", createLoggingTool("b"))'
            )
        )
        pending = [await start_call(tab.call, "ab"[n % 2], {"n": n}) for n in range(10)]
        await pending[-1].wait()
        assert await evaluate(tab, "log") == build_serial_log(*(f"{'ab'[n % 2]}{n}" for n in range(10)))


async def test_calls_that_wait_for_a_late_tool_keep_their_order(open_page, start_call):
    tab = await open_page(LOGGING_TOOL)
    early = [await start_call(tab.call, "a", {"n": n}) for n in range(5)]
    await evaluate(tab, 'register("a", createLoggingTool("a"))')
    await tab.call("a", {"n": 5})
    assert [call.outcome.value for call in early] == list(range(5))
    assert await evaluate(tab, "log") == build_serial_log(*(f"a{n}" for n in range(6)))


async def test_timeout_reports_whether_the_call_may_have_run(open_page, start_call):
    tab = await open_page(
        'register("write", hang); register("read", hang, {annotations: {readOnlyHint: true}})'
    )
    running = await start_call(tab.call, "write", timeout=0.2)
    queued = await capture_error(tab.call("write", timeout=0.05))
    assert (*summarize_error(queued), queued.retryable) == ("timeout", False, True)
    assert (*summarize_error(await running.wait()), running.outcome.retryable) == ("timeout", True, False)
    read = await capture_error(tab.call("read", timeout=0.05))
    assert (*summarize_error(read), read.retryable) == ("timeout", True, True)


@pytest.mark.parametrize("cause", ["cancel", "timeout"])
async def test_abort_reaches_the_signal_and_next_call_waits_for_the_tool(
    open_page, start_call, cause, dispatch, has_call_signals
):
    tab = await open_page("""register("t", async ({n}, options) => {
        log.push(`start ${n}`); releaseBarrier("started");
        if (!n) {
          await new Promise(resolve => options ? options.signal.onabort = resolve : setTimeout(resolve, 300));
          await sleep(30);
        }
        log.push(`end ${n}`, options?.signal.reason?.name ?? null);
      })""")
    first = await start_call(tab.call, "t", {"n": 0}, timeout=0.2 if cause == "timeout" else 30)
    await evaluate(tab, 'waitForBarrier("started")')
    if cause == "cancel":
        first.scope.cancel()
    await tab.call("t", {"n": 1})
    reason = "AbortError" if dispatch == "auto" or await has_call_signals(tab) else None
    assert await evaluate(tab, "log") == ["start 0", "end 0", reason, "start 1", "end 1", None]


async def test_tool_that_ignores_its_signal_does_not_block_its_queue(open_page):
    tab = await open_page('register("t", ({n}) => n || waitForever())')
    assert (await capture_error(tab.call("t", timeout=0.05))).code == "timeout"
    assert (await tab.call("t", {"n": 2})).value == 2


async def test_cancelled_queued_call_never_starts(open_page, start_call):
    tab = await open_page('register("t", ({n}) => (log.push(n), waitForBarrier("go")))')
    calls = [await start_call(tab.call, "t", {"n": n}) for n in range(3)]
    calls[1].scope.cancel()
    await evaluate(tab, 'releaseBarrier("go")')
    await calls[2].wait()
    assert await evaluate(tab, "log") == [0, 2]


async def test_full_queue_rejects_calls_as_overloaded(start_runtime, site, start_call):
    async with start_runtime(limits=Limits(queued_calls=2)) as runtime:
        tab = await runtime.open_tab(site.page('register("t", hang); register("other", () => 1)'))
        for _ in range(3):
            await start_call(tab.call, "t")
        error = await capture_error(tab.call("t"))
        assert (*summarize_error(error), error.retryable) == ("overloaded", False, True)
        assert (await tab.call("other")).value == 1


async def test_self_unregistering_tool_returns_and_its_queued_calls_never_start(open_page, start_call):
    tab = await open_page("""const registration = new AbortController();
        register("once", async () => { log.push(1); await waitForBarrier("go"); registration.abort(); return "done" }, {}, registration)""")
    first, second = await start_call(tab.call, "once"), await start_call(tab.call, "once")
    await evaluate(tab, 'releaseBarrier("go")')
    assert (await first.wait()).value == "done"
    assert list_tool_names(tab) == []
    assert summarize_error(await second.wait()) == ("interrupted", False)
    assert await evaluate(tab, "log") == [1]


async def test_identical_reregistration_keeps_the_queue_and_publishes_no_event(open_page, start_call):
    tab = await open_page("""let registration, renderCount = 0;
        const render = () => {
          registration?.abort();
          const renderIndex = ++renderCount;
          register("t", async ({n}) => { await sleep(1); render(); return [n, renderIndex] }, {}, registration = new AbortController());
        };
        render()""")
    async with tab.events() as events:
        calls = [await start_call(tab.call, "t", {"n": n}) for n in range(10)]
        assert [(await call.wait()).value for call in calls] == [[n, n + 1] for n in range(10)]
        await evaluate(
            tab, 'registration.abort(); sleep(5).then(render).then(() => register("marker", () => 1))'
        )
        async for event in events:
            if event.type.startswith("tool."):
                assert (event.type, event.tool) == ("tool.added", "marker")
                break


async def test_changed_definition_interrupts_the_queue_and_waits_for_the_running_call(open_page, start_call):
    tab = await open_page("""const registration = new AbortController();
        register("t", async () => { releaseBarrier("started"); await waitForBarrier("go"); log.push("old"); return 1 }, {}, registration)""")
    running, queued = await start_call(tab.call, "t"), await start_call(tab.call, "t")
    async with tab.events() as events:
        await evaluate(
            tab,
            'waitForBarrier("started").then(() => (registration.abort(), register("t", () => log.push("new"), {description: "2"})))',
        )
        await wait_for_event(events, "tool.changed")
    assert summarize_error(await queued.wait()) == ("interrupted", False)
    later = await start_call(tab.call, "t", timeout=3)
    await evaluate(tab, 'releaseBarrier("go")')
    await later.wait()
    assert await evaluate(tab, "log") == ["old", "new"]
    assert (await running.wait()).value == 1


async def test_call_many_runs_its_rows_in_order(open_page):
    tab = await open_page('register("add", async ({n}) => (log.push(n), n))')
    results = await tab.call_many("add", ({"n": n} for n in range(1500)))
    assert [result.value for result in results] == await evaluate(tab, "log") == list(range(1500))
    assert await tab.call_many("add", []) == []


@direct_only
async def test_rows_with_many_microtasks_keep_their_own_results(open_page):
    tab = await open_page('register("add", async ({n}) => { for (let i = n % 50; i--; ) await 0; return n })')
    results = await tab.call_many("add", [{"n": n} for n in range(2000)])
    assert [result.value for result in results] == list(range(2000))


@pytest.mark.parametrize(
    ("failing_row", "expected"),
    [
        ({"n": "x"}, ("invalid_input", False)),
        ({"n": 9, "do": "throw"}, ("failed", True)),
        ({"n": 9, "do": "report"}, ("failed", True)),
        ({"n": 9, "do": "code"}, ("own", True)),
        ({"n": 9, "do": "hang"}, ("timeout", True)),
    ],
)
async def test_call_many_stops_at_the_first_error_by_default(open_page, failing_row, expected):
    tab = await open_page("""register("add", async (input, options) => {
        log.push(input.n);
        if (input.do == "throw") throw 1;
        if (input.do == "hang") await new Promise(resolve => options && (options.signal.onabort = resolve));
        return {report: {isError: true}, code: "Error [own]: no"}[input.do] ?? input.n;
      }, {inputSchema: {properties: {n: {type: "integer"}}}})""")
    rows = [{"n": n} for n in range(12)]
    rows[9] = failing_row
    expected_log = list(range(9 + expected[1]))

    outcomes = await tab.call_many("add", rows, timeout=1)
    assert [outcome.value for outcome in outcomes[:9]] == list(range(9))
    assert [summarize_error(outcome) for outcome in outcomes[9:]] == [
        expected,
        ("cancelled", False),
        ("cancelled", False),
    ]
    assert await evaluate(tab, "log.splice(0)") == expected_log

    outcomes = await tab.call_many("add", rows, timeout=1, stop_on_error=False)
    assert [n for n, outcome in enumerate(outcomes) if isinstance(outcome, WebToolError)] == [9]
    assert await evaluate(tab, "log") == [*expected_log, 10, 11]


@direct_only
async def test_cancelled_call_many_starts_no_more_rows(open_page, start_call):
    tab = await open_page("""register("add", ({n}, {signal}) => {
        log.push(n);
        if (n == 8) return releaseBarrier("started"), new Promise(resolve => signal.onabort = resolve);
      })""")
    pending = await start_call(tab.call_many, "add", [{"n": n} for n in range(100)])
    await evaluate(tab, 'waitForBarrier("started")')
    pending.scope.cancel()
    await tab.call("add", {"n": -1})
    assert await evaluate(tab, "log") == [*range(9), -1]


async def test_closing_a_tab_or_the_runtime_interrupts_its_calls(start_runtime, site, dispatch, start_call):
    async with start_runtime(dispatch=dispatch) as runtime:
        tabs = [await runtime.open_tab(site.page('register("t", hang)')) for _ in range(2)]
        calls = [[await start_call(tab.call, "t") for _ in range(2)] for tab in tabs]
        for tab in tabs:
            await evaluate(tab, 'waitForBarrier("started")')
        await tabs[0].aclose()
        assert summarize_error(await capture_error(tabs[0].call("t"))) == ("interrupted", False)
    for running, queued in calls:
        assert summarize_error(await running.wait()) == ("interrupted", True)
        assert summarize_error(await queued.wait()) == ("interrupted", False)


async def test_call_in_a_cancelled_scope_is_never_sent(open_page):
    tab = await open_page('register("t", () => log.push(1))')
    with trio.CancelScope() as scope:
        scope.cancel()
        await tab.call("t")
    assert summarize_error(await capture_error(tab.call("t", timeout=0))) == ("timeout", False)
    assert (await tab.call("t")).value == 1
