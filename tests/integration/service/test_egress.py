"""The egress proxy between Chromium and servers on loopback."""

import base64
import shutil
import socket
import ssl
from contextlib import closing, suppress
from functools import partial
from ipaddress import ip_address

import pytest
import trio
import trustme

from tests.site import BROWSER_ARGS, Site
from tests.support.egress import EgressHarness, parse_port, send_socks_connect
from tests.support.helpers import evaluate
from webmcp_runtime import NavigationError
from webmcp_runtime.service.egress import proxy
from webmcp_runtime.service.egress.socks import NOT_ALLOWED

REQUEST_SCRIPTS = {
    "fetch": "fetch(url, {mode: 'no-cors'}).then(done, done)",
    "redirect": "fetch('/to?' + url, {mode: 'no-cors'}).then(done, done)",
    "image": "Object.assign(new Image, {onload: done, onerror: done, src: url})",
    "frame": "document.body.append(Object.assign(document.createElement('iframe'), {onload: done, src: url}))",
    "websocket": "new WebSocket(url.replace('http', 'ws')).onclose = done",
    "worker": "new Worker('/worker.js?' + url).onmessage = done",
}
WORKER_SCRIPT = (
    "fetch(location.search.slice(1), {mode: 'no-cors'}).catch(() => {}).then(() => postMessage(1))"
)


@pytest.fixture
async def egress(nursery, site):
    site.routes["/to"] = lambda request: (302, {"Location": request.path.partition("?")[2]}, "")
    return EgressHarness(nursery, site)


@pytest.fixture
def denied_site():
    with closing(Site()) as site:
        site.page(path="*")
        yield site


@pytest.fixture(params=["chromium-headless-shell", "chromium"])
def start_filtered_runtime(request, start_runtime):
    browser = shutil.which(request.param)  # If it is not installed, the default browser runs twice.
    return partial(start_runtime, browser=browser, browser_args=[*BROWSER_ARGS, *proxy.EGRESS_BROWSER_ARGS])


