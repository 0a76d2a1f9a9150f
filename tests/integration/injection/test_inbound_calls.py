"""Calls from a page to its defined tools."""

import json

import pytest
import trio

from tests.support.defined_tools import AGENT_SCRIPT, BlockingHandler, define_tool
from tests.support.helpers import capture_error, direct_only, evaluate, summarize_error
from webmcp_runtime import (
    Catalog,
    Limits,
    WebToolError,
)


async def test_page_receives_results_and_errors_as_mcp_results(open_with_tools, caplog):
    def execute(input, ctx):
        if input.get("raise") == "own":
            raise WebToolError("sold_out", "none left")
        if input.get("raise") == "unexpected":
            raise RuntimeError("secret-path")
        return input.get("value")

    tab = await open_with_tools(
        [define_tool(execute=execute, input_schema={"properties": {"raise": {"type": "string"}}})]
    )

    def create_text_result(text):
        return {"content": [{"type": "text", "text": text}]}

    def create_error_result(code, message):
        error = {"error": {"code": code, "retryable": False}}
        return create_text_result(f"Error [{code}]: {message}") | {
            "isError": True,
            "structuredContent": error,
        }

    for input, expected in [
        ({}, {"content": []}),
        ({"value": "1.10"}, create_text_result("1.10")),
        ({"value": {"a": [1]}}, create_text_result('{"a":[1]}')),
        ({"value": {"content": [{"type": "x"}], "b": 1}}, {"content": [{"type": "x"}], "b": 1}),
        ({"raise": "own"}, create_error_result("sold_out", "none left")),
        (
            {"raise": "unexpected"},
            create_error_result("failed", "ping failed: the cause is in the runtime's log"),
        ),
        (
            {"raise": 1},
            create_error_result(
                "invalid_input", 'Invalid input for ping: raise: the value is not of type "string"'
            ),
        ),
    ]:
        assert await evaluate(tab, f'callTool("ping", {json.dumps(input)})') == expected
    assert "secret-path" in caplog.text
    assert (
        "RuntimeError: secret-path"
        in (await capture_error(tab.call("ping", {"raise": "unexpected"}))).message
    )
    assert summarize_error(await capture_error(tab.call("ping", {"raise": "own"}))) == ("sold_out", True)


@direct_only
async def test_page_calls_and_runtime_calls_share_one_queue(open_with_tools, start_call, runtime):
    order, release = [], trio.Event()

    async def execute(input, ctx):
        order.append(input["n"])
        await release.wait()
        order.append(input["n"])
        return input["n"]

    tab = await open_with_tools([define_tool(execute=execute)])
    await start_call(tab.call, "ping", {"n": 1})
    await evaluate(tab, 'window.pageResult = callTool("ping", {n: 2}); 0')
    while runtime.statistics().calls_pending < 2:
        await evaluate(tab, "0")
    last_call = await start_call(tab.call, "ping", {"n": 3})
    release.set()
    assert ((await last_call.wait()).value, order) == (3, [1, 1, 2, 2, 3, 3])
    assert (await evaluate(tab, "pageResult"))["content"][0]["text"] == "2"


@direct_only
@pytest.mark.parametrize("repeatable", [False, True])
async def test_timeout_is_retryable_for_page_only_if_tool_is_repeatable(open_with_tools, repeatable):
    tab = await open_with_tools(
        Catalog([define_tool(execute=BlockingHandler().execute, repeatable=repeatable)], timeout=0.3)
    )
    error = (await evaluate(tab, "callTool('ping')"))["structuredContent"]["error"]
    assert error == {"code": "timeout", "retryable": repeatable}


async def test_page_call_with_input_above_limit_is_rejected(start_runtime, site):
    async with start_runtime(limits=Limits(input_bytes=100)) as runtime:
        tab = await runtime.open_tab(site.page(AGENT_SCRIPT), catalog=Catalog([define_tool()]))
        result = await evaluate(tab, 'callTool("ping", {text: "x".repeat(100)})')
    assert result["structuredContent"]["error"] == {"code": "too_large", "retryable": False}
