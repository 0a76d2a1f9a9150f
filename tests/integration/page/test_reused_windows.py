"""A frame's first page reuses the window of its blank document, if a script has accessed that window."""

import json

import pytest

from tests.support.helpers import (
    create_runtime_fixture_with_and_without_webmcp,
    evaluate,
    list_tool_names,
    wait_for_event,
)
from webmcp_runtime import Catalog, Script, define_web_tool

TOOLS = """register("exact", () => "1.10");
navigator.modelContext.registerTool({name: "legacy", description: "d", execute: () => "2.20"})"""

runtime = create_runtime_fixture_with_and_without_webmcp()


async def add_frame(tab, access_script="frame.contentWindow.isAccessed = true", **attributes):
    await evaluate(
        tab,
        f"""new Promise(onload => {{
            const frame = Object.assign(document.createElement("iframe"), {json.dumps(attributes)}, {{onload}});
            document.documentElement.append(frame);
            {access_script};
        }}).then(() => 0)""",
    )


async def call_tools(tab, *names):
    return [(await tab.call((await tab.wait_for_tool(name)).name)).value for name in names]


async def test_tool_in_popup_returns_exact_result(open_page, site):
    tab = await open_page()
    async with tab.session.events() as events:
        expression = f'void open("{site.page(TOOLS)}")'
        await tab.cdp("Runtime.evaluate", {"expression": expression, "userGesture": True})
        await wait_for_event(events, "tab.opened")
    assert await call_tools(tab.session.tabs[1], "exact", "legacy") == ["1.10", "2.20"]


async def test_tool_in_reused_frame_window_returns_exact_result(open_page, site):
    tab = await open_page()
    await add_frame(tab, src=site.page(TOOLS))
    assert await call_tools(tab, "legacy", "exact") == ["2.20", "1.10"]


@pytest.mark.parametrize("runtime", ["without"], indirect=True)
async def test_tool_name_of_blank_document_is_reusable_by_next_document(open_page, site):
    """Chromium's own WebMCP can crash on this, with or without the direct lane's script."""
    tab = await open_page()
    tool = '{name: "exact", description: "d", execute() {}}'
    await add_frame(
        tab, f"frame.contentWindow.navigator.modelContext.registerTool({tool})", src=site.page(TOOLS)
    )
    assert await call_tools(tab, "legacy", "exact") == ["2.20", "1.10"]


async def test_catalog_in_reused_frame_window_is_callable(runtime, site):
    where = define_web_tool(id="where", description="d", execute=Script("() => location.href"))
    tab = await runtime.open_tab(site.page(), catalog=Catalog([where], frames="all"))
    url = site.page(TOOLS)
    await add_frame(tab, src=url)
    frame = (await tab.wait_for_tool("exact")).frame
    await tab.wait_for_tool("where", frame=frame)
    assert (await tab.call("where", frame=frame)).value == url


@pytest.mark.parametrize("kind", ["cross-site", "sandboxed"])
async def test_cross_origin_frame_inherits_no_defined_tool(runtime, site, kind):
    secret = define_web_tool(id="secret", description="d", execute=lambda input, ctx: 1)
    tab = await runtime.open_tab(site.page(), catalog=Catalog([secret], frames="all"))
    if kind == "sandboxed":
        url = site.page(headers={"Content-Security-Policy": "sandbox allow-scripts"})
    else:
        url = site.page(origin=site.other_origin)
    await add_frame(tab, src=url, allow="tools *")
    await tab.wait_until_settled()
    assert list_tool_names(tab) == ["secret"]
