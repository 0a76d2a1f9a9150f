"""The events that a page's tools and calls publish."""

from tests.support.helpers import (
    both_interfaces,
    collect_events_until,
    evaluate,
    wait_for_event,
)
from webmcp_runtime import Limits

interface = both_interfaces()


async def test_registration_changes_publish_added_changed_and_removed_events(open_page):
    tab = await open_page(
        'let controller; const replaceTool = d => (controller?.abort(), register("t", () => 1, {description: d}, controller = new AbortController()))'
    )
    async with tab.events() as events:
        await evaluate(tab, 'replaceTool("a")')
        added = await wait_for_event(events, "tool.added")
        await evaluate(tab, 'replaceTool("a"); replaceTool("b")')
        [changed] = await collect_events_until(events, "tool.changed")
        await evaluate(tab, "controller.abort()")
        [removed] = await collect_events_until(events, "tool.removed")
    assert (added.tab, added.tool) == (tab.id, "t")
    assert added.data["digest"] != changed.data["digest"] == removed.data["digest"]


async def test_event_stream_with_slow_consumer_reports_missed_count(start_runtime, site):
    async with start_runtime(limits=Limits(buffered_events=4)) as runtime:
        tab = await runtime.open_tab(site.page('register("t", () => 1)'))
        async with runtime.events() as events:
            for _ in range(10):
                await tab.call("t")
            received = [await anext(events) for _ in range(5)]
    assert (received[0].type, received[0].data) == ("missed", {"count": 16})
    assert [event.type for event in received[1:]] == ["call.started", "call.ended"] * 2
