"""A malformed request closes only its own connection, in the service and in the demo's server."""

from contextlib import suppress
from urllib.parse import urlsplit

import httpx2
import trio

from webmcp_runtime.demo import serve_demo

HANDSHAKE = (
    b"GET /v1/ws HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)
HTTP2_UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
)
MALFORMED_REQUESTS = [
    HANDSHAKE + b"Sec-WebSocket-Protocol: \xff\xfe\r\n\r\n",
    HANDSHAKE + b"\r\nx",
    HTTP2_UPGRADE + b"HTTP2-Settings: A\r\n\r\n",
    HTTP2_UPGRADE + b"HTTP2-Settings: \xff\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\xff" * 64,
]


async def assert_server_survives(url, path):
    async with httpx2.AsyncClient(base_url=url, trust_env=False) as client:
        for request in MALFORMED_REQUESTS:
            async with await trio.open_tcp_stream("127.0.0.1", urlsplit(url).port) as stream:
                await stream.send_all(request)
                with suppress(trio.BrokenResourceError):
                    await stream.receive_some()
            assert (await client.get(path)).status_code == 200, request


async def test_service_after_malformed_requests_keeps_serving(service):
    await assert_server_survives(service.url, "/healthz")


async def test_demo_after_malformed_requests_keeps_serving(nursery):
    await assert_server_survives(await nursery.start(serve_demo), "/")
