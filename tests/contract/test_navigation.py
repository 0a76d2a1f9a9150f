"""Tools and calls through every kind of navigation."""

import pytest

from tests.site import BROWSER_ARGS
from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import NavigationError

interface = both_interfaces()

RECEIPT = '<script type="application/ld+json">{"order":"Zürich 1.10"}</script><script type="application/ld+json">{</script>'


async def test_tool_list_follows_the_current_document(open_page, site):
    tab = await open_page('register("first", () => 1)')
    await tab.navigate(site.page('register("second", () => 2)', origin=site.other_origin))
    assert list_tool_names(tab) == ["second"]
    await tab.back()
    assert list_tool_names(tab) == ["first"]
    await evaluate(tab, 'register("extra", () => 1, {inputSchema: {}})')
    await tab.reload()
    assert list_tool_names(tab) == ["first"]
    await tab.forward()
    assert (list_tool_names(tab), (await tab.call("second")).value) == (["second"], 2)
    with pytest.raises(NavigationError, match="history has no such entry"):
        await tab.forward()


async def test_hash_and_push_state_changes_keep_tools_and_queues(open_page, start_call):
    tab = await open_page('register("t", () => waitForBarrier("go").then(() => location.pathname))')
    calls = [await start_call(tab.call, "t") for _ in range(3)]
    await evaluate(tab, 'location.hash = "a"; history.pushState(0, "", "/moved"); releaseBarrier("go")')
    assert [(await call.wait()).value for call in calls] == ["/moved"] * 3
    await tab.navigate(tab.url + "#b")
    assert tab.url.endswith("/moved#b")
    await tab.back()
    assert tab.url.endswith("/moved") and list_tool_names(tab) == ["t"]


@pytest.mark.parametrize("initiator", ["caller", "page"])
async def test_unrelated_navigation_interrupts_running_and_queued_calls(open_page, start_call, initiator):
    tab = await open_page(
        'register("t", () => (sessionStorage.calls = +(sessionStorage.calls ?? 0) + 1, hang()))'
    )
    running, queued = await start_call(tab.call, "t"), await start_call(tab.call, "t")
    await evaluate(tab, 'waitForBarrier("started")')
    await (tab.reload() if initiator == "caller" else evaluate(tab, "setTimeout(() => location.reload())"))
    assert summarize_error(await running.wait()) == ("interrupted", True)
    assert summarize_error(await queued.wait()) == ("interrupted", False)
    await tab.wait_for_tool("t")
    assert await evaluate(tab, "sessionStorage.calls") == "1"


@pytest.mark.parametrize(
    "statement",
    [
        "location.href = url",
        "await sleep(1); location.href = url",
        "await (async () => { await fetch(url); location.assign(url) })()",
        "setTimeout(() => setTimeout(() => location.replace(url)))",
        "document.querySelector('a').click()",
        "document.forms[0].submit()",
    ],
)
async def test_navigating_call_returns_the_new_pages_json_ld(open_page, site, start_call, statement):
    url = site.page(body=RECEIPT)
    tab = await open_page(
        f'const url = "{url}"; register("buy", async () => {{ {statement}; await waitForever() }}); register("unrelated", hang)',
        f'<a href="{url}">link</a><form action="{url}"></form>',
    )
    unrelated = await start_call(tab.call, "unrelated")
    await evaluate(tab, 'waitForBarrier("started")')
    result = await tab.call("buy")
    assert (result.navigated, result.value) == (True, [{"order": "Zürich 1.10"}])
    assert url in result.text and "no result" in result.text
    assert summarize_error(await unrelated.wait()) == ("interrupted", True)


async def test_call_that_leaves_the_origin_or_loads_an_error_page_is_interrupted(open_page, site):
    for url in (site.page(body=RECEIPT, origin=site.other_origin), "http://nowhere.invalid/"):
        tab = await open_page(f'register("go", () => (location.href = "{url}", waitForever()))')
        error = await capture_error(tab.call("go"))
        assert summarize_error(error) == ("interrupted", True) and url in error.message


