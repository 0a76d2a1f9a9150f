"""Tools in child frames and popups."""

import pytest

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
    summarize_error,
    wait_for_event,
)

interface = both_interfaces()


def build_iframe(url):
    return f'<iframe allow="tools" src="{url}"></iframe>'


@pytest.mark.parametrize("kind", ["same-origin", "cross-site", "nested"])
async def test_tool_in_child_frame_is_callable_after_frame_navigates(open_page, site, kind):
    script = (
        'register("whoami", () => location.search); register("go", ({to}) => void (location.search = to))'
    )
    origin = site.other_origin if kind == "cross-site" else site.origin
    url = site.page(script, origin=origin) + "?one"
    tab = await open_page(
        body=build_iframe(
            site.page(body=build_iframe(url), origin=site.other_origin) if kind == "nested" else url
        )
    )
    assert (await tab.wait_for_tool("whoami")).origin == origin
    assert (await tab.call("whoami")).value == "?one"
    await tab.call("go", {"to": "?two"})
    assert (await tab.call("whoami")).value == "?two"
    await tab.navigate(site.page())
    assert tab.tools() == []


@direct_only
async def test_registrations_in_many_same_origin_frames_all_complete(open_page, site):
    """Chromium disconnects a few percent of such frames, if they register a tool during their commit."""
    url = site.page(
        "const n = location.hash.slice(1); (async () => { await register(`a${n}`, () => 1); register(`b${n}`, () => 1) })()"
    )
    tab = await open_page(body="".join(build_iframe(f"{url}#{index}") for index in range(40)))
    for index in range(40):
        await tab.wait_for_tool(f"b{index}")


async def test_tool_in_srcdoc_frame_has_parent_origin(open_page, site):
    tab = await open_page(
        body="""<iframe srcdoc="<script>document.modelContext.registerTool(
        {name: 't', description: 'd', execute: () => 'inner'})</script>"></iframe>"""
    )
    assert (await tab.wait_for_tool("t")).origin == site.origin
    assert (await tab.call("t")).value == "inner"


async def test_tool_in_frame_that_changes_process_stays_callable(open_page, site):
    path = site.page('register("where", () => location.origin)').removeprefix(site.origin)
    tab = await open_page(body=build_iframe(site.origin + path))
    for origin in (site.other_origin, site.origin, site.other_origin):
        await evaluate(
            tab,
            f'new Promise(onload => Object.assign(document.querySelector("iframe"), {{onload, src: "{origin}{path}"}}))',
        )
        await tab.wait_for_tool("where", frame=origin)
        assert (await tab.call("where")).value == origin
        assert list_tool_names(tab) == ["where"]


async def test_same_name_in_two_frames_is_resolved_and_interrupted_per_frame(open_page, site, start_call):
    script = (
        'register("t", ({wait}) => wait ? (top.postMessage(0, "*"), waitForBarrier("go")) : location.origin)'
    )
    child = site.page(script, origin=site.other_origin)
    tab = await open_page(
        script + '; let seen = 0; onmessage = () => ++seen == 2 && releaseBarrier("both")',
        build_iframe(child),
    )
    inner = await tab.wait_for_tool("t", frame=site.other_origin)
    ambiguous = await capture_error(tab.call("t"))
    assert (
        ambiguous.code == "unavailable" and inner.frame in ambiguous.message and "main" in ambiguous.message
    )
    assert (await tab.call("t", frame="main")).value == site.origin
    assert (await tab.call("t", frame=inner.frame)).value == site.other_origin

    calls = [await start_call(tab.call, "t", {"wait": True}, frame=frame) for frame in ("main", inner.frame)]
    await evaluate(tab, 'waitForBarrier("both").then(() => document.querySelector("iframe").remove())')
    assert summarize_error(await calls[1].wait()) == ("interrupted", True)
    await evaluate(tab, 'releaseBarrier("go")')
    assert (await calls[0].wait()).value is None


async def test_popup_becomes_a_tab_of_the_same_session(runtime, site):
    popup_url = site.page(
        'register("inside", () => document.cookie); register("close", () => void setTimeout(close))'
    )
    session = await runtime.open_session()
    tab = await session.open_tab(site.page('document.cookie = "a=1"'))
    async with session.events() as events:
        await tab.cdp("Runtime.evaluate", {"expression": f'void open("{popup_url}")', "userGesture": True})
        assert (await wait_for_event(events, "tab.opened")).data == {"opener": tab.id}
        popup = session.tabs[1]
        await popup.wait_for_tool("inside")
        assert (popup.opener, (await popup.call("inside")).value, list_tool_names(tab)) == (tab, "a=1", [])
        await popup.call("close")
        assert (await wait_for_event(events, "tab.closed")).tab == popup.id
    assert session.tabs == [tab]
    assert await evaluate(await runtime.open_tab(site.page()), "document.cookie") == ""
