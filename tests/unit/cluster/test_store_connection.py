"""The store's URL, as the Redis client receives it."""

import pytest

from webmcp_runtime.cluster.store_connection import build_client_url


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [
        ("redis://:valkey@valkey:6379", "redis://:valkey@valkey:6379"),
        ("valkeys://valkey/0", "rediss://valkey/0?ssl_check_hostname=true"),
        ("rediss://a?ssl_ca_certs=ca.pem", "rediss://a?ssl_ca_certs=ca.pem&ssl_check_hostname=true"),
        ("rediss://a?ssl_check_hostname=false", "rediss://a?ssl_check_hostname=false"),
        ("rediss://a?ssl_cert_reqs=none", "rediss://a?ssl_cert_reqs=none"),
    ],
)
def test_build_client_url_changes_only_scheme_and_default_hostname_check(url, expected_url):
    assert build_client_url(url) == expected_url
