"""Connecting to a remote browser, and failures to connect or launch."""

import json

import pytest
import trio

from tests.support.executables import write_executable
from tests.support.helpers import evaluate, list_tool_names, summarize_error
from tests.support.remote_browser import get_http_address, open_remote_browser, open_user_connection
from webmcp_runtime import BrowserError, WebToolError, open_runtime

TOKEN = "s3cret"


@pytest.fixture
async def remote():
    async with open_remote_browser() as browser:
        yield browser


@pytest.mark.parametrize("address", [str, get_http_address], ids=["ws", "http"])
async def test_websocket_carries_large_input_and_result(remote, site, address, dispatch):
    async with open_runtime(connect=address(remote.endpoint), dispatch=dispatch) as runtime:
        tab = await runtime.open_tab(site.page("register('echo', ({text}) => text)"))
        text = "é🎉x" * 400_000
        assert (await tab.call("echo", {"text": text})).value == text


async def test_connect_headers_are_sent_in_version_request_and_handshake(remote, site):
    # Chromium rejects /json/version with an unknown Host, and a handshake with an unknown Origin.
    for headers, status in ({"Host": "a.test"}, "500"), ({"Origin": "http://a.test"}, "403"):
        with pytest.raises(BrowserError, match=f"HTTP.* {status}"):
            async with open_runtime(connect=get_http_address(remote.endpoint), connect_headers=headers):
                pass
    async with open_runtime(connect=remote.endpoint, connect_headers={"Authorization": TOKEN}) as runtime:
        assert list_tool_names(await runtime.open_tab(site.page("register('a', () => 1)"))) == ["a"]


async def test_disconnect_closes_runtime_tabs_and_keeps_user_tabs(remote, site):
    async with open_user_connection(remote.endpoint) as user:

        async def open_user_tab(barrier):
            site.release(barrier)
            url = site.page(f"fetch('{site.page(blocked_by=barrier)}')")
            target = await user.browser_session.call("Target.createTarget", {"url": url})
            await site.wait_for_request(barrier)
            return target["targetId"]

        async def list_pages():
            targets = (await user.browser_session.call("Target.getTargets"))["targetInfos"]
            return {target["targetId"]: target["attached"] for target in targets if target["type"] == "page"}

        before = await open_user_tab("before")
        async with open_runtime(connect=remote.endpoint) as runtime:
            await runtime.open_tab(site.page())
            during = await open_user_tab("during")
            assert runtime.statistics().tabs == 1 and len(await list_pages()) == 3
        after = await open_user_tab("after")
        with trio.fail_after(20):
            while await list_pages() != dict.fromkeys([before, during, after], False):
                pass


async def test_remote_browser_exit_interrupts_calls(remote, site, start_call):
    async with open_runtime(connect=remote.endpoint) as runtime:
        tab = await runtime.open_tab(site.page("register('hang', hang)"))
        running, queued = await start_call(tab.call, "hang"), await start_call(tab.call, "hang")
        await evaluate(tab, "waitForBarrier('started')")
        await remote.aclose()
        assert summarize_error(await running.wait()) == ("interrupted", True)
        assert summarize_error(await queued.wait()) == ("interrupted", False)


async def test_back_forward_cache_restore_in_remote_browser_restores_tools(site, same_site, dispatch):
    def build_iframe(name, origin):
        url = same_site.page(f"register('{name}', () => '{name}')", origin=origin)
        return f"<iframe allow=tools src={json.dumps(url)}></iframe>"

    script = "register('{0}', () => '{0}'); onpageshow = event => window.restored = event.persisted"
    first = site.page(
        script.format("one"),
        build_iframe("same_site", same_site.origin) + build_iframe("cross_site", same_site.other_origin),
    )
    async with (
        open_remote_browser(
            "chromium", without=["--disable-back-forward-cache", "--disable-features"]
        ) as browser,
        open_runtime(connect=browser.endpoint, dispatch=dispatch) as runtime,
    ):
        tab = await runtime.open_tab(first)
        await tab.wait_for_tool("cross_site")
        await tab.navigate(site.page(script.format("two")))
        for traverse_history, expected in [
            (tab.back, ["cross_site", "one", "same_site"]),
            (tab.forward, ["two"]),
        ] * 2:
            await traverse_history(timeout=5)
            assert await evaluate(tab, "restored") is True
            for name in expected:
                assert (await tab.call(name, timeout=5)).value == name
            assert sorted(list_tool_names(tab)) == expected


@pytest.mark.parametrize("error", [WebToolError("failed", "x"), OSError(), ExceptionGroup("x", [KeyError()])])
async def test_open_runtime_exception_in_block_propagates_unchanged(error, remote, start_runtime):
    for manager in (start_runtime(), open_runtime(connect=remote.endpoint)):
        with pytest.raises(type(error)) as caught:
            async with manager:
                raise error
        assert repr(caught.value) == repr(error)


@pytest.mark.parametrize(
    ("script", "reason"),
    [(None, "neither an executable"), ("echo no such flag >&2; exit 3", "(?s)status 3.*no such flag")],
)
async def test_invalid_browser_binary_error_includes_cause(script, reason, tmp_path, start_runtime):
    binary = tmp_path / "browser"
    if script:
        write_executable(binary, script)
    with pytest.raises(BrowserError, match=reason):
        async with start_runtime(browser=binary):
            pass
