"""The egress proxy, with a SOCKS5 client and servers on loopback."""

import pytest
import trio

from tests.support.egress import EgressHarness, parse_port, send_socks_connect
from webmcp_runtime.service.egress import proxy
from webmcp_runtime.service.egress.policy import EgressPolicy
from webmcp_runtime.service.egress.socks import HOST_UNREACHABLE, NOT_ALLOWED, SUCCEEDED


@pytest.fixture
async def egress(nursery, site):
    return EgressHarness(nursery, site)


async def test_proxy_with_changing_dns_checks_every_address_and_connects_to_checked_one(egress, site):
    egress.resolver.responses["mixed.test"] = [["127.0.0.1", "127.0.0.2"]]
    egress.resolver.responses["rebinding.test"] = [["127.0.0.1"], ["127.0.0.2"]]
    proxy_url = await egress.start_proxy()
    hosts = ("mixed.test", "rebinding.test", "rebinding.test", "unknown.test")
    reply_codes = [await send_socks_connect(proxy_url, host, site.port) for host in hosts]
    assert reply_codes == [NOT_ALLOWED, SUCCEEDED, NOT_ALLOWED, HOST_UNREACHABLE]


async def test_proxy_with_loopback_allowed_denies_other_egress_proxies(egress, site):
    other_url = await egress.start_proxy()
    direct_url = await egress.start_proxy("127.0.0.0/8")
    chained_url = await egress.start_proxy("127.0.0.0/8", upstream_url=other_url)
    assert await send_socks_connect(direct_url, "127.0.0.1", parse_port(other_url)) == NOT_ALLOWED
    assert await send_socks_connect(chained_url, "127.0.0.1", site.port) == NOT_ALLOWED
    assert ["the service's egress proxy" in reason for reason in egress.denials] == [True, True]


async def test_proxy_after_failed_connections_keeps_serving(egress, site, same_site):
    proxy_url = await egress.start_proxy(on_denied=lambda _: 1 / 0)
    assert await send_socks_connect(proxy_url, "127.0.0.1\0.test", site.port) is None
    assert await send_socks_connect(proxy_url, "127.0.0.1", same_site.port) is None
    assert await send_socks_connect(proxy_url, "127.0.0.1", site.port) == SUCCEEDED


async def test_proxy_at_connection_limit_accepts_again_after_handshake_timeout(
    egress, site, monkeypatch, mock_clock
):
    monkeypatch.setattr(proxy, "MAX_CONNECTIONS", 1)
    proxy_url = await egress.start_proxy()
    async with await trio.open_tcp_stream("127.0.0.1", parse_port(proxy_url)) as idle_stream:
        await idle_stream.send_all(b"\5\1\0")
        await idle_stream.receive_some()
        assert await send_socks_connect(proxy_url, "127.0.0.1", site.port) is None
        mock_clock.jump(proxy.HANDSHAKE_TIMEOUT_SECONDS + 1)
        assert await idle_stream.receive_some() == b""
    assert await send_socks_connect(proxy_url, "127.0.0.1", site.port) == SUCCEEDED


@pytest.mark.parametrize(
    "url", ["", "me:sesame@a.test", "ftp://me:sesame@a.test", "http://me:sesame/@a.test"]
)
async def test_proxy_with_malformed_upstream_url_raises_without_password(url):
    with pytest.raises(ValueError, match="must have the form") as caught:
        await proxy.serve_egress_proxy(EgressPolicy(), url)
    assert "sesame" not in str(caught.value)
    assert caught.value.__context__ is None
