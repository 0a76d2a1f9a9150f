"""Relays plain HTTP through an upstream proxy that denies CONNECT, as Squid does for every port but 443.

Such a proxy accepts requests whose target is an absolute URL (RFC 9112, section 3.2.2). The browser believes
that it is connected to the destination, so each of its requests is rewritten. Responses are not changed.
"""

from collections.abc import Sequence

import h11
from trio.abc import Stream

_MAX_REQUEST_HEADER_BYTES = 512 * 1024


class NotHttpError(Exception):
    """The browser sent something other than plain HTTP, such as a TLS handshake."""


async def forward_requests(
    browser: Stream, proxy: Stream, authority: str, proxy_headers: Sequence[tuple[bytes, bytes]]
) -> None:
    """Send the requests of ``browser`` to ``proxy``, until ``browser`` closes or requests an upgrade.

    Args:
        authority: The host and port of each request's absolute URL.
        proxy_headers: Added to each request.

    Raises:
        NotHttpError: ``browser`` sent invalid data before its first request.
    """
    pending_bytes, is_upgrade, has_sent_request = b"", False, False
    while not is_upgrade:
        # An h11 connection accepts a second request only after a response, so each request gets a new pair.
        parser, serializer = h11.Connection(h11.SERVER, _MAX_REQUEST_HEADER_BYTES), h11.Connection(h11.CLIENT)
        if pending_bytes:
            parser.receive_data(pending_bytes)
        event: h11.Event | None = None
        while not isinstance(event, h11.EndOfMessage):
            try:
                event = await _receive_event(parser, browser)
            except h11.RemoteProtocolError:
                if has_sent_request:
                    return
                raise NotHttpError from None
            if isinstance(event, h11.ConnectionClosed):
                return
            if isinstance(event, h11.Request):
                if not event.target.startswith(b"/"):
                    raise NotHttpError
                has_sent_request = True
                is_upgrade = any(name == b"upgrade" for name, _ in event.headers)
                target = b"http://" + authority.encode() + event.target
                headers = [*event.headers.raw_items(), *proxy_headers]
                event = h11.Request(method=event.method, target=target, headers=headers)
            await proxy.send_all(serializer.send(event) or b"")
        pending_bytes = parser.trailing_data[0]
    # The rest is WebSocket frames. If the upgrade fails, the browser closes the connection.
    await proxy.send_all(pending_bytes)
    async for data in browser:
        await proxy.send_all(data)


async def _receive_event(parser: h11.Connection, stream: Stream) -> h11.Event:
    while not isinstance(event := parser.next_event(), h11.Event):
        parser.receive_data(bytes(await stream.receive_some()))
    return event
