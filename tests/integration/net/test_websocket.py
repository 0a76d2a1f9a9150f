"""The WebSocket client: cancellation, and the protection of credentials."""

import json
import socket
import traceback

import pytest
import trio

from tests.support.remote_browser import open_remote_browser
from webmcp_runtime import BrowserError, open_runtime
from webmcp_runtime.net.websocket import open_websocket

TOKEN = "s3cret"


@pytest.fixture
async def remote():
    async with open_remote_browser() as browser:
        yield browser


async def test_websocket_in_cancelled_block_remains_usable_until_exit(remote):
    replies = []
    with trio.CancelScope() as scope:
        async with open_websocket(remote.endpoint, {}) as transport:
            scope.cancel()
            with trio.fail_after(20, shield=True):
                await transport.send([b'{"id": 1, "method": "Browser.getVersion"}'])
                replies += await transport.receive()
    assert [json.loads(reply)["id"] for reply in replies] == [1]


@pytest.mark.parametrize(
    "url",
    [
        "ws://{closed}/{token}?key={token}",
        "http://{closed}?key={token}",
        "ws://user:{token}@{closed}/",
        "http://user:{token}@{closed}/",
        "ws://{site}/{token}?key={token}",
        "http://{site}/{token}",
        "http://{site}/page?key={token}",
        "http://{site}/a b?key={token}",
        "ws://{site}/a b?key={token}",
        "ws://{site}/é?key={token}",
        "ws://{closed}#{token}",
        "ftp://{site}/{token}",
        "{site}/{token}?next=ws://{token}",
    ],
)
async def test_invalid_endpoint_error_includes_address_and_omits_secret(url, site):
    site.page(path="/page/json/version")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        addresses = {"closed": f"127.0.0.1:{closed.getsockname()[1]}", "site": f"127.0.0.1:{site.port}"}
        with pytest.raises(BrowserError, match=r"at 127\.0\.0\.1:\d+: [^.]") as caught:
            async with open_runtime(connect=url.format(token=TOKEN, **addresses)):
                pass
    assert TOKEN not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("scheme", ["ws", "http"])
async def test_invalid_header_error_omits_value(scheme, site):
    with pytest.raises(BrowserError, match="header") as caught:
        async with open_runtime(
            connect=f"{scheme}://127.0.0.1:{site.port}", connect_headers={"K": f"{TOKEN}\n"}
        ):
            pass
    assert TOKEN not in str(caught.value)


async def test_version_request_redirect_omits_headers(site):
    site.routes["/json/version"] = lambda _: (302, {"Location": f"{site.other_origin}/redirected"}, "")
    received_tokens = []
    site.routes["/redirected"] = lambda request: (
        received_tokens.append(request.headers["Authorization"]),
        (404, {}, ""),
    )[1]
    with pytest.raises(BrowserError):
        async with open_runtime(connect=site.origin, connect_headers={"Authorization": TOKEN}):
            pass
    assert TOKEN not in received_tokens
