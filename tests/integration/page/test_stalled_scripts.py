"""Pages with a script that never finishes loading, so that DOMContentLoaded never fires."""

import pytest

from tests.support.helpers import direct_only, list_tool_names
from webmcp_runtime import Catalog, NavigationError, Script, define_web_tool

# Longer than the limit on a test, so a navigation that waits for its timeout fails the test.
UNREACHED_TIMEOUT = 600
PING = '<script>register("ping", () => "pong")</script>'
FORM = """<form toolname=send tooldescription=d toolautosubmit
    onsubmit="event.preventDefault(); event.respondWith(Promise.resolve('sent'))"></form>"""
STALLED = '<script src="/stalled.js"></script>'


@pytest.fixture(autouse=True)
def stalled_script(site):
    site.page(path="/blocked", blocked_by="script")
    block_request = site.routes["/blocked"]
    site.routes["/stalled.js"] = lambda request: (
        block_request(request) and (200, {}, 'register("late", () => "late")')
    )


def build_catalog(**options):
    tool = define_web_tool(id="read", description="d", execute=Script("() => document.body.innerText"))
    return Catalog([tool], **options)


async def test_tools_on_stalled_page_are_callable_and_script_keeps_loading(runtime, site):
    tab = await runtime.open_tab(site.page(body=PING + FORM + STALLED), timeout=UNREACHED_TIMEOUT)
    assert list_tool_names(tab) == ["ping", "send"]
    results = [await tab.call(name) for name in ("ping", "send")]
    assert [(result.value, result.settled) for result in results] == [("pong", True), ("sent", True)]
    site.release("script")
    assert (await tab.call("late")).value == "late"


@direct_only
@pytest.mark.parametrize(
    "script", [STALLED, '<script defer src="/stalled.js"></script>'], ids=["blocking", "deferred"]
)
async def test_catalog_on_stalled_page_without_site_tools_is_callable(script, runtime, site):
    url = site.page(body=f"<p>Shop</p>{script}")
    tab = await runtime.open_tab(url, catalog=build_catalog(), timeout=UNREACHED_TIMEOUT)
    assert (await tab.call("read")).value == "Shop"


@direct_only
async def test_catalog_in_stalled_child_frame_is_callable(runtime, site):
    frame_url = site.page(body=f"<p>Frame</p>{STALLED}")
    url = site.page(body=f'<iframe src="{frame_url}"></iframe>')
    tab = await runtime.open_tab(url, catalog=build_catalog(frames="all"))
    frame_id = (await tab.cdp("Page.getFrameTree"))["frameTree"]["childFrames"][0]["frame"]["id"]
    await tab.wait_for_tool("read", frame=frame_id)
    assert (await tab.call("read", frame=frame_id)).value == "Frame"


@direct_only
async def test_navigation_with_short_timeout_returns_registered_tools(runtime, site):
    tab = await runtime.open_tab(site.page())
    await tab.navigate(site.page(body=PING + STALLED), timeout=2)
    assert list_tool_names(tab) == ["ping"]


@direct_only
async def test_empty_application_shell_is_not_ready_before_its_bundle(runtime, site):
    tab = await runtime.open_tab(site.page(), catalog=build_catalog())
    with pytest.raises(NavigationError, match=r"one of its scripts was still loading after (4|3\.\d) s"):
        await tab.navigate(site.page(body=f"<div id=root></div>{STALLED}"), timeout=4)


@direct_only
async def test_call_that_navigates_to_stalled_page_returns_unsettled_result(runtime, site):
    url = site.page(body=f'<script type="application/ld+json">{{"name": "order"}}</script>{PING}{STALLED}')
    tab = await runtime.open_tab(site.page(f'register("go", () => (location = "{url}", waitForever()))'))
    result = await tab.call("go", timeout=UNREACHED_TIMEOUT)
    assert (result.navigated_to, result.value, result.settled) == (url, [{"name": "order"}], False)
