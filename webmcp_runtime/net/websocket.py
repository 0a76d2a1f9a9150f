"""A WebSocket client transport, for remote browsers, the service and cluster nodes."""

import re
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError, URLError
from urllib.parse import SplitResult, urlsplit

import msgspec
import trio
import trio_websocket

from webmcp_runtime.errors import BrowserError
from webmcp_runtime.net.transport import MAX_MESSAGE_BYTES
from webmcp_runtime.util.tasks import open_shielded_nursery

_CONNECT_TIMEOUT_SECONDS = 10
_RECEIVE_BUFFER_BYTES = 2**18


class ServerDescription(NamedTuple):
    """A server's name and advice for connection errors, and the subprotocols to request from it."""

    name: str
    advice: str
    subprotocols: tuple[str, ...] | None = None


BROWSER_SERVER = ServerDescription(
    "a browser", "Check the address, and that the browser runs with --remote-debugging-port"
)


class _BrowserVersion(msgspec.Struct, rename="camel"):
    web_socket_debugger_url: str


class WebSocketTransport:
    """Sends each message as one text frame."""

    def __init__(self, socket: trio_websocket.WebSocketConnection) -> None:
        self._socket = socket

    async def send(self, messages: list[bytes]) -> None:
        try:
            for message in messages:
                await self._socket.send_message(message.decode())
        except trio_websocket.ConnectionClosed:
            raise ConnectionError("the WebSocket closed") from None

    async def receive(self) -> list[bytes]:
        try:
            message = await self._socket.get_message()
        except trio_websocket.ConnectionClosed:
            raise ConnectionError("the WebSocket closed") from None
        return [message.encode() if isinstance(message, str) else message]


@asynccontextmanager
async def open_websocket(
    endpoint: str, headers: Mapping[str, str], server: ServerDescription = BROWSER_SERVER
) -> AsyncIterator[WebSocketTransport]:
    """Connect to ``ws://``, ``wss://`` or a debugging port's ``http://host:port``.

    Raises ``BrowserError``. Its message omits the URL's path and query, which can contain the API key of
    a hosted browser.
    """
    socket = None
    try:
        async with AsyncExitStack() as stack, open_shielded_nursery() as nursery:
            socket = await _connect(endpoint, headers, stack, nursery, server)
            try:
                yield WebSocketTransport(socket)
            finally:
                with trio.move_on_after(1, shield=True):
                    await socket.aclose()
    except trio_websocket.ConnectionRejected as error:
        # The library raises this in its reader task, so it can be caught only outside the nursery.
        if socket is not None:
            raise
        raise _build_connect_error(
            server, endpoint, f"the response status was HTTP {error.status_code}"
        ) from None


async def _connect(
    endpoint: str,
    headers: Mapping[str, str],
    stack: AsyncExitStack,
    nursery: trio.Nursery,
    server: ServerDescription,
) -> trio_websocket.WebSocketConnection:
    try:
        _validate_request(endpoint, headers)
        with trio.fail_after(_CONNECT_TIMEOUT_SECONDS):
            url = await _resolve_websocket_url(endpoint, headers)
            # If trio-websocket opens the stream, it leaks the stream when the handshake fails.
            stream = await _open_stream(url)
            stack.push_async_callback(trio.aclose_forcefully, stream)
            return await trio_websocket.wrap_client_stream(
                nursery,
                stream,
                url.netloc,
                (url.path or "/") + (f"?{url.query}" if url.query else ""),
                subprotocols=server.subprotocols,
                extra_headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                max_message_size=MAX_MESSAGE_BYTES,
                message_queue_size=64,
                receive_buffer_size=_RECEIVE_BUFFER_BYTES,
            )
    except URLError as error:
        raise _build_connect_error(server, endpoint, str(error.reason)) from None
    except (OSError, ValueError, HTTPException) as error:
        raise _build_connect_error(server, endpoint, str(error.__cause__ or error)) from None
    except trio.TooSlowError:
        raise _build_connect_error(
            server, endpoint, f"no response within {_CONNECT_TIMEOUT_SECONDS} s"
        ) from None


def _validate_request(endpoint: str, headers: Mapping[str, str]) -> None:
    """Reject invalid values before the HTTP libraries do, because their errors would quote secrets."""
    if not re.fullmatch(r"(?i:ws|http)s?://[!-~]+", endpoint):
        raise ValueError("the address must start with ws://, wss://, http:// or https://, and be URL-encoded")
    if "@" in urlsplit(endpoint).netloc:
        raise ValueError("credentials must be in an Authorization header, not in the address")
    for name, value in headers.items():
        if not re.fullmatch(r"([!-~]([ -~]*[!-~])?)?", value):
            raise ValueError(f"the header {name!r} must be printable ASCII, without surrounding spaces")


async def _open_stream(url: SplitResult) -> trio.SocketStream | trio.SSLStream[trio.SocketStream]:
    if not url.hostname:
        raise ValueError("the address has no host")
    if url.scheme == "wss":
        return await trio.open_ssl_over_tcp_stream(url.hostname, url.port or 443, https_compatible=True)
    return await trio.open_tcp_stream(url.hostname, url.port or 80)


async def _resolve_websocket_url(endpoint: str, headers: Mapping[str, str]) -> SplitResult:
    """Return ``endpoint`` if it is a WebSocket URL, or else the URL that its ``/json/version`` reports."""
    base = urlsplit(endpoint)
    if base.scheme in ("ws", "wss"):
        return base

    def fetch_version() -> _BrowserVersion:
        url = base._replace(path=base.path.rstrip("/") + "/json/version").geturl()
        # The WebSocket connection uses no proxy, so this request must not use one either.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(url)
        for name, value in headers.items():
            request.add_unredirected_header(name, value)  # A redirect can point to another host.
        try:
            with opener.open(request, timeout=_CONNECT_TIMEOUT_SECONDS) as response:
                return msgspec.json.decode(response.read(2**16), type=_BrowserVersion)
        except HTTPError as error:
            error.close()
            raise ValueError(f"the response status was HTTP {error.code}") from None

    version = await trio.to_thread.run_sync(fetch_version, abandon_on_cancel=True)
    # Behind a port mapping or a proxy, the browser does not know its external address.
    reported = urlsplit(version.web_socket_debugger_url)
    scheme = base.scheme.replace("http", "ws")
    return reported._replace(scheme=scheme, netloc=base.netloc, query=reported.query or base.query)


def _build_connect_error(server: ServerDescription, endpoint: str, reason: str) -> BrowserError:
    address = re.split("[/?#]", re.sub(r"^\s*\w+://", "", endpoint))[0].rpartition("@")[2]
    return BrowserError(f"Cannot connect to {server.name} at {address}: {reason}. {server.advice}.")
