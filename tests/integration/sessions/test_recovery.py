"""Recovering a tab from a crashed renderer."""

import pytest
import trio

from tests.support.helpers import (
    capture_error,
    crash_renderer,
    direct_only,
    evaluate,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import Catalog, Pool, define_web_tool

STATE_TOOL = 'register("state", () => [document.cookie, localStorage.a, sessionStorage.b, location.pathname], {annotations: {readOnlyHint: true}});'
WRITE_STATE = 'document.cookie = "c=1"; localStorage.a = "é"; localStorage.removed = 1; delete localStorage.removed; sessionStorage.b = "s"'


async def test_renderer_crash_interrupts_calls_and_preserves_tab_id(runtime, site, start_call):
    catalog = Catalog([define_web_tool(id="ping", description="d", execute=lambda *_: "pong")])
    tab = await runtime.open_tab(
        site.page(STATE_TOOL + 'register("hang", hang)', path="/app"), catalog=catalog
    )
    await evaluate(tab, WRITE_STATE)
    calls = [await start_call(tab.call, "hang") for _ in range(4)]
    await evaluate(tab, 'waitForBarrier("started")')
    async with runtime.events() as events:
        await crash_renderer(tab)
        assert tab.state == "recovering"
        assert (await tab.call("state")).value == ["c=1", "é", "s", "/app"]
        assert (await wait_for_event(events, "tab.recovered")).tab == tab.id
    assert [summarize_error(call.outcome) for call in calls] == [
        ("interrupted", True),
        *[("interrupted", False)] * 3,
    ]
    assert (await capture_error(tab.call("ping"))).reason == "page_reset"
    assert ((await tab.call("ping")).value, tab.state, runtime.tabs) == ("pong", "ready", [tab])
    assert runtime.statistics().tabs_recovered == 1


@direct_only
@pytest.mark.parametrize(
    ("tool", "navigation", "is_safe"),
    [
        ("read", "location.href = url", True),
        ("read", "history.pushState(0, '', url)", True),
        ("write", "location.href = url", False),
        ("write", "setTimeout(() => location.href = url, 50)", False),
        ("write", "history.pushState(0, '', url)", False),
        ("read", "document.forms[0].submit()", False),
        ("read", "Object.assign(document.forms[0], {method: 'post'}).submit()", False),
    ],
)
async def test_recovery_never_reloads_url_reached_by_side_effect(open_page, site, tool, navigation, is_safe):
    url = site.page(path="/next")
    script = f'const url = "{url}"; for (const name of ["read", "write"]) register(name, () => {{ {navigation} }}, {{annotations: {{readOnlyHint: name == "read"}}}})'
    tab = await open_page(script, f'<form action="{url}"></form>', path="/start")
    async with tab.events() as events:
        await tab.call(tool)
        if "pushState" not in navigation:
            await wait_for_event(events, "tab.navigated")
        site.requests.clear()
        await crash_renderer(tab)
        await wait_for_event(events, "tab.recovered")
    assert [request for request in site.requests if "favicon" not in request[1]] == [
        ("GET", "/next" if is_safe else "/start")
    ]


async def test_tab_above_max_crashes_fails_until_navigated(start_runtime, site):
    url = site.page('register("ok", () => 1)')
    async with start_runtime(pool=Pool(warm=0, max_crashes=2)) as runtime:
        tab = await runtime.open_tab(url)
        for _ in range(3):
            await crash_renderer(tab)
        error = await capture_error(tab.call("ok"))
        assert (error.code, tab.state) == ("unavailable", "failed") and "3 times" in error.message
        await tab.navigate(url)
        assert ((await tab.call("ok")).value, tab.state) == (1, "ready")


@direct_only
async def test_recovery_retries_unavailable_site_while_calls_time_out(open_page, site):
    tab = await open_page('register("ok", () => 1)', path="/app")
    healthy_route, site.routes["/app"] = site.routes["/app"], lambda _: (503, {}, "down")
    await crash_renderer(tab)
    error = await capture_error(tab.call("ok", timeout=0.5))
    assert summarize_error(error) == ("timeout", False) and "recovering" in error.message
    site.routes["/app"] = healthy_route
    assert (await tab.call("ok")).value == 1

    site.routes["/app"] = lambda _: (503, {}, "down")
    await crash_renderer(tab)
    site.requests.clear()
    while site.requests.count(("GET", "/app")) < 2:
        await trio.sleep(0.01)
    await tab.navigate(site.page('register("ok", () => 2)'))
    assert (tab.state, (await tab.call("ok")).value) == ("ready", 2)


@direct_only
async def test_recovery_sends_no_headers_to_redirect_target(runtime, site):
    received_keys = []
    site.routes["/target"] = lambda request: (
        received_keys.append(request.headers["X-Key"]),
        (200, {}, "target"),
    )[1]
    tab = await runtime.open_tab(
        site.page(status=302, headers={"Location": f"{site.other_origin}/target"}), headers={"X-Key": "k"}
    )
    async with tab.events() as events:
        await crash_renderer(tab)
        await wait_for_event(events, "tab.recovered")
    assert received_keys == [None, None]


@direct_only
async def test_retries_after_crash_repeat_only_read_only_and_unstarted_calls(runtime, site, start_call):
    script = """for (const name of ["read", "write"])
        register(name, () => sessionStorage[name] ? "again" : (sessionStorage[name] = 1, releaseBarrier(name), waitForever()), {annotations: {readOnlyHint: name == "read"}})"""
    tab = await runtime.open_tab(site.page(script), movable=True)
    read, write, queued = [await start_call(tab.call, name, retries=2) for name in ("read", "write", "write")]
    await evaluate(tab, 'Promise.all([waitForBarrier("read"), waitForBarrier("write")])')
    await crash_renderer(tab)
    assert [(await call.wait()).value for call in (read, queued)] == ["again", "again"]
    assert summarize_error(write.outcome) == ("interrupted", True)


@direct_only
async def test_event_handler_exception_reloads_only_affected_tab(open_page, monkeypatch, caplog):
    tab, other = (
        await open_page('register("ok", () => 1)'),
        await open_page('register("ok", () => log.push(1))'),
    )
    await other.call("ok")
    monkeypatch.setattr(tab._page.target, "_record_error", lambda *_: 1 / 0)
    async with tab.events() as events:
        await evaluate(tab, 'void setTimeout(() => console.error("x"), 10)')
        await wait_for_event(events, "tab.recovered")
    assert [(await each_tab.call("ok")).value for each_tab in (tab, other)] == [
        1,
        2,
    ] and "ZeroDivisionError" in caplog.text


@direct_only
async def test_session_close_during_recovery_leaves_runtime_usable(runtime, open_page):
    tab = await open_page()
    await crash_renderer(tab)
    await tab.session.aclose()
    assert (await (await open_page('register("ok", () => 1)')).call("ok")).value == 1
