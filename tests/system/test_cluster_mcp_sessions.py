"""MCP sessions of the 2025 revision, whose requests a load balancer sends to any node."""

import signal

import pytest
import trio

from tests.support.mcp import INITIALIZE_PARAMS, PAGE_SCRIPT
from tests.support.redis import wait_until_connected

ACCEPT_HEADER = {"Accept": "application/json, text/event-stream"}


@pytest.fixture
async def node_pair(start_node):
    """The node that will have the MCP session, and another node."""
    nodes = [await start_node(), await start_node()]
    await wait_until_connected(nodes)
    return nodes


async def post_message(api, headers, method, params=None, **members):
    message = {"jsonrpc": "2.0", "method": method, "params": params or {}, **members}
    return await api.send_request("POST", "/mcp", message, headers)


async def initialize_session(api):
    """Return the headers of the requests of a new MCP session."""
    response = await post_message(api, ACCEPT_HEADER, "initialize", INITIALIZE_PARAMS, id=0)
    return ACCEPT_HEADER | {"Mcp-Session-Id": response.headers["mcp-session-id"]}


async def call_tool(api, headers, name, /, **arguments):
    return await post_message(api, headers, "tools/call", {"name": name, "arguments": arguments}, id=name)


async def test_mcp_session_through_other_node_calls_cancels_notifies_and_closes(node_pair, site, start_call):
    owner, other = (node.api for node in node_pair)
    await owner.open_session(site.page(PAGE_SCRIPT))
    headers = await initialize_session(owner)
    assert (await post_message(other, headers, "notifications/initialized")).status_code == 202
    response = await call_tool(other, headers, "add", a=1, b=2)
    assert '"structuredContent":{"sum":3}' in response.text
    assert response.headers["mcp-session-id"] == headers["Mcp-Session-Id"]

    hanging_call = await start_call(call_tool, owner, headers, "hang")
    await call_tool(other, headers, "wait_for_barrier", barrier="started")
    await post_message(other, headers, "notifications/cancelled", {"requestId": "hang"})
    assert "Request cancelled" in (await hanging_call.wait()).text

    stream_headers = headers | {"Authorization": f"Bearer {other.credential}"}
    async with other.client.stream("GET", "/mcp", headers=stream_headers) as stream:
        await call_tool(owner, headers, "register_tool", name="added")
        events = b""
        async for chunk in stream.aiter_raw():
            events += chunk
            if b"list_changed" in chunk:
                assert (await other.send_request("DELETE", "/mcp", headers=headers)).status_code == 200
        assert b"notifications/tools/list_changed" in events
    for api in (owner, other):
        assert (await post_message(api, headers, "ping", id=1)).status_code == 404


async def test_forwarded_event_stream_after_client_disconnects_can_be_reopened(node_pair):
    owner, other = (node.api for node in node_pair)
    headers = await initialize_session(owner) | {"Authorization": f"Bearer {other.credential}"}

    async def open_and_close_stream():
        async with other.client.stream("GET", "/mcp", headers=headers) as stream:
            return stream.status_code

    assert await open_and_close_stream() == 200
    while (status := await open_and_close_stream()) == 409:  # A session can have only one stream.
        await trio.sleep(0.05)
    assert status == 200


async def test_mcp_session_id_with_other_credential_or_unknown_node_is_not_found(node_pair, site):
    owner, other = (node.api for node in node_pair)
    headers = await initialize_session(owner)
    assert (await post_message(await other.create_tenant(site), headers, "ping", id=1)).status_code == 404
    node_id, _, local_id = headers["Mcp-Session-Id"].partition(".")
    for session_id in (f"node_0.{local_id}", f"{node_id}.{node_id}.{local_id}", f"{node_id}.", ".", local_id):
        response = await post_message(other, headers | {"Mcp-Session-Id": session_id}, "ping", id=1)
        assert response.status_code == 404, session_id


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "suspended"])
async def test_mcp_session_of_lost_node_interrupts_call_and_is_then_not_found(
    node_pair, site, start_call, signal_number
):
    owner, other = node_pair
    await owner.api.open_session(site.page(PAGE_SCRIPT))
    headers = await initialize_session(owner.api)
    hanging_call = await start_call(call_tool, other.api, headers, "hang")
    await call_tool(other.api, headers, "wait_for_barrier", barrier="started")
    owner.send_signal(signal_number)
    error = (await hanging_call.wait()).json()["error"]
    assert (error["code"], error["may_have_run"]) == ("interrupted", True)
    while len((await other.api.fetch_json("GET", "/v1/statistics"))["nodes"]) > 1:
        await trio.sleep(0.05)
    assert (await post_message(other.api, headers, "ping", id=1)).status_code == 404
