"""The lifetime of the service's HTTP connections."""

import http.client
import json
import resource
from urllib.parse import urlsplit

import psutil
import trio

from tests.support.service import OPERATOR_KEY, run_service_process
from webmcp_runtime.util.tasks import wait_until


async def test_connections_that_clients_closed_release_their_descriptors():
    with run_service_process() as process:
        service, port = psutil.Process(process.pid), urlsplit(process.url).port
        for request in [b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", b"GET /hea", b""] * 20:
            async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
                await stream.send_all(request)
                if request.endswith(b"\n"):
                    assert b" 200 " in await stream.receive_some()
        with trio.fail_after(30):  # The keep-alive timeout is 75 s.
            await wait_until(
                lambda: [c.status for c in service.net_connections() if c.laddr.port == port] == ["LISTEN"]
            )


async def test_client_that_sends_an_oversized_body_before_reading_gets_413(service):
    def send_request():
        connection = http.client.HTTPConnection(urlsplit(service.url).netloc)
        connection.request(
            "POST", "/v1/sessions", b" " * 40 * 2**20, {"Authorization": f"Bearer {OPERATOR_KEY}"}
        )
        with connection.getresponse() as response:
            return response.status, json.load(response)["error"]["code"]

    assert await trio.to_thread.run_sync(send_request) == (413, "too_large")


def test_serve_raises_its_soft_descriptor_limit():
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard_limit))
    try:
        with run_service_process() as process:
            assert psutil.Process(process.pid).rlimit(resource.RLIMIT_NOFILE)[0] == hard_limit > 1024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
