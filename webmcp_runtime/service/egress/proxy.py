"""The egress proxy: a SOCKS5 server on loopback that applies an `EgressPolicy` to one session's traffic.

The browser sends unresolved hostnames. The proxy resolves each hostname once and connects to an address that
it has checked, which prevents DNS rebinding between the check and the connection.
"""

import base64
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from urllib.parse import unquote_to_bytes, urlsplit

import h11
import trio
from trio.abc import Stream

from webmcp_runtime.service.egress import socks
from webmcp_runtime.service.egress.http_forwarding import NotHttpError, forward_requests
from webmcp_runtime.service.egress.policy import EgressPolicy, format_authority
from webmcp_runtime.util.log import get_logger

EGRESS_BROWSER_ARGS = (
    # WebRTC's UDP bypasses proxies. The headless shell reads the first flag, and full Chromium the second.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    # WebRTC also announces and resolves .local names by multicast.
    "--disable-features=WebRtcHideLocalIpsWithMdns",
    # HTTP/3 and WebTransport also use UDP.
    "--disable-quic",
)

MAX_CONNECTIONS = 512
HANDSHAKE_TIMEOUT_SECONDS = 10.0
_CONNECT_TIMEOUT_SECONDS = 30.0
# DNS lookups run in trio's shared thread pool, which one session's slow lookups must not exhaust.
_MAX_CONCURRENT_LOOKUPS = 8
_MAX_CONNECT_ATTEMPTS = 4
_MAX_HEADER_BYTES = 16 * 1024
_DEFAULT_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080}
_CONNECT_DENIED_STATUSES = (403, 405)
_HTTPS_PORT = 443
_NETWORK_ERRORS = (OSError, trio.BrokenResourceError, trio.TooSlowError)

# The ports of all egress proxies in this process. They are denied, because a connection through another
# session's proxy would get that session's policy and upstream proxy.
_proxy_ports: set[int] = set()


class _ConnectionDeniedError(Exception):
    """The policy or the upstream proxy denied a connection. The message is passed to ``on_denied``."""


class _TunnelDeniedError(ConnectionError):
    """An HTTP proxy denied a CONNECT request. It may still forward plain HTTP to the same destination."""


type _Relay = Callable[[Stream], Awaitable[None]]
"""Relays between the given browser connection and its destination, until either closes."""


@dataclass(frozen=True)
class _UpstreamProxy:
    scheme: str
    host: str
    port: int
    username: bytes = field(repr=False)
    password: bytes = field(repr=False)

    @property
    def authorization_headers(self) -> list[tuple[bytes, bytes]]:
        login = base64.b64encode(self.username + b":" + self.password)
        return [(b"Proxy-Authorization", b"Basic " + login)] if self.username else []

    @property
    def login_failure(self) -> str:
        return socks.LOGIN_REJECTED if self.username else socks.LOGIN_REQUIRED

    @classmethod
    def parse(cls, url: str) -> _UpstreamProxy:
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            host = (parts.hostname or "").encode("idna").decode()
            username, password = (
                unquote_to_bytes(parts.username or ""),
                unquote_to_bytes(parts.password or ""),
            )
            if (
                parts.scheme in _DEFAULT_PROXY_PORTS
                and re.fullmatch(r"[\w.:-]+", host)
                and parts.port != 0
                and parts.path + parts.query + parts.fragment in ("", "/")
                and (parts.scheme != "socks5" or max(len(username), len(password)) <= 255)
            ):
                port = parts.port or _DEFAULT_PROXY_PORTS[parts.scheme]
                return cls(parts.scheme, host, port, username, password)
        # The message omits the URL, because any part of a malformed URL may be the password.
        raise ValueError(
            "proxy must have the form http://host:port, https://host:port or socks5://host:port, "
            "with an optional percent-encoded user:password@ before the host."
        )


