"""Routes each request of an MCP session to the node that has the session, so a load balancer need not.

Only the 2025 revision has MCP sessions. The ``Mcp-Session-Id`` that a client sees is the node's id, a dot,
and the id that the node's MCP endpoint assigned.
"""

import ssl
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress

import httpx2
import trio
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webmcp_runtime.cluster.membership import Membership
from webmcp_runtime.cluster.store import ClusterStore
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.transports.middleware import build_error_response
from webmcp_runtime.util.tasks import open_background_nursery, wait_until

type _Headers = Iterable[tuple[bytes, bytes]]

_SESSION_ID_HEADER = b"mcp-session-id"
# Each name is a prefix. Both nodes' middleware handles Host, Origin and CORS, so those are not forwarded.
_REQUEST_HEADERS = (b"mcp-", b"authorization", b"accept", b"content-", b"last-event-id")
_RESPONSE_HEADERS = (b"mcp-", b"content-", b"cache-control", b"retry-after", b"www-authenticate", b"allow")
_CONNECT_TIMEOUT_SECONDS = 5.0


class McpSessionRouter:
    """An ASGI endpoint that passes a request to ``endpoint``, or forwards it to another node over HTTP.

    Args:
        active_tasks: The tasks that a drain waits for. A task is in it while it forwards a ``POST``.
    """

    def __init__(
        self,
        endpoint: ASGIApp,
        membership: Membership,
        store: ClusterStore,
        active_tasks: set[trio.lowlevel.Task],
    ) -> None:
        self._endpoint = endpoint
        self._membership = membership
        self._store = store
        self._active_tasks = active_tasks
        # Unlike a client, a transport has no cookies, redirects or proxy variables.
        self._transport = httpx2.AsyncHTTPTransport(
            verify=ssl.create_default_context(), limits=httpx2.Limits(max_keepalive_connections=32)
        )

    async def close_on_cancel(self) -> None:
        """Wait until cancelled, and then close the connections to the other nodes."""
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await self._transport.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        node_id, _, local_id = scope["header_map"].get(_SESSION_ID_HEADER, "").rpartition(".")
        if node_id:
            headers = [header for header in scope["headers"] if header[0] != _SESSION_ID_HEADER]
            scope["headers"] = [*headers, (_SESSION_ID_HEADER, local_id.encode("latin-1"))]
            scope["header_map"][_SESSION_ID_HEADER] = local_id
        if node_id not in ("", self._store.node_id) and (url := await self._find_node_url(node_id)):
            # If the node is gone, so is the session. The endpoint's 404 tells the client to start a new one.
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                await self._forward_request(node_id, url, Request(scope, receive), send)
                return

        async def send_with_node_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                prefix = f"{self._store.node_id}.".encode()
                message["headers"] = [
                    (name, prefix + value if name == _SESSION_ID_HEADER else value)
                    for name, value in message.get("headers", ())
                ]
            await send(message)

        await self._endpoint(scope, receive, send_with_node_id)

    async def _find_node_url(self, node_id: str) -> str | None:
        # A node that has just joined is unknown until this node's next heartbeat.
        membership = self._membership
        with trio.move_on_after(2 * membership.heartbeat_interval_seconds):
            await wait_until(lambda: node_id in membership.nodes)
            return membership.nodes[node_id].url
        return None

    async def _forward_request(self, node_id: str, url: str, request: Request, send: Send) -> None:
        """Relay a request and its response, until the client disconnects or the node loses its lease.

        Raises:
            httpx2.ConnectError, httpx2.ConnectTimeout: No part of the request has been read or sent.
        """
        has_response_started = False
        is_post = request.method == "POST"

        async def cancel_on_eviction() -> None:
            interval_seconds = self._membership.heartbeat_interval_seconds
            await wait_until(lambda: node_id not in self._membership.nodes, interval_seconds)
            relay_scope.cancel()

        async def cancel_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            relay_scope.cancel()

        async def read_body() -> AsyncGenerator[bytes]:
            async with aclosing(request.stream()) as chunks:
                async for chunk in chunks:
                    yield chunk
            nursery.start_soon(cancel_on_disconnect)

        if is_post:
            self._active_tasks.add(trio.lowlevel.current_task())
        try:
            async with open_background_nursery() as nursery, aclosing(read_body()) as body:
                with trio.CancelScope() as relay_scope:
                    nursery.start_soon(cancel_on_eviction)
                    forwarded = httpx2.Request(
                        request.method,
                        f"{url}/mcp",
                        headers=_select_headers(request.scope["headers"], _REQUEST_HEADERS),
                        content=body,
                        extensions={"timeout": {"connect": _CONNECT_TIMEOUT_SECONDS}},
                    )
                    async with aclosing(await self._transport.handle_async_request(forwarded)) as response:
                        headers = _select_headers(response.headers.raw, _RESPONSE_HEADERS)
                        has_response_started = True
                        await send(
                            {
                                "type": "http.response.start",
                                "status": response.status_code,
                                "headers": headers,
                            }
                        )
                        async with aclosing(response.aiter_raw()) as chunks:
                            async for chunk in chunks:
                                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        except httpx2.ConnectError, httpx2.ConnectTimeout:
            raise
        except httpx2.TransportError, ClientDisconnect:
            pass
        finally:
            self._active_tasks.discard(trio.lowlevel.current_task())
        if has_response_started:
            await send({"type": "http.response.body"})
        else:
            message = "The node that has this MCP session stopped responding. Start a new MCP session."
            error = WebToolError("interrupted", message, may_have_run=is_post)
            await build_error_response(error)(request.scope, request.receive, send)


def _select_headers(headers: _Headers, name_prefixes: tuple[bytes, ...]) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in headers if name.lower().startswith(name_prefixes)]
