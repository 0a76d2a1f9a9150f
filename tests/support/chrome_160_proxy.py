"""A CDP proxy that gives an earlier Chromium the WebMCP behavior of Chrome 160.

Each registration has a `toolId`, and a stale one fails. In the runtime's isolated worlds, `getTools` returns
`source` instead of `window`, and null for missing members.
"""

import itertools
import json
from contextlib import asynccontextmanager, suppress

import trio_websocket

from tests.support.fake_browser import STALE_ID_MESSAGE
from webmcp_runtime.util.tasks import open_background_nursery

PATCH_GET_TOOLS = """if (globalThis.ModelContext && !globalThis.originalTools) {
  const { prototype } = ModelContext, { getTools, executeTool } = prototype;
  globalThis.originalTools = new WeakMap();
  prototype.getTools = async function (...args) {
    return (await getTools.apply(this, args)).map((original) => {
      const tool = { source: original.window ?? original.source };
      for (const key of ["name", "title", "description", "origin", "inputSchema", "outputSchema", "annotations"]) tool[key] = original[key] ?? null;
      originalTools.set(tool, original);
      return tool;
    });
  };
  prototype.executeTool = function (tool, ...args) { return executeTool.call(this, originalTools.get(tool), ...args); };
}"""


class Chrome160Proxy:
    """`before_invoke` is an expression that the page evaluates once, after the next invokeTool has been sent."""

    def __init__(self, browser_endpoint):
        self.before_invoke = None
        self.stale_id_count = 0
        self._browser_endpoint = browser_endpoint
        self._ids = itertools.count(2**30)
        self._tools_by_id = {}
        self._deferred_commands = {}

    async def serve(self, request):
        self._client = await request.accept()
        with suppress(trio_websocket.ConnectionClosed):
            async with (
                trio_websocket.open_websocket_url(self._browser_endpoint) as self._browser,
                open_background_nursery() as nursery,
            ):
                nursery.start_soon(self._relay_messages, self._browser, self._on_browser_message)
                await self._relay_messages(self._client, self._on_command)

    async def _relay_messages(self, source, handler):
        with suppress(trio_websocket.ConnectionClosed):
            while True:
                await handler(json.loads(await source.get_message()))

    async def _on_command(self, command):
        params = command.get("params", {})
        if "getTools" in (source := params.get("functionDeclaration", "")):
            params["functionDeclaration"] = (
                f"(...args) => {{ {PATCH_GET_TOOLS}; return ({source})(...args) }}"
            )
        elif command["method"] == "WebMCP.invokeTool" and "toolId" in params:
            # The renderer resolves the id, so it is looked up after a round trip to the renderer.
            barrier = {"expression": self.before_invoke or "0", "awaitPromise": True}
            self.before_invoke = None
            barrier_id = next(self._ids)
            self._deferred_commands[barrier_id] = command
            command = command | {"id": barrier_id, "method": "Runtime.evaluate", "params": barrier}
        await self._browser.send_message(json.dumps(command))

    async def _on_browser_message(self, message):
        if command := self._deferred_commands.pop(message.get("id"), None):
            await self._invoke_by_id(command)
            return
        if message.get("method") == "WebMCP.toolsAdded":
            for tool in message["params"]["tools"]:
                tool["toolId"] = f"tool-{next(self._ids)}"
                self._tools_by_id[tool["toolId"]] = (tool["frameId"], tool["name"])
        elif message.get("method") == "WebMCP.toolsRemoved":
            for tool in message["params"]["tools"]:
                ids = [id for id, key in self._tools_by_id.items() if key == (tool["frameId"], tool["name"])]
                tool["toolId"] = ids[-1]
                del self._tools_by_id[ids[-1]]
        await self._client.send_message(json.dumps(message))

    async def _invoke_by_id(self, command):
        params = command["params"]
        if key := self._tools_by_id.get(params.pop("toolId")):
            params["toolName"] = key[1]
            await self._browser.send_message(json.dumps(command))
            return
        self.stale_id_count += 1
        invocation = {"invocationId": f"{next(self._ids):032X}"}
        response = invocation | {"status": "Error", "errorText": STALE_ID_MESSAGE}
        for message in (
            {"id": command["id"], "result": invocation},
            {"method": "WebMCP.toolResponded", "params": response},
        ):
            await self._client.send_message(json.dumps(message | {"sessionId": command["sessionId"]}))


@asynccontextmanager
async def open_chrome_160_proxy(browser_endpoint):
    """Yield a proxy for one client. Its `endpoint` is for ``connect=``."""
    proxy = Chrome160Proxy(browser_endpoint)
    async with open_background_nursery() as nursery:
        server = await nursery.start(trio_websocket.serve_websocket, proxy.serve, "127.0.0.1", 0, None)
        proxy.endpoint = f"ws://127.0.0.1:{server.port}"
        yield proxy
