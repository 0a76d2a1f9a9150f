"""Which of a page's tools are listed, and with which definition."""

import hashlib

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
)
from webmcp_runtime import Limits

interface = both_interfaces()


@direct_only
async def test_tool_on_direct_lane_is_listed_with_complete_definition(open_page, site):
    tab = await open_page("""register("t", () => 1, {
        title: "Title", inputSchema: {$schema: "x", properties: {b: {default: 1.0}, 2: {}}},
        outputSchema: {type: "number"}, annotations: {idempotentHint: true, destructiveHint: false},
      }, {exposedTo: ["https://partner.example/"]})""")
    [tool] = tab.tools()
    assert tool.signature == (
        '["t","Title","t",{"properties":{"2":{},"b":{"default":1}},"type":"object"},'
        '{"idempotentHint":true,"destructiveHint":false},false,null]'
    )
    assert tool.digest == hashlib.sha256(tool.signature.encode()).hexdigest()
    assert (tool.title, tool.origin, tool.output_schema) == ("Title", site.origin, {"type": "number"})
    assert tool.exposed_to == ("https://partner.example",)
    tool.input_schema.clear()
    assert tab.tools()[0].input_schema["type"] == "object"


async def test_register_tool_when_wrapped_keeps_browser_validation(open_page):
    tab = await open_page("""const outcome = async register => {
        try { await register(); return "ok" } catch (error) { return error.name } };""")
    outcomes = await evaluate(
        tab,
        """(async () => [
          await outcome(() => register("t", () => "first")),
          await outcome(() => register("t", () => "second")),
          await outcome(() => register("bad name", () => 1)),
          await outcome(() => register("u", () => 1, {description: ""})),
          await outcome(() => document.modelContext.registerTool(null)),
          await outcome(() => register("u", () => "valid")),
        ])()""",
    )
    assert outcomes == ["ok", *["InvalidStateError"] * 3, "TypeError", "ok"]
    await tab.wait_for_tool("u")
    assert list_tool_names(tab) == ["t", "u"]
    assert [(await tab.call(name)).value for name in "tu"] == ["first", "valid"]


async def test_late_tools_are_returned_by_wait_for_tool_and_wait_until_settled(open_page):
    tab = await open_page(
        'waitForBarrier("go").then(() => register("a", () => 1)).then(() => register("b", () => 1))'
    )
    assert "did not appear" in (await capture_error(tab.wait_for_tool("a", timeout=0.01))).message
    await evaluate(tab, 'releaseBarrier("go")')
    assert (await tab.wait_for_tool("a")).name == "a"
    assert [tool.name for tool in await tab.wait_until_settled(quiet=0.05)] == ["a", "b"]


async def test_tool_from_isolated_world_uses_native_lane(open_page):
    tab = await open_page()
    frame = (await tab.cdp("Page.getFrameTree"))["frameTree"]["frame"]["id"]
    world = (await tab.cdp("Page.createIsolatedWorld", {"frameId": frame}))["executionContextId"]
    register = 'document.modelContext.registerTool({name: "t", description: "d", execute: () => "isolated"})'
    await tab.cdp("Runtime.evaluate", {"expression": register, "contextId": world})
    assert (await tab.wait_for_tool("t")).lane == "native"
    assert (await tab.call("t")).value == "isolated"


async def test_tool_that_exceeds_a_limit_is_rejected_with_the_reason(start_runtime, site, dispatch):
    script = """register("huge", () => 1, {description: "x".repeat(2000), inputSchema: {}});
        for (let i = 0; i < 5; i++) register(`t${i}`, () => i, {inputSchema: {}})"""
    async with start_runtime(
        dispatch=dispatch, limits=Limits(tools_per_frame=3, definition_bytes=1000)
    ) as runtime:
        tab = await runtime.open_tab(site.page(script))
        assert list_tool_names(tab) == ["t0", "t1", "t2"]
        assert "1,000 bytes" in (await capture_error(tab.call("huge", timeout=0.05))).message
        assert "3 tools" in (await capture_error(tab.call("t4", timeout=0.05))).message


async def test_tool_under_strict_content_security_policy_is_callable(runtime, site):
    site.routes["/app.js"] = lambda _: (
        200,
        {"Content-Type": "text/javascript"},
        'document.modelContext.registerTool({name: "t", description: "d", execute: () => 1})',
    )
    policy = "default-src 'none'; script-src 'self'; require-trusted-types-for 'script'"
    url = site.page(body='<script src="/app.js"></script>', headers={"Content-Security-Policy": policy})
    assert (await (await runtime.open_tab(url)).call("t")).value == 1
