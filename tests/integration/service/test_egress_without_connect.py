"""Pages behind an upstream proxy that denies CONNECT and forwards plain HTTP, as Squid does."""

import base64
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from wsproto import ConnectionType, WSConnection
from wsproto.events import AcceptConnection, TextMessage

from tests.support.egress import EgressHarness, send_socks_connect
from tests.support.helpers import evaluate
from webmcp_runtime import NavigationError
from webmcp_runtime.service.egress.policy import EgressPolicy
from webmcp_runtime.service.egress.socks import NOT_ALLOWED


class ForwardingProxyHandler(BaseHTTPRequestHandler):
    """Requires the login me:p@ss, and appends each accepted request's URL to the server's `urls`."""

    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.send_error(403)

    def do_GET(self):
        if self.headers["Proxy-Authorization"] != f"Basic {base64.b64encode(b'me:p@ss').decode()}":
            self.send_error(407)
            return
        self.server.urls.append(self.path)
        if self.headers["Upgrade"]:
            self.echo_websocket_message()
            return
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(HTTPConnection("127.0.0.1", url.port)) as connection:
            connection.request(self.command, url.path, body, {"Host": url.netloc})
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.read())

    do_POST = do_GET

    def echo_websocket_message(self):
        self.close_connection = True
        websocket = WSConnection(ConnectionType.SERVER)
        headers = [(name.encode(), value.encode()) for name, value in self.headers.items()]
        websocket.initiate_upgrade_connection(headers, "/")
        self.wfile.write(websocket.send(AcceptConnection()))
        while data := self.rfile.read1():
            websocket.receive_data(data)
            for event in websocket.events():
                if isinstance(event, TextMessage):
                    self.wfile.write(websocket.send(event))

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), ForwardingProxyHandler) as server:
        server.urls, server.authority = [], f"127.0.0.1:{server.server_port}"
        server.url = f"http://me:p%40ss@{server.authority}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
async def egress(nursery, site):
    return EgressHarness(nursery, site)


async def test_http_page_behind_proxy_without_connect_loads_posts_and_opens_websocket(
    start_runtime, egress, upstream, site
):
    site.routes["/length"] = lambda request: (200, {}, str(len(request.body)))
    proxy_url = await egress.start_proxy(upstream.authority, upstream_url=upstream.url)
    async with start_runtime() as runtime:
        tab = await (await runtime.open_session(proxy=proxy_url)).open_tab(site.page())
        for length in (0, 5, 3_000_000, 1):
            script = f"fetch('/length', {{method: 'POST', body: 'x'.repeat({length})}}).then(r => r.json())"
            assert await evaluate(tab, script) == length
        script = """new Promise(resolve => {
          const socket = new WebSocket(`ws://${location.host}/`);
          socket.onopen = () => socket.send("echo");
          socket.onmessage = socket.onclose = event => resolve(event.data);
        })"""
        assert await evaluate(tab, script) == "echo"
    assert upstream.urls.count(f"{site.origin}/length") == 4
    assert egress.denials == []


@pytest.mark.parametrize(
    ("allowlist", "is_proxy_public", "expected_host"),
    [([], False, "127.0.0.1"), (["inside.test"], False, "inside.test"), ([], True, "inside.test")],
)
async def test_proxy_without_connect_receives_hostname_only_if_rebinding_is_harmless(
    start_runtime, egress, upstream, site, monkeypatch, allowlist, is_proxy_public, expected_host
):
    if is_proxy_public:
        monkeypatch.setattr(EgressPolicy, "is_external_address", lambda *_: True)
    proxy_url = await egress.start_proxy(upstream.authority, *allowlist, upstream_url=upstream.url)
    async with start_runtime() as runtime:
        session = await runtime.open_session(proxy=proxy_url)
        await session.open_tab(site.page(path="/app", origin=f"http://inside.test:{site.port}"))
    assert upstream.urls[0] == f"http://{expected_host}:{site.port}/app"


async def test_proxy_without_connect_reports_wrong_login_tls_and_denied_destination(
    start_runtime, egress, upstream, site, same_site
):
    async with start_runtime() as runtime:
        for upstream_url, url, expected_reason in [
            (upstream.url.replace("ss@", "@"), site.page(), "rejected the username and password"),
            (upstream.url, site.page().replace("http:", "https:"), "denies CONNECT to this port"),
            (upstream.url, same_site.page(), "is at a loopback address"),
        ]:
            proxy_url = await egress.start_proxy(upstream.authority, upstream_url=upstream_url)
            with pytest.raises(NavigationError):
                await (await runtime.open_session(proxy=proxy_url)).open_tab(url)
            assert expected_reason in egress.denials[-1]
    assert upstream.urls == []


async def test_proxy_that_denies_connect_to_port_443_is_reported_with_its_status(egress, upstream):
    proxy_url = await egress.start_proxy("127.0.0.1", upstream_url=upstream.url)
    assert await send_socks_connect(proxy_url, "127.0.0.1", 443) == NOT_ALLOWED
    assert "HTTP status 403" in egress.denials.pop()
