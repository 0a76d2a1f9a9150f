"""Browsers without WebMCP, and sites that load their own polyfill or use the legacy API."""

import pytest

from tests.support import ROOT
from tests.support.helpers import (
    capture_error,
    create_runtime_fixture_with_and_without_webmcp,
    evaluate,
    list_tool_names,
    wait_for_event,
)

POLYFILL = ROOT / "node_modules/@mcp-b/webmcp-polyfill/dist/index.iife.js"

runtime = create_runtime_fixture_with_and_without_webmcp()


async def test_tool_with_or_without_polyfill_is_listed_called_and_removed(open_page):
    tab = await open_page("""const controller = new AbortController();
        register("t", ({n}) => n + 1, {inputSchema: {required: ["n"]}}, controller); (async () => register("bad name", () => 1))().catch(() => log.push("rejected"))""")
    assert (list_tool_names(tab), (await tab.call("t", {"n": 1})).value) == (["t"], 2)
    assert (await capture_error(tab.call("t"))).code == "invalid_input"
    assert await evaluate(tab, "document.modelContext.getTools().then(tools => [tools[0].name, log])") == [
        "t",
        ["rejected"],
    ]
    async with tab.events() as events:
        await evaluate(tab, "controller.abort()")
        await wait_for_event(events, "tool.removed")


async def test_polyfill_on_insecure_page_is_not_installed(open_page, site):
    tab = await open_page(origin=f"http://shop.test:{site.port}")
    assert await evaluate(tab, "['modelContext' in document, 'modelContext' in navigator]") == [False, False]


async def test_legacy_navigator_api_registers_and_unregisters_tools(open_page):
    tab = await open_page("""const tool = name => ({name, description: "d", execute: () => name}), context = navigator.modelContext;
        context.provideContext({tools: [tool("old")]}); context.provideContext({tools: [tool("a"), tool("b")]});
        context.registerTool(tool("c")); context.unregisterTool("b")""")
    assert [(await tab.call(name)).value for name in list_tool_names(tab)] == ["a", "c"]


@pytest.mark.parametrize("owner", ["document", "navigator"])
async def test_site_with_its_own_polyfill_returns_exact_result(open_page, site, owner):
    site.routes["/polyfill.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, POLYFILL.read_bytes())
    script = f'{owner}.modelContext.registerTool({{name: "t", description: "d", execute: () => "1.10"}})'
    tab = await open_page(script, '<script src="/polyfill.js"></script>')
    assert ((await tab.call("t")).value, tab.errors()) == ("1.10", [])


async def test_legacy_api_tool_gets_request_user_interaction_and_signal(open_page):
    tab = await open_page("""class Purchase {
            #name = "buy"; description = "d";
            get name() { return this.#name }
            async execute(input, client) { return [await client.requestUserInteraction(() => confirm("Buy?")), client.signal.aborted] }
        }
        navigator.modelContext.registerTool(new Purchase())""")
    assert (await tab.call("buy")).value == [False, False]


async def test_provided_context_tool_gets_request_user_interaction_through_execute_tool(open_page):
    tab = await open_page("""navigator.modelContext.provideContext({tools: [
        {name: "ask", description: "d", execute: (_, agent) => agent.requestUserInteraction(async () => "response")}]})""")
    assert (
        await evaluate(
            tab, "document.modelContext.getTools().then(([tool]) => document.modelContext.executeTool(tool))"
        )
        == "response"
    )