async def test_call_that_returns_before_its_navigation_keeps_its_result(open_page, site):
    url = site.page('register("here", () => "second")', RECEIPT)
    tab = await open_page(
        f'register("go", () => (location.href = "{url}", "going")); register("here", () => "first")'
    )
    assert (await tab.call("go")).value == "going"
    assert (await tab.call("here")).value == "second"


async def test_navigation_by_an_earlier_calls_timer_is_not_attributed_to_a_later_call(
    open_page, site, start_call
):
    url = site.page(body=RECEIPT)
    tab = await open_page(f"""let running = false;
        const leave = () => running ? location.href = "{url}" : setTimeout(leave, 5);
        register("t", ({{first}}) => first ? void setTimeout(leave) : (running = true, waitForever()))""")
    await tab.call("t", {"first": True})
    assert summarize_error(await capture_error(tab.call("t"))) == ("interrupted", True)


async def test_navigation_without_a_document_leaves_the_tools_callable(open_page, site):
    tab = await open_page(
        f'register("go", () => void (location.href = "{site.page(status=204)}")); register("ok", () => 1)'
    )
    await tab.call("go")
    assert (await tab.call("ok")).value == 1


async def test_call_during_a_navigation_runs_in_the_new_page(open_page, site, start_call):
    tab = await open_page('register("t", () => "old")')
    await start_call(tab.navigate, site.page('register("t", () => "new")', blocked_by="slow"))
    await site.wait_for_request("slow")
    await tab.cdp("Target.getTargetInfo")
    pending = await start_call(tab.call, "t")
    site.release("slow")
    assert (await pending.wait()).value == "new"


@direct_only
async def test_rows_after_a_navigating_row_do_not_run(open_page, site):
    url = site.page('register("add", () => 0)', RECEIPT)
    tab = await open_page(
        f'register("add", ({{n}}) => n == 2 ? (location.href = "{url}", waitForever()) : n)'
    )
    outcomes = await tab.call_many("add", [{"n": n} for n in range(5)])
    assert [outcome.navigated for outcome in outcomes[:3]] == [False, False, True]
    assert [summarize_error(outcome) for outcome in outcomes[3:]] == [
        ("interrupted", False),
        ("cancelled", False),
    ]


async def test_beforeunload_does_not_block_navigate(open_page, site):
    tab = await open_page("onbeforeunload = event => event.preventDefault()")
    await tab.cdp("Runtime.evaluate", {"expression": "0", "userGesture": True})
    async with tab.events() as events:
        await tab.navigate(site.page('register("next", () => 1)'))
        assert (await wait_for_event(events, "dialog")).data["kind"] == "beforeunload"
    assert list_tool_names(tab) == ["next"]


@direct_only
async def test_failed_load_names_the_url_and_leaves_no_session(runtime, site):
    for url, cause in [
        ("http://nowhere.invalid/", "ERR_NAME_NOT_RESOLVED"),
        ("not a url", "invalid URL"),
        (site.page(blocked_by="never"), r"no document had committed after (2|1\.\d) s"),
    ]:
        with pytest.raises(NavigationError, match=f"{url}.*{cause}"):
            await runtime.open_tab(url, timeout=2 if "committed" in cause else 30)
    assert runtime.sessions == []


async def test_page_that_cannot_have_tools_reports_the_cause(runtime, site):
    for url, cause in [
        (site.page(origin=f"http://shop.test:{site.port}"), "secure context"),
        (site.page(headers={"Permissions-Policy": "tools=()"}), "denies"),
    ]:
        tab = await runtime.open_tab(url)
        with pytest.raises(Exception, match=cause):
            tab.tools()
        assert cause in (await capture_error(tab.call("t", timeout=0.1))).message
    assert (await runtime.open_tab(site.page())).tools() == []


async def test_browser_without_webmcp_reports_the_cause(start_runtime, site):
    args = [*BROWSER_ARGS, "--disable-blink-features=WebMCP"]
    async with start_runtime(dispatch="native", browser_args=args) as runtime:
        tab = await runtime.open_tab(site.page('register("t", () => 1)'))
        assert "WebMCP off" in (await capture_error(tab.wait_until_settled(quiet=0))).message