@pytest.mark.parametrize("request_types", ["fetch redirect image frame websocket", "worker"])
async def test_page_behind_proxy_reaches_only_allowed_destinations(
    start_filtered_runtime, egress, site, denied_site, request_types
):
    site.routes["/worker.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, WORKER_SCRIPT)
    async with start_filtered_runtime() as runtime:
        session = await runtime.open_session(proxy=await egress.start_proxy())
        tab = await session.open_tab(site.page())
        for request_type in request_types.split():
            for host in ("127.0.0.1", "inside.test"):
                egress.denials.clear()
                for port in (site.port, denied_site.port):
                    script = f"const url = 'http://{host}:{port}/{request_type}/{host}'; {REQUEST_SCRIPTS[request_type]}"
                    await evaluate(tab, f"new Promise(done => {{ {script} }}).then(() => 1)")
                assert ("GET", f"/{request_type}/{host}") in site.requests
                expected = f"{host}:{denied_site.port} is at a loopback"
                assert any(expected in reason for reason in egress.denials), request_type
        for url in (denied_site.origin, f"{site.origin}/to?{denied_site.origin}"):
            with pytest.raises(NavigationError):
                await tab.navigate(url)
    assert denied_site.requests == []


async def test_page_behind_proxy_cannot_load_file_or_chrome_urls(
    start_filtered_runtime, egress, site, tmp_path
):
    (file := tmp_path / "secret.html").write_text("secret")
    async with start_filtered_runtime() as runtime:
        session = await runtime.open_session(proxy=await egress.start_proxy())
        tab = await session.open_tab(page_url := site.page())
        for url in (file.as_uri(), "chrome://version/"):
            assert await evaluate(tab, f"fetch({url!r}).then(() => 'read', () => 'rejected')") == "rejected"
            await evaluate(tab, f"location = {url!r}; open({url!r}); fetch('/').then(() => 1)")
            targets = (await tab.cdp("Target.getTargets"))["targetInfos"]
            assert url not in [target["url"] for target in targets]
            assert tab.url == page_url
            with pytest.raises(NavigationError, match="UNSAFE_REDIRECT"):
                await tab.navigate(f"{site.origin}/to?{url}")
            await tab.navigate(page_url)


@pytest.mark.parametrize("has_egress_args", [True, False])
async def test_browser_sends_udp_only_without_egress_args(
    start_filtered_runtime, egress, site, has_egress_args
):
    control_options = {"browser_args": [*BROWSER_ARGS, "--disable-features=WebRtcHideLocalIpsWithMdns"]}
    with trio.socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
        await udp_socket.bind(("127.0.0.1", 0))
        authority = f"127.0.0.1:{udp_socket.getsockname()[1]}"
        async with start_filtered_runtime(**{} if has_egress_args else control_options) as runtime:
            session = await runtime.open_session(proxy=await egress.start_proxy())
            script = f"""const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{authority}'}}]}});
                peer.onicecandidate = event => event.candidate || releaseBarrier('gathered');
                peer.createDataChannel('x'); peer.setLocalDescription()"""
            tab = await session.open_tab(site.page(script))
            if has_egress_args:
                await evaluate(tab, "waitForBarrier('gathered')")
                await evaluate(tab, f"new WebTransport('https://{authority}').ready.catch(() => {{}})")
                assert not udp_socket.is_readable()
            else:
                assert (await udp_socket.recv(2048))[4:8] == bytes.fromhex("2112a442")  # STUN's magic cookie.


@pytest.fixture(params=["http", "https", "socks5"])
async def upstream_proxy(request, nursery, monkeypatch):
    """The scheme, authority and requested destinations of a proxy that requires the login me:p@ss."""
    scheme, destinations = request.param, []
    certificate_authority = trustme.CA()
    server_context, client_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context()
    certificate_authority.issue_cert("127.0.0.1").configure_cert(server_context)
    certificate_authority.configure_trust(client_context)
    monkeypatch.setattr(proxy, "_get_ssl_context", lambda: client_context)

    async def read_destination(stream):
        """Complete the handshake. Return the destination, or None if the login is wrong."""
        first_message = await stream.receive_some()
        if scheme != "socks5":
            if base64.b64encode(b"me:p@ss") not in first_message:
                await stream.send_all(b"HTTP/1.1 407 No\r\n\r\n")
                return None
            await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
            return first_message.split()[1].decode()
        await stream.send_all(b"\5\2")
        if await stream.receive_some() != b"\1\2me\4p@ss":
            await stream.send_all(b"\1\1")
            return None
        await stream.send_all(b"\1\0")
        connect_request = await stream.receive_some()
        await stream.send_all(b"\5\0\0\1" + bytes(6))
        return f"{ip_address(connect_request[4:8])}:{int.from_bytes(connect_request[8:])}"

    async def handle_client(client):
        if scheme == "https":
            client = trio.SSLStream(client, server_context, server_side=True, https_compatible=True)
        with suppress(trio.BrokenResourceError):
            if destination := await read_destination(client):
                destinations.append(destination)
                server = await trio.open_tcp_stream("127.0.0.1", parse_port(destination))
                async with server, trio.open_nursery() as relays:
                    relays.start_soon(proxy._relay_bytes, client, server, relays.cancel_scope)
                    relays.start_soon(proxy._relay_bytes, server, client, relays.cancel_scope)

    [listener] = await nursery.start(partial(trio.serve_tcp, handle_client, 0, host="127.0.0.1"))
    return scheme, f"127.0.0.1:{listener.socket.getsockname()[1]}", destinations


async def test_upstream_proxy_receives_only_checked_addresses(
    start_runtime, egress, upstream_proxy, site, denied_site
):
    scheme, authority, destinations = upstream_proxy
    upstream_url = f"{scheme}://me:p%40ss@{authority}"
    proxy_url = await egress.start_proxy(upstream_url=upstream_url)
    assert await send_socks_connect(proxy_url, "127.0.0.1", site.port) == NOT_ALLOWED
    assert f"{authority} is at a loopback" in egress.denials.pop()
    proxy_url = await egress.start_proxy(authority, upstream_url=upstream_url.replace("ss@", "@"))
    assert await send_socks_connect(proxy_url, "127.0.0.1", site.port) == NOT_ALLOWED
    assert "rejected the username and password" in egress.denials.pop()
    assert destinations == []
    async with start_runtime() as runtime:
        session = await runtime.open_session(
            proxy=await egress.start_proxy(authority, upstream_url=upstream_url)
        )
        tab = await session.open_tab(site.page("var x = 7", origin=f"http://inside.test:{site.port}"))
        assert await evaluate(tab, "x") == 7
        with pytest.raises(NavigationError):
            await tab.navigate(denied_site.origin)
    assert set(destinations) == {f"127.0.0.1:{site.port}"}


async def test_tenant_navigation_error_omits_egress_proxy_address(api, site):
    tenant = await api.create_tenant(site)
    redirect_loop_url = site.page(path="/loop", status=302, headers={"Location": "/loop"})
    error = await tenant.fetch_error("POST", "/v1/sessions", {"url": redirect_loop_url})
    assert error["code"] == "navigation_failed"
    assert "proxy" not in error["message"] and "socks5" not in error["message"]
