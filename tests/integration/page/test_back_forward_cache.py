"""A connected browser restores pages from its back-forward cache."""

import json

import pytest

from tests.support.helpers import evaluate, wait_for_event
from tests.support.remote_browser import open_remote_browser, open_user_connection
from tests.support.tcp_proxy import TcpProxy
from webmcp_runtime import Catalog, define_web_tool, open_runtime

RECORD_RESTORE = "onpageshow = event => window.isRestored = event.persisted;"


@pytest.fixture
async def runtime():
    async with (
        open_remote_browser(
            "chromium", without=["--disable-back-forward-cache", "--disable-features"]
        ) as browser,
        open_runtime(connect=browser.endpoint) as runtime,
    ):
        yield runtime


def build_tool(name):
    return f'register("{name}", () => "1.10", {{title: "Exact", annotations: {{idempotentHint: true}}}});'


def describe_tools(tab):
    return sorted((tool.name, tool.lane, tool.signature) for tool in tab.tools())


async def leave_and_restore(tab, site):
    await tab.navigate(site.page())
    await tab.back()
    assert await evaluate(tab, "isRestored") is True


async def test_restored_frames_keep_direct_lane_and_exact_results(runtime, site, same_site):
    origins = {"same_site": same_site.origin, "cross_site": same_site.other_origin}
    urls = [same_site.page(build_tool(name), origin=origin) for name, origin in origins.items()]
    frames = "".join(f"<iframe allow=tools src={json.dumps(url)}></iframe>" for url in urls)
    tab = await runtime.open_tab(site.page(RECORD_RESTORE + build_tool("main"), frames))
    await tab.wait_for_tool("cross_site")
    expected = describe_tools(tab)
    for _ in range(2):
        await leave_and_restore(tab, site)
        for name in ("main", *origins):
            await tab.wait_for_tool(name)
            assert (name, (await tab.call(name)).value) == (name, "1.10")
        assert describe_tools(tab) == expected
        assert (
            await evaluate(tab, "Object.getOwnPropertyNames(window).filter(key => key.endsWith('_push'))")
            == []
        )


async def test_tools_registered_after_restore_have_exact_results(runtime, site):
    tab = await runtime.open_tab(site.page(RECORD_RESTORE))
    await leave_and_restore(tab, site)
    await evaluate(tab, build_tool("later"))
    assert (await tab.call("later")).value == "1.10"
    await tab.navigate(site.page(build_tool("next_page")))
    assert (await tab.call("next_page")).value == "1.10"


async def test_defined_tool_is_callable_by_runtime_and_page_after_restore(runtime, site):
    catalog = Catalog([define_web_tool(id="defined", description="d", execute=lambda input, ctx: "1.10")])
    tab = await runtime.open_tab(site.page(RECORD_RESTORE), catalog=catalog)
    await leave_and_restore(tab, site)
    for _ in range(2):
        assert (await tab.wait_for_tool("defined")).kind == "defined"
        assert (await tab.call("defined")).value == "1.10"
        script = "document.modelContext.getTools().then(([tool]) => document.modelContext.executeTool(tool))"
        assert json.loads(await evaluate(tab, script))["content"][0]["text"] == "1.10"
        await tab.navigate(site.page())


async def test_adopted_tab_keeps_exact_results_after_reconnection(start_runtime, site, nursery, start_call):
    async with open_remote_browser() as browser, open_user_connection(browser.endpoint) as user:
        proxy = await TcpProxy.start(nursery, browser.endpoint)
        await user.browser_session.call("Target.createTarget", {"url": "about:blank"})
        async with start_runtime(connect=proxy.endpoint, adopt=True) as runtime:
            [tab] = runtime.tabs
            await tab.navigate(
                site.page(
                    build_tool("a")
                    + 'register("b", () => sleep(20).then(() => "2.20")); register("hang", hang)'
                )
            )
            await start_call(tab.call, "hang")
            await evaluate(tab, "waitForBarrier('started')")
            async with tab.events() as events:
                proxy.disconnect()
                await wait_for_event(events, "tab.recovered")
            await tab.wait_until_settled(quiet=0)
            calls = [await start_call(tab.call, name) for name in ("a", "b")]
            assert [(await call.wait()).value for call in calls] == ["1.10", "2.20"]
