"""The browser's registration API, as a site uses it while the runtime is attached."""

import json

import pytest

from tests.support.defined_tools import (
    define_tool,
)
from tests.support.helpers import evaluate, list_tool_names, wait_for_event


@pytest.fixture
def dispatch():
    return "auto"


async def test_site_tool_has_signature_of_equal_defined_tool(open_page):
    tab = await open_page('register("ping", () => 1, {title: "T", annotations: {consequentialHint: true}})')
    assert (
        tab.tools()[0].signature == define_tool(description="ping", title="T", consequential=True).signature
    )


async def test_browser_rejects_invalid_and_duplicate_names(open_page):
    tab = await open_page('register("first", () => 1)')
    names = json.dumps(["first", "a b", "x" * 129, "x" * 128])
    script = f"Promise.all({names}.map(async name => {{ try {{ await register(name, () => 2); return true }} catch {{ return false }} }}))"
    assert await evaluate(tab, script) == [False, False, False, True]
    assert (await tab.call("first")).value == 1


async def test_unregistration_does_not_abort_running_call(open_page, start_call):
    tab = await open_page(
        'const controller = new AbortController(); register("t", async (_, {signal}) => (releaseBarrier("started"), await waitForBarrier("go"), signal.aborted), {}, controller)'
    )
    call = await start_call(tab.call, "t")
    await evaluate(tab, 'waitForBarrier("started")')
    async with tab.events() as events:
        await evaluate(tab, "controller.abort()")
        await wait_for_event(events, "tool.removed")
    await evaluate(tab, 'releaseBarrier("go")')
    assert (await call.wait()).value is False


async def test_cross_origin_site_tool_is_listed_only_if_exposed_and_requested(open_page, site):
    script = (
        f'register("shared", () => 1, {{}}, {{exposedTo: ["{site.origin}"]}}); register("private", () => 1)'
    )
    tab = await open_page(
        body=f'<iframe allow=tools src="{site.page(script, origin=site.other_origin)}"></iframe>'
    )
    await tab.wait_for_tool("private")
    assert (
        list_tool_names(tab, from_origins=[]),
        list_tool_names(tab, from_origins=[site.other_origin]),
    ) == ([], ["shared"])
