"""Bounds one credential's MCP sessions by eviction, because most clients exit without a DELETE request."""

from dataclasses import dataclass

from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send


@dataclass
class _SessionUsage:
    request_count: int = 0
    stream_count: int = 0


class SessionLimitMiddleware:
    """Deletes the least recently used MCP session when a new one exceeds ``max_sessions``.

    A session with a notification stream is evicted only after those without one. A session with a pending
    request is never evicted.
    """

    def __init__(self, app: ASGIApp, max_sessions: int) -> None:
        self._app = app
        self._max_sessions = max_sessions
        self._usage_by_id: dict[str, _SessionUsage] = {}  # Ordered from least to most recently used.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        session_id = Headers(scope=scope).get(MCP_SESSION_ID_HEADER)
        if session_id is None:
            await self._serve_without_session(scope, receive, send)
            return
        usage = self._usage_by_id.get(session_id, _SessionUsage())
        is_stream = scope["method"] == "GET"
        usage.stream_count += is_stream
        usage.request_count += not is_stream
        try:
            await self._app(scope, receive, send)
        finally:
            usage.stream_count -= is_stream
            usage.request_count -= not is_stream
            if self._usage_by_id.pop(session_id, None) and scope["method"] != "DELETE":
                self._usage_by_id[session_id] = usage

    async def _serve_without_session(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def record_new_session(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                session_id = Headers(raw=message["headers"]).get(MCP_SESSION_ID_HEADER)
                if session_id is not None:
                    await self._evict_sessions(scope)
                    self._usage_by_id[session_id] = _SessionUsage()
            await send(message)

        await self._app(scope, receive, record_new_session)

    async def _evict_sessions(self, scope: Scope) -> None:
        while len(self._usage_by_id) >= self._max_sessions:
            idle_ids = [id for id, usage in self._usage_by_id.items() if not usage.request_count]
            if not idle_ids:
                return
            session_id = min(idle_ids, key=lambda id: self._usage_by_id[id].stream_count > 0)
            del self._usage_by_id[session_id]
            # A DELETE request is the SDK's only public way to end a session.
            headers = [(MCP_SESSION_ID_HEADER.encode(), session_id.encode())]
            delete_scope = {**scope, "method": "DELETE", "headers": headers}
            await self._app(delete_scope, _receive_empty_body, _discard_message)


async def _receive_empty_body() -> Message:
    return {"type": "http.request", "body": b""}


async def _discard_message(_: Message) -> None:
    """Discard a message of the response to an eviction."""
