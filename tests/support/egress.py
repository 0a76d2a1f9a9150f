"""Egress proxies with a fake DNS resolver, and a minimal SOCKS5 client."""

import socket
from contextlib import suppress
from functools import partial

import trio

from webmcp_runtime.service.egress.policy import EgressPolicy
from webmcp_runtime.service.egress.proxy import serve_egress_proxy


class FakeResolver:
    """Returns a hostname's address lists in order, and then repeats the last one."""

    def __init__(self):
        self.responses = {"inside.test": [["127.0.0.1"]]}

    async def getaddrinfo(self, host, port, *_):
        if not (responses := self.responses.get(host.decode())):
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        addresses = responses.pop(0) if len(responses) > 1 else responses[0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in addresses]


class EgressHarness:
    """Starts egress proxies that allow `site`, and collects their denial reasons in `denials`."""

    def __init__(self, nursery, site):
        self._nursery = nursery
        self._site = site
        self.denials = []
        self.resolver = FakeResolver()
        trio.socket.set_custom_hostname_resolver(self.resolver)

    async def start_proxy(self, *allowlist, upstream_url=None, on_denied=None):
        """Return the URL of a new proxy."""
        policy = EgressPolicy([self._site.origin, *allowlist])
        on_denied = on_denied or self.denials.append
        return await self._nursery.start(
            partial(serve_egress_proxy, policy, upstream_url, on_denied=on_denied)
        )


def parse_port(url):
    return int(url.rpartition(":")[2])


async def send_socks_connect(proxy_url, host, port):
    """Return the proxy's SOCKS reply code, or None if it closes the connection without a reply."""
    async with await trio.open_tcp_stream("127.0.0.1", parse_port(proxy_url)) as stream:
        response = b""
        with suppress(trio.BrokenResourceError):
            await stream.send_all(b"\5\1\0\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2))
            while len(response) < 4 and (chunk := await stream.receive_some()):
                response += chunk
        return response[3] if len(response) >= 4 else None
