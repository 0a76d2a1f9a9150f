"""Which origins count as secure."""

import pytest

from webmcp_runtime.util.origins import parse_secure_origins


@pytest.mark.parametrize(
    "origin",
    [
        "https://127.shop.example",
        "http://localhost",
        "http://a.localhost:81",
        "http://127.8.0.1",
        "http://[::1]",
    ],
)
def test_secure_origins_https_or_loopback_host_is_accepted(origin):
    assert parse_secure_origins("exposed_to", [f"{origin}/path"]) == (origin,)


@pytest.mark.parametrize(
    "host", ["127.shop.example", "127.0.0.1.shop.example", "localhost.example", "mylocalhost"]
)
def test_secure_origins_http_host_that_resembles_loopback_is_rejected(host):
    with pytest.raises(ValueError, match="exposed_to accepts only https and local origins"):
        parse_secure_origins("exposed_to", [f"http://{host}"])
