"""MCP on this process's standard input and output."""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import trio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import INVALID_REQUEST, ErrorData, JSONRPCError

from webmcp_runtime.service.core.context import RequestContext
from webmcp_runtime.service.mcp.actions import TabDefaults
from webmcp_runtime.service.mcp.message_size import ID_SEARCH_BYTES, find_request_id
from webmcp_runtime.service.mcp.server import open_mcp_server
from webmcp_runtime.service.transports.parsing import get_max_request_bytes


async def serve_stdio(context: RequestContext, defaults: TabDefaults) -> None:
    """Serve one client as the principal of ``context``, until standard input closes."""
    async with (
        open_mcp_server(context, defaults, is_stdio=True) as server,
        _open_streams(get_max_request_bytes(context.service.config.limits)) as (incoming, outgoing),
    ):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _TextWriter:
    def __init__(self, stream: trio.abc.SendStream) -> None:
        self._stream = stream

    async def write(self, text: str) -> None:
        try:
            await self._stream.send_all(text.encode())
        except trio.BrokenResourceError:
            raise BrokenPipeError from None

    async def flush(self) -> None:
        """Do nothing, because `write` is unbuffered."""


@asynccontextmanager
async def _open_streams(max_message_bytes: int) -> AsyncIterator[tuple[Any, Any]]:
    """Open non-blocking streams. The SDK's use a thread three times per call, and ignore cancellation."""
    if sys.platform == "win32":  # Its standard streams do not support readiness notification.
        async with stdio_server() as streams:
            yield streams
        return

    async def read_lines(source: trio.abc.ReceiveStream) -> Any:
        buffer, line_bytes, tail = bytearray(), 0, b""
        async for chunk in source:
            *line_endings, remainder = chunk.split(b"\n")
            for line_ending in line_endings:
                if line_bytes + len(line_ending) <= max_message_bytes:
                    yield (buffer + line_ending).decode(errors="replace")
                else:
                    message = f"The message exceeds {max_message_bytes:,} bytes. Split the request."
                    error = ErrorData(code=INVALID_REQUEST, message=message)
                    id = find_request_id(bytes(buffer[:ID_SEARCH_BYTES]), tail + line_ending)
                    await outgoing.send(SessionMessage(JSONRPCError(jsonrpc="2.0", id=id, error=error)))
                buffer, line_bytes, tail = bytearray(), 0, b""
            line_bytes += len(remainder)
            tail = (tail + remainder[-ID_SEARCH_BYTES:])[-ID_SEARCH_BYTES:]
            if line_bytes <= max_message_bytes:
                buffer += remainder

    async with (
        trio.lowlevel.FdStream(os.dup(0)) as source,
        trio.lowlevel.FdStream(os.dup(1)) as sink,
        aclosing(read_lines(source)) as lines,
    ):
        os.dup2(2, 1)  # Redirect stdout to stderr, so that a print call cannot corrupt the message stream.
        writer: Any = _TextWriter(sink)
        async with stdio_server(lines, writer) as (incoming, outgoing):
            yield incoming, outgoing