async def serve_egress_proxy(
    policy: EgressPolicy,
    upstream_url: str | None = None,
    *,
    on_denied: Callable[[str], None] = lambda _: None,
    task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Run an egress proxy until cancelled, and report its ``socks5://`` URL through ``task_status``.

    Args:
        upstream_url: A proxy to connect through. ``policy`` applies to it and to each destination.
        on_denied: Called with the reason for each connection that ``policy`` or the upstream proxy denies.

    Raises:
        ValueError: ``upstream_url`` is malformed.
    """
    upstream = None if upstream_url is None else _UpstreamProxy.parse(upstream_url)
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    port = listener.socket.getsockname()[1]
    with listener.socket:
        _proxy_ports.add(port)
        try:
            task_status.started(f"socks5://127.0.0.1:{port}")
            await trio.serve_listeners(_EgressProxy(policy, upstream, on_denied).handle_client, [listener])
        finally:
            _proxy_ports.discard(port)


@dataclass
class _EgressProxy:
    _policy: EgressPolicy
    _upstream: _UpstreamProxy | None
    _on_denied: Callable[[str], None]
    _lookup_limiter: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(_MAX_CONCURRENT_LOOKUPS))
    _connection_count: int = 0

    async def handle_client(self, client: Stream) -> None:
        self._connection_count += 1
        try:
            with suppress(*_NETWORK_ERRORS):
                if self._connection_count <= MAX_CONNECTIONS:
                    await self._relay_connection(client)
        except Exception:
            # Close only this connection. If the exception propagated, the service would exit.
            get_logger().exception("egress.connection_failed")
        finally:
            self._connection_count -= 1

    async def _relay_connection(self, client: Stream) -> None:
        with trio.fail_after(HANDSHAKE_TIMEOUT_SECONDS):
            host, port = await socks.read_request(client)
        async with AsyncExitStack() as stack:
            try:
                with trio.fail_after(_CONNECT_TIMEOUT_SECONDS):
                    relay = await self._connect_to_destination(host, port, stack)
            except _ConnectionDeniedError as error:
                self._on_denied(str(error))
                await socks.send_reply(client, socks.NOT_ALLOWED)
            except _NETWORK_ERRORS:
                await socks.send_reply(client, socks.HOST_UNREACHABLE)
            else:
                await socks.send_reply(client, socks.SUCCEEDED)
                await relay(client)

    async def _connect_to_destination(self, host: str, port: int, stack: AsyncExitStack) -> _Relay:
        addresses = await self._resolve_and_check(host, port)
        if (proxy := self._upstream) is None:
            return partial(_relay_tunnel, await _open_stream(addresses, port, stack))
        # Send the checked address instead of the hostname. Prefer IPv4, because many proxies lack IPv6.
        address = min(addresses, key=lambda address: ":" in address)
        try:
            proxy_addresses = await self._resolve_and_check(proxy.host, proxy.port)
            stream = await _connect_to_upstream(proxy, proxy_addresses, stack)
            try:
                if proxy.scheme == "socks5":
                    await socks.open_tunnel(stream, address, port, proxy.username, proxy.password)
                else:
                    await _open_http_tunnel(stream, address, port, proxy)
                return partial(_relay_tunnel, stream)
            except _TunnelDeniedError:
                if port == _HTTPS_PORT:
                    raise
            await trio.aclose_forcefully(stream)
            stream = await _connect_to_upstream(proxy, proxy_addresses, stack)
        except (_ConnectionDeniedError, *_NETWORK_ERRORS) as error:
            cause = str(error.__cause__ or error).rstrip(".")
            raise _ConnectionDeniedError(_describe_upstream_failure(host, port, cause)) from None
        # A proxy replaces the Host header with the URL's host, so a virtual host needs its name in the URL.
        # The proxy then resolves that name again, which must not give a page access to a private network.
        can_send_hostname = self._policy.is_hostname_allowed(host, port) or all(
            map(self._policy.is_external_address, proxy_addresses)
        )
        authority = format_authority(host if can_send_hostname else address, port)

        def report_failure(cause: str) -> None:
            self._on_denied(_describe_upstream_failure(host, port, cause))

        return partial(_relay_plain_http, stream, proxy, authority, report_failure)

    async def _resolve_and_check(self, host: str, port: int) -> list[str]:
        """Return the addresses of ``host``. Raise ``_ConnectionDeniedError`` if any of them is denied."""
        async with self._lookup_limiter:
            entries = await trio.socket.getaddrinfo(host.encode(), port, type=trio.socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in entries))
        for address in addresses:
            if port in _proxy_ports and self._policy.is_local_address(address):
                raise _ConnectionDeniedError(f"{format_authority(host, port)} is the service's egress proxy.")
            if reason := self._policy.get_denial_reason(host, address, port):
                raise _ConnectionDeniedError(reason)
        return addresses


async def _open_stream(addresses: list[str], port: int, stack: AsyncExitStack) -> Stream:
    candidates = addresses[:_MAX_CONNECT_ATTEMPTS]
    for address in candidates:
        with suppress(OSError), trio.move_on_after(_CONNECT_TIMEOUT_SECONDS / (len(candidates) + 1)):
            return await stack.enter_async_context(await trio.open_tcp_stream(address, port))
    raise ConnectionError("it does not accept connections")


async def _connect_to_upstream(proxy: _UpstreamProxy, addresses: list[str], stack: AsyncExitStack) -> Stream:
    stream = await _open_stream(addresses, proxy.port, stack)
    if proxy.scheme == "https":
        return trio.SSLStream(stream, _get_ssl_context(), server_hostname=proxy.host, https_compatible=True)
    return stream


def _describe_upstream_failure(host: str, port: int, cause: str) -> str:
    return f"{format_authority(host, port)} is unreachable through the session's proxy: {cause}."


async def _relay_tunnel(server: Stream, client: Stream) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_relay_bytes, client, server, nursery.cancel_scope)
        nursery.start_soon(_relay_bytes, server, client, nursery.cancel_scope)


async def _relay_plain_http(
    server: Stream,
    proxy: _UpstreamProxy,
    authority: str,
    report_failure: Callable[[str], None],
    client: Stream,
) -> None:
    async def relay_responses() -> None:
        with suppress(*_NETWORK_ERRORS):
            # Squid checks the login only after the port, so the denied CONNECT did not test the login.
            status_line_start = await socks.read_exactly(server, len(b"HTTP/1.1 407"))
            if status_line_start.endswith(b" 407"):
                report_failure(proxy.login_failure)
            else:
                await client.send_all(status_line_start)
                await _relay_bytes(server, client, nursery.cancel_scope)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(relay_responses)
        try:
            with suppress(*_NETWORK_ERRORS):
                await forward_requests(client, server, authority, proxy.authorization_headers)
        except NotHttpError:
            report_failure("it denies CONNECT to this port, which every protocol but plain HTTP requires")
        nursery.cancel_scope.cancel()


async def _relay_bytes(source: Stream, sink: Stream, connection_scope: trio.CancelScope) -> None:
    with suppress(*_NETWORK_ERRORS):
        async for data in source:
            await sink.send_all(data)
    connection_scope.cancel()  # A browser never half-closes, so EOF in either direction ends the connection.


_get_ssl_context = cache(ssl.create_default_context)


async def _open_http_tunnel(server: Stream, address: str, port: int, proxy: _UpstreamProxy) -> None:
    authority = format_authority(address, port).encode()
    connection = h11.Connection(h11.CLIENT, _MAX_HEADER_BYTES)
    headers = [(b"Host", authority), *proxy.authorization_headers]
    await server.send_all(connection.send(h11.Request(method="CONNECT", target=authority, headers=headers)))
    try:
        # Read one byte at a time, because the bytes after the headers come from the destination.
        while not isinstance(response := connection.next_event(), h11.Response):
            if response is not h11.NEED_DATA:
                raise ConnectionError("it sent an interim response to CONNECT")
            connection.receive_data(await socks.read_exactly(server, 1))
    except h11.RemoteProtocolError:
        raise ConnectionError("it does not support HTTP") from None
    status = response.status_code
    if status == 407:
        raise ConnectionError(proxy.login_failure)
    if status >= 300:
        error_type = _TunnelDeniedError if status in _CONNECT_DENIED_STATUSES else ConnectionError
        raise error_type(f"it responded with HTTP status {status}")
