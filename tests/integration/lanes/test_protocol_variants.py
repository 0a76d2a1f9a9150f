"""The protocol version in which tools have ids, and message orders that a test cannot force in Chromium."""

import pytest

from tests.support.fake_browser import FRAME, open_fake_browser
from tests.support.helpers import list_tool_names, summarize_error
from webmcp_runtime import open_runtime


@pytest.fixture
async def browser():
    async with open_fake_browser() as browser:
        yield browser


async def wait_for_pending_events(tab):
    """Send a command, whose reply follows all events that the browser has sent."""
    await tab.cdp("Runtime.getIsolateId")


@pytest.fixture
async def tab(browser, dispatch):
    async with open_runtime(connect=browser.endpoint, dispatch=dispatch) as runtime:
        tab = await runtime.open_tab()
        await wait_for_pending_events(tab)
        yield tab


async def test_tool_with_id_is_invoked_without_its_name(browser, tab, start_call):
    id = await browser.register_tool("t", outputSchema={"type": "number"})
    assert (await tab.wait_for_tool("t")).output_schema == {"type": "number"}
    await start_call(tab.call, "t", {"a": 1})
    command = await browser.invocations.receive()
    assert command["params"] == {"frameId": FRAME, "toolId": id, "input": {"a": 1}}


async def test_removal_event_with_only_an_id_removes_the_tool(browser, tab):
    id = await browser.register_tool("removed")
    await browser.register_tool("kept")
    await browser.unregister_tool(id)
    await wait_for_pending_events(tab)
    assert list_tool_names(tab) == ["kept"]


@pytest.mark.parametrize("description", ["t", "changed"])
async def test_queued_call_after_reregistration_uses_new_id_only_for_same_signature(
    description, browser, tab, start_call
):
    old_id = await browser.register_tool("t")
    await wait_for_pending_events(tab)
    first, second = await start_call(tab.call, "t"), await start_call(tab.call, "t")
    command = await browser.invocations.receive()
    await browser.accept_invocation(command)
    await browser.unregister_tool(old_id)
    new_id = await browser.register_tool("t", description=description)
    await browser.send_response(command, 1)
    assert (await first.wait()).value == 1
    if description == "changed":
        assert summarize_error(await second.wait()) == ("interrupted", False)
    else:
        assert (await browser.invocations.receive())["params"]["toolId"] == new_id


@pytest.mark.parametrize("status", ["Completed", "Success"])
@pytest.mark.parametrize("order", ["reply 1", "1 reply", "reply 1 2", "1 reply 2", "1 2 reply"])
async def test_call_with_duplicate_responses_in_any_order_returns_the_first(
    order, status, browser, tab, start_call
):
    await browser.register_tool("t")
    await wait_for_pending_events(tab)
    for call, base in [(await start_call(tab.call, "t"), 10), (await start_call(tab.call, "t"), 20)]:
        command = await browser.invocations.receive()
        for step in order.split():
            if step == "reply":
                await browser.accept_invocation(command)
            else:
                await browser.send_response(command, base + int(step), status)
        assert (await call.wait()).value == base + 1


@pytest.mark.parametrize(
    "order", ["accept remove reject add", "accept remove add reject", "remove add reject accept"]
)
async def test_call_with_stale_tool_id_is_sent_again_with_new_id(order, browser, tab, start_call):
    old_id = await browser.register_tool("t")
    await wait_for_pending_events(tab)
    call = await start_call(tab.call, "t", {"a": 1})
    command = await browser.invocations.receive()
    for step in order.split():
        match step:
            case "accept":
                await browser.accept_invocation(command)
            case "remove":
                await browser.unregister_tool(old_id)
            case "reject":
                await browser.reject_stale_id(command)
            case "add":
                new_id = await browser.register_tool("t")
    retry = await browser.invocations.receive()
    assert retry["params"] == {"frameId": FRAME, "toolId": new_id, "input": {"a": 1}}
    await browser.accept_invocation(retry)
    await browser.send_response(retry, "done")
    assert (await call.wait()).value == "done"


@pytest.mark.parametrize(("is_removed", "expected_code"), [(True, "interrupted"), (False, "unavailable")])
async def test_call_with_stale_tool_id_and_no_replacement_has_not_run(
    is_removed, expected_code, browser, tab, start_call
):
    tool_id = await browser.register_tool("t")
    await wait_for_pending_events(tab)
    call = await start_call(tab.call, "t")
    command = await browser.invocations.receive()
    await browser.accept_invocation(command)
    if is_removed:
        await browser.unregister_tool(tool_id)
    await browser.reject_stale_id(command)
    assert summarize_error(await call.wait()) == (expected_code, False)
