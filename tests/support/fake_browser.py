"""A scripted browser on a loopback WebSocket, for protocol versions and message orders that Chromium lacks."""

import itertools
import json
from contextlib import asynccontextmanager, suppress

import trio
import trio_websocket

from webmcp_runtime.util.tasks import open_background_nursery

FRAME = "frame"
SESSION = "session"
STALE_ID_MESSAGE = "The tool is no longer registered."


class FakeBrowser:
    """One blank page. It replies to all commands except ``invokeTool``, which it passes to the test."""

    def __init__(self):
        self.commands = []
        self._invocation_sender, self.invocations = trio.open_memory_channel(100)
        self._ids = itertools.count()

    async def serve(self, request):
        self._socket = await request.accept()
        with suppress(trio_websocket.ConnectionClosed):
            while True:
                command = json.loads(await self._socket.get_message())
                self.commands.append(command)
                if command["method"] == "WebMCP.invokeTool":
                    await self._invocation_sender.send(command)
                else:
                    await self.send_reply(command, await self._handle_command(command["method"]))

    async def _handle_command(self, method):
        if method == "Target.createTarget":
            info = {"targetId": FRAME, "type": "page", "browserContextId": "context"}
            await self.send_event(
                "Target.attachedToTarget", {"sessionId": SESSION, "targetInfo": info}, session=""
            )
        return {
            "Browser.getVersion": {"product": "Fake/1"},
            "Target.createBrowserContext": {"browserContextId": "context"},
            "Target.createTarget": {"targetId": FRAME},
            "Page.getFrameTree": {"frameTree": {"frame": {"id": FRAME, "url": "about:blank"}}},
        }.get(method, {})

    async def send_reply(self, command, result):
        await self._socket.send_message(json.dumps({"id": command["id"], "result": result}))

    async def send_event(self, method, params, session=SESSION):
        await self._socket.send_message(
            json.dumps({"method": method, "params": params, "sessionId": session})
        )

    async def register_tool(self, name, **fields):
        """Send ``toolsAdded`` for a tool, and return its new id."""
        tool = {"toolId": f"tool{next(self._ids)}", "name": name, "frameId": FRAME, "description": name}
        await self.send_event(
            "WebMCP.toolsAdded", {"tools": [tool | {"inputSchema": {"type": "object"}} | fields]}
        )
        return tool["toolId"]

    async def unregister_tool(self, id, **fields):
        await self.send_event("WebMCP.toolsRemoved", {"tools": [{"toolId": id, "frameId": FRAME, **fields}]})

    async def accept_invocation(self, command):
        await self.send_reply(command, {"invocationId": str(command["id"])})

    async def send_response(self, command, output, status="Completed"):
        response = {"invocationId": str(command["id"]), "status": status, "output": output}
        await self.send_event("WebMCP.toolResponded", response)

    async def reject_stale_id(self, command):
        """Respond as Chrome 160 does when the renderer no longer has the command's toolId."""
        response = {"invocationId": str(command["id"]), "status": "Error", "errorText": STALE_ID_MESSAGE}
        await self.send_event("WebMCP.toolResponded", response)


@asynccontextmanager
async def open_fake_browser():
    """Yield a `FakeBrowser`, whose `endpoint` is for ``connect=``."""
    browser = FakeBrowser()
    async with open_background_nursery() as nursery:
        server = await nursery.start(trio_websocket.serve_websocket, browser.serve, "127.0.0.1", 0, None)
        browser.endpoint = f"ws://127.0.0.1:{server.port}"
        yield browser
