"""Turns a JSON response into an event stream when a notification has to precede it.

The SDK streams either every response or none. Streaming all of them is slower, and the official Python client
rejects an event of more than 1 MiB by default, but not a JSON body of that size.
"""

from contextlib import suppress
from typing import Any

import trio
from mcp.server.streamable_http import check_accept_headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import open_background_nursery

RESPONSE_SCOPE_KEY = "mcp_response"
"""The key of the request's `StreamableResponse` in its ASGI scope."""

_STREAM_HEADERS = (
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
)


class StreamableResponse:
    """Forwards the SDK's JSON response unchanged, or as the last event if a notification was sent first."""

    def __init__(self, scope: Scope, send: Send, nursery: trio.Nursery) -> None:
        self._scope = scope
        self._send = send
        self._nursery = nursery
        self._notification_sent: trio.Event | None = None  # None unless the response is an event stream.
        self._has_response_started = False
        self._body = bytearray()

    def send_notification(self, method: str, params: dict[str, Any]) -> None:
        """Send a notification in the background. It is dropped if the previous one is still being sent."""
        previous = self._notification_sent
        _, accepts_stream = check_accept_headers(Request(self._scope))
        if accepts_stream and not self._has_response_started and (previous is None or previous.is_set()):
            self._notification_sent = trio.Event()
            data = encode_json({"jsonrpc": "2.0", "method": method, "params": params})
            self._nursery.start_soon(
                self._write_notification, data, previous is None, self._notification_sent
            )

    async def send_response_message(self, message: Message) -> None:
        self._has_response_started = True
        if self._notification_sent is None:
            await self._send(message)
        elif message["type"] == "http.response.body":
            self._body += message.get("body", b"")
            if not message.get("more_body"):
                await self._notification_sent.wait()
                await self._write_event(bytes(self._body), is_last=True)

    def close(self) -> None:
        """Drop later notifications. A 2025 client's call continues after its request has disconnected."""
        self._has_response_started = True

    async def _write_notification(self, data: bytes, is_first: bool, sent: trio.Event) -> None:
        with suppress(OSError):  # ASGI servers report a closed connection with this exception.
            if is_first:
                await self._send(
                    {"type": "http.response.start", "status": 200, "headers": [*_STREAM_HEADERS]}
                )
            await self._write_event(data, is_last=False)
        sent.set()

    async def _write_event(self, data: bytes, *, is_last: bool) -> None:
        body = b"event: message\ndata: %b\n\n" % data
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})


class StreamingMiddleware:
    """Gives each request a `StreamableResponse`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with open_background_nursery() as nursery:
            response = scope[RESPONSE_SCOPE_KEY] = StreamableResponse(scope, send, nursery)
            try:
                await self._app(scope, receive, response.send_response_message)
            finally:
                response.close()
