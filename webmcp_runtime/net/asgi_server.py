"""Serves an ASGI application on a socket, and confines each connection's errors to that connection."""

import socket
from contextlib import suppress
from functools import partial
from typing import NoReturn, override

import h11
import hypercorn
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.events import Event
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp, Receive, Scope, Send

from webmcp_runtime.util.log import get_logger

_CLOSED_CONFIG = hypercorn.Config.from_mapping(keep_alive_timeout=0)


class _Connection(TCPServer):
    @override
    async def protocol_send(self, event: Event) -> None:
        with suppress(trio.BusyResourceError):  # Another task is closing the connection.
            await super().protocol_send(event)

    @override
    async def _read_data(self) -> None:
        await super()._read_data()
        # The client has closed the connection. The keep-alive timer would still hold its descriptor.
        self.config = _CLOSED_CONFIG
        await self.idle_task.stop()


async def _run_app(
    app: ASGIApp, stream: trio.SocketStream, scope: Scope, receive: Receive, send: Send
) -> None:
    if scope["type"] != "websocket":
        await app(scope, receive, send)
        return
    # Without this close, the ping timer would hold the descriptor until its next expiry.
    async with stream:
        try:
            await app(scope, receive, send)
        except* h11.LocalProtocolError:  # hypercorn accepts handshakes to which it cannot respond.
            get_logger().warning("http.connection_failed", error="invalid WebSocket handshake")


async def serve_asgi(app: ASGIApp, config: hypercorn.Config, listener: socket.socket) -> NoReturn:
    """Accept connections on a duplicate of ``listener`` until cancelled. No lifespan events are sent.

    ``hypercorn.trio.serve`` is not used, because it lets an exception from parsing one malformed request
    cancel every connection and propagate to its caller.
    """
    context = WorkerContext(max_requests=None)

    async def serve_connection(stream: trio.SocketStream) -> None:
        wrapped_app = ASGIWrapper(partial(_run_app, app, stream))
        try:
            await _Connection(wrapped_app, config, context, {}, stream)  # type: ignore[arg-type]
        except* Exception as errors:
            # An exception's message can quote a request header, which can contain a credential.
            get_logger().warning("http.connection_failed", error=type(errors.exceptions[0]).__name__)

    with trio.socket.from_stdlib_socket(listener.dup()) as trio_socket:
        await trio.serve_listeners(serve_connection, [trio.SocketListener(trio_socket)])
