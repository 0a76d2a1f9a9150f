"""Assertions that the official MCP clients can list, call and cancel the tools of `PAGE_SCRIPT`."""

import json

import trio

from tests.support import ROOT
from tests.support.mcp import GENERIC_TOOL_NAMES, REVISION_2026, call_for_text, list_tools_by_page_name

PAGE_TOOL_NAMES = ["add", "hang", "register_tool", "wait_for_barrier"]


async def check_python_client(connect, revision):
    send_channel, notifications = trio.open_memory_channel(10)

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            send_channel.send_nowait(message)

    async with connect(revision, message_handler=on_message) as client:
        assert client.protocol_version == revision
        assert client.server_capabilities.tools.list_changed
        tools = await list_tools_by_page_name(client)
        assert list(tools) == PAGE_TOOL_NAMES
        assert (await client.call_tool(tools["add"].name, {"a": 1, "b": 2})).structured_content == {"sum": 3}

        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call_tool, "hang")
            await call_for_text(client, "wait_for_barrier", {"barrier": "started"})
            nursery.cancel_scope.cancel()
        assert await call_for_text(client, "wait_for_barrier", {"barrier": "aborted"}) == "aborted"

        async with (
            client.listen(tools_list_changed=True) if revision == REVISION_2026 else notifications as changes
        ):
            await call_for_text(client, "register_tool", {"name": "z_added"})
            await anext(aiter(changes))
        assert list(await list_tools_by_page_name(client)) == [*PAGE_TOOL_NAMES, "z_added"]


async def check_typescript_client(revision, **server):
    argument = json.dumps({"revision": revision, **server})
    completed = await trio.run_process(
        ["node", ROOT / "tests/support/mcp_client.mjs", argument], capture_stdout=True
    )
    assert json.loads(completed.stdout) == {
        "revision": revision,
        "names": GENERIC_TOOL_NAMES + PAGE_TOOL_NAMES,
        "sum": {"sum": 3},
        "isInputRejected": True,
        "cancelledCall": "rejected",
        "aborted": "aborted",
    }
