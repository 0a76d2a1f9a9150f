"""The SOCKS5 CONNECT handshake (RFC 1928 and RFC 1929), as a server and as a client.

A protocol violation raises ``ConnectionError``. Its message is a clause whose subject, "it", is the peer.
"""

import re
from ipaddress import ip_address

from trio.abc import Stream

SUCCEEDED, NOT_ALLOWED, HOST_UNREACHABLE = 0, 2, 4
LOGIN_REJECTED = "it rejected the username and password"
LOGIN_REQUIRED = "it requires a password"
_IPV4, _DOMAIN_NAME, _IPV6 = 1, 3, 4


async def read_exactly(stream: Stream, byte_count: int) -> bytes:
    data = b""
    while len(data) < byte_count:
        if not (chunk := await stream.receive_some(byte_count - len(data))):
            raise ConnectionError("it closed the connection")
        data += chunk
    return data


async def read_request(client: Stream) -> tuple[str, int]:
    """Negotiate "no authentication" with ``client``, and return the host and port of its CONNECT request."""
    version, method_count = await read_exactly(client, 2)
    if version != 5 or 0 not in await read_exactly(client, method_count):
        raise ConnectionError("it does not support SOCKS5 without authentication")
    await client.send_all(b"\5\0")
    if await read_exactly(client, 3) != b"\5\1\0":
        raise ConnectionError("it sent a command other than CONNECT")
    host, port = await _read_address(client)
    # getaddrinfo would truncate the host at a NUL, and the host appears in error messages.
    if not re.fullmatch(r"[\w.:-]+", host, re.ASCII):
        raise ConnectionError("it sent an invalid host")
    return host, port


async def send_reply(client: Stream, reply_code: int) -> None:
    await client.send_all(bytes([5, reply_code, 0, _IPV4]) + bytes(6))


async def open_tunnel(server: Stream, address: str, port: int, username: bytes, password: bytes) -> None:
    """Request a connection to ``address`` and ``port`` from a SOCKS5 server. ``username`` may be empty."""
    await server.send_all(b"\5\2\0\2" if username else b"\5\1\0")
    selection = await read_exactly(server, 2)
    if selection == b"\5\2" and username:
        await server.send_all(bytes([1, len(username), *username, len(password), *password]))
        if (await read_exactly(server, 2))[1]:
            raise ConnectionError(LOGIN_REJECTED)
    elif selection != b"\5\0":
        raise ConnectionError(LOGIN_REQUIRED if selection[0] == 5 else "it does not support SOCKS5")
    packed = ip_address(address).packed
    await server.send_all(bytes([5, 1, 0, _IPV4 if len(packed) == 4 else _IPV6]) + packed + port.to_bytes(2))
    if reply_code := (await read_exactly(server, 3))[1]:
        raise ConnectionError(f"it responded with SOCKS error {reply_code}")
    await _read_address(server)


async def _read_address(stream: Stream) -> tuple[str, int]:
    [address_type] = await read_exactly(stream, 1)
    if address_type == _DOMAIN_NAME:
        host = (await read_exactly(stream, (await read_exactly(stream, 1))[0])).decode("latin-1")
    elif address_type in (_IPV4, _IPV6):
        host = str(ip_address(await read_exactly(stream, 4 if address_type == _IPV4 else 16)))
    else:
        raise ConnectionError("it does not support SOCKS5")
    return host, int.from_bytes(await read_exactly(stream, 2))
