"""Adopting the open tabs of a remote browser."""

from tests.support.helpers import list_tool_names, wait_for_event
from tests.support.remote_browser import open_remote_browser, open_user_connection
from tests.support.tcp_proxy import TcpProxy
from webmcp_runtime import Pool

SHORT_TIMEOUT_POOL = Pool(warm=0, hung_after=2.4)


async def test_open_tabs_and_frames_are_adopted_and_reattached_after_disconnect(
    start_runtime, site, same_site, nursery, dispatch
):
    origins = {"same_site": same_site.origin, "cross_site": same_site.other_origin}
    frame_urls = [
        same_site.page(f"register({name!r}, () => {name!r})", origin=origin)
        for name, origin in origins.items()
    ]
    frames = "".join(f'<iframe allow=tools src="{address}"></iframe>' for address in frame_urls)
    url = site.page(
        'register("count", () => log.push(1)); localStorage.a = 1; onload = () => fetch("/loaded")', frames
    )
    site.page(path="/loaded", blocked_by="loaded")
    site.page(path="/hung", blocked_by="hung")
    hung_url = site.page(
        'fetch("/hung"); setTimeout(() => { for (;;) {} })', origin=f"http://hung.test:{site.port}"
    )
    async with open_remote_browser() as browser, open_user_connection(browser.endpoint) as user:
        for address in (url, hung_url):
            await user.browser_session.call("Target.createTarget", {"url": address})
        await site.wait_for_request("loaded")
        await site.wait_for_request("hung")
        proxy = await TcpProxy.start(nursery, browser.endpoint)
        async with start_runtime(
            connect=proxy.endpoint, adopt=True, pool=SHORT_TIMEOUT_POOL, dispatch=dispatch
        ) as runtime:
            [tab] = [tab for tab in runtime.tabs if tab.url == url]
            assert {other.url: other.state for other in runtime.tabs} == {
                url: "ready",
                hung_url: "unresponsive",
            }
            assert sorted(tool.name for tool in await tab.wait_until_settled(quiet=0.1)) == [
                "count",
                "cross_site",
                "same_site",
            ]
            assert [(await tab.call(name)).value for name in ("count", "same_site", "cross_site")] == [
                1,
                "same_site",
                "cross_site",
            ]
            assert (await tab.session.storage_state())["origins"][0]["localStorage"] == [
                {"name": "a", "value": "1"}
            ]
            async with tab.events() as events:
                proxy.disconnect()
                await wait_for_event(events, "tab.lost")
            assert (await tab.call("count")).value == 2
            assert len(runtime.tabs) == 2 and "count" in list_tool_names(tab)
        assert {url, hung_url} <= {
            info["url"] for info in (await user.browser_session.call("Target.getTargets"))["targetInfos"]
        }
