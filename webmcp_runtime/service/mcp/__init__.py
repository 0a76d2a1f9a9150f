"""The MCP interface. The MCP SDK is slow to import, so the first request to ``/mcp`` imports it."""

import trio
from starlette.types import ASGIApp, Receive, Scope, Send


class LazyMcpEndpoint:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._endpoint: ASGIApp | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._endpoint is None:
            # Import in a thread, so that other clients' calls continue.
            endpoint = await trio.to_thread.run_sync(self._create_endpoint)
            self._endpoint = self._endpoint or endpoint
        await self._endpoint(scope, receive, send)

    def _create_endpoint(self) -> ASGIApp:
        from webmcp_runtime.service.mcp.http import McpEndpoint

        return McpEndpoint(self._nursery)
