"""Execution of a defined tool: context, steps, cancellation and nested calls."""

import threading

import pytest
import trio

from tests.support.defined_tools import AGENT_SCRIPT, PING_BUTTON, BlockingHandler, Query, define_tool
from tests.support.helpers import capture_error, collect_events_until, direct_only, evaluate, summarize_error
from tests.support.user_input import click_element
from webmcp_runtime import Catalog, Script, WebToolError


async def collect_steps_until(events, last):
    return [
        event.type for event in await collect_events_until(events, last) if event.type.startswith("step.")
    ]


@direct_only
async def test_context_identifies_caller_and_tab(open_with_tools):
    def execute(input, ctx):
        return [ctx.source, ctx.tool_call_id, ctx.context, ctx.tab.id, ctx.signal.aborted]

    tab = await open_with_tools(Catalog([define_tool(execute=execute)], context="app"))
    assert (await tab.call("ping")).value == ["webmcp", None, "app", tab.id, False]
    assert (await tab.call("ping", source="chat", call_id="c1")).value[:2] == ["chat", "c1"]


@direct_only
async def test_invoke_raises_call_error_and_does_not_validate_output(open_with_tools):
    def execute(input, ctx):
        if input.q == "sold out":
            raise WebToolError("sold_out", "none left")
        return 1

    tool = define_tool(execute=execute, input_schema=Query, output_schema={"type": "string"})
    tab = await open_with_tools(tool)
    assert summarize_error(await capture_error(tool.invoke(tab=tab))) == ("invalid_input", False)
    assert summarize_error(await capture_error(tool.invoke(Query("sold out"), tab=tab))) == ("sold_out", True)
    assert await tool.invoke(Query("a"), tab=tab) == 1


@direct_only
async def test_invoke_with_confirmation_fills_once_and_waits(open_with_tools, start_call):
    filled = []

    async def fill(input):
        await trio.lowlevel.checkpoint()
        filled.append(input)

    tool = define_tool(input_schema=Query, fill=fill, require_confirmation=True)
    tab = await open_with_tools(tool, f"<input name=q>{PING_BUTTON}")
    async with tab.events() as events:
        call = await start_call(tool.invoke, {"q": "a"}, tab=tab)
        assert await collect_steps_until(events, "step.park") == ["step.start", "step.fill", "step.park"]
        await evaluate(tab, "document.body.append('a change')")
        await click_element(tab, "button")
        assert await collect_steps_until(events, "step.result") == ["step.result"]
    assert (await call.wait(), filled) == ("pong", [Query("a")])


@direct_only
async def test_call_without_control_runs_and_publishes_steps(open_with_tools):
    tab = await open_with_tools(define_tool(execute=lambda input, ctx: 1 / input["n"]))
    async with tab.events() as events:
        await tab.call_many("ping", [{"n": 1}, {"n": 0}])
        steps = await collect_steps_until(events, "step.error")
    assert steps == ["step.start", "step.result", "step.start", "step.error"]


@direct_only
async def test_function_target_receives_validated_input(open_with_tools):
    inputs = []
    tab = await open_with_tools(define_tool(input_schema=Query, target=inputs.append))
    await tab.call("ping", {"q": "a"})
    assert inputs == [Query("a", 5)]


@direct_only
async def test_python_fill_receives_input(open_buy_tool):
    filled = []
    tab = await open_buy_tool("", fill=filled.append)
    await tab.call("buy", {"a": [1]})
    assert filled == [{"a": [1]}]


@direct_only
async def test_python_fill_that_raises_fails_call_before_execute(open_with_tools):
    executions = []
    tab = await open_with_tools(
        define_tool(execute=lambda *_: executions.append(1), fill=lambda input: 1 / 0)
    )
    assert (summarize_error(await capture_error(tab.call("ping"))), executions) == (("failed", False), [])


@direct_only
async def test_cancelled_invoke_aborts_handler(open_with_tools, start_call):
    handler = BlockingHandler()
    tool = define_tool(execute=handler.execute)
    call = await start_call(tool.invoke, tab=await open_with_tools(tool))
    await handler.started.wait()
    call.scope.cancel()
    await handler.finished.wait()
    assert handler.ctx.signal.aborted and await call.wait() is None


@direct_only
@pytest.mark.parametrize("cause", ["scope", "timeout", "navigation", "close", "page"])
async def test_ended_call_cancels_its_python_task(open_with_tools, start_call, cause, has_call_signals):
    handler = BlockingHandler()
    tab = await open_with_tools([define_tool(execute=handler.execute)])
    if cause == "page" and await has_call_signals(tab):
        await evaluate(
            tab,
            'window.controller = new AbortController(); callTool("ping", {}, controller).catch(() => {}); 0',
        )
        await handler.started.wait()
        await evaluate(tab, "controller.abort()")
    else:
        call = await start_call(tab.call, "ping", timeout=0.5 if cause == "timeout" else 30)
        await handler.started.wait()
        if cause in ("navigation", "close"):
            await (tab.reload() if cause == "navigation" else tab.aclose())
            assert summarize_error(await call.wait()) == ("interrupted", True)
        elif cause != "timeout":
            call.scope.cancel()
    await handler.finished.wait()
    assert handler.ctx.signal.aborted


@direct_only
async def test_blocking_handlers_do_not_stall_other_calls_and_observe_abort(open_with_tools, start_call):
    entered = threading.Semaphore(0)

    def block_until_aborted(input, ctx):
        entered.release()
        return input.get("quick") or ctx.signal.wait()

    tab = await open_with_tools(
        [define_tool(), *(define_tool(f"t{n}", block_until_aborted) for n in range(45))]
    )
    calls = [await start_call(tab.call, f"t{n}") for n in range(45)]
    for _ in calls:
        await trio.to_thread.run_sync(entered.acquire)
    assert (await tab.call("ping")).value == "pong"
    for call in calls:
        call.scope.cancel()
    assert (await tab.call("t0", {"quick": 1})).value == 1


@pytest.mark.parametrize("ordering", ["tool", "tab"])
async def test_handler_can_call_other_tools_of_its_tab(start_runtime, site, ordering):
    async def call_next_tool(input, ctx):
        return [(await ctx.tab.call(input["path"][0], {"path": input["path"][1:]})).value]

    script = Script('async () => (await callTool("b", {path: ["own"]})).content[0].text')
    catalog = Catalog(
        [define_tool("a", call_next_tool), define_tool("b", call_next_tool), define_tool("script", script)]
    )
    async with start_runtime(ordering=ordering) as runtime:
        tab = await runtime.open_tab(site.page(AGENT_SCRIPT + 'register("own", () => 1)'), catalog=catalog)
        assert (await tab.call("a", {"path": ["b", "own"]}, timeout=5)).value == [[1]]
        assert (await tab.call("script", timeout=5)).value == "[1]"
        assert "wait for itself" in (await capture_error(tab.call("a", {"path": ["b", "a"]}))).message


@direct_only
async def test_python_handler_that_navigates_its_tab_returns_result(open_with_tools, site):
    async def navigate_and_call(input, ctx):
        await ctx.tab.navigate(site.page('register("there", () => "arrived")'))
        return (await ctx.tab.call("there")).value

    tab = await open_with_tools(define_tool(execute=navigate_and_call))
    assert (await tab.call("ping")).value == "arrived"
