"""The egress policy and the URL check, as pure functions."""

from functools import partial
from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webmcp_runtime.service.egress.policy import EgressPolicy, EndpointDenylist, normalize_web_url

PUBLIC_ADDRESS = "93.184.215.14"


def get_denial_reason(address, allowlist=(), port=80, service_ports=(), local_addresses=()):
    return EgressPolicy(allowlist, service_ports, local_addresses).get_denial_reason("a.test", address, port)


@pytest.mark.parametrize(
    ("category", "addresses"),
    {
        "loopback": "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
        "private": "10.0.0.1 172.31.255.255 192.168.0.1 fd00::1 fec0::1",
        "link-local": "169.254.1.1 fe80::1%lo",
        "NAT": "100.64.0.0 100.127.255.255",
        "multicast": "224.0.0.1 ff0e::1",
        "unspecified": "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0",
        "reserved": "255.255.255.255 198.18.0.1 192.0.0.8 ::7f00:1 ::ffff:0:7f00:1 64:ff9b:1::1 2001::1",
    }.items(),
)
def test_policy_with_non_public_address_denies_with_its_category(category, addresses):
    for address in addresses.split():
        assert category in get_denial_reason(address)
        assert "a.test:80" in get_denial_reason(address)


def test_policy_with_public_address_allows():
    addresses = [PUBLIC_ADDRESS, "172.32.0.0", "100.128.0.0", "2606:2800::1", f"64:ff9b::{PUBLIC_ADDRESS}"]
    assert not any(map(get_denial_reason, addresses))


@given(st.ip_addresses(v=4))
def test_policy_with_embedded_ipv4_address_matches_plain_address(address):
    six_to_four = IPv6Address(b"\x20\x02" + address.packed + bytes(10))
    for embedded in (f"::ffff:{address}", f"64:ff9b::{address}", str(six_to_four)):
        assert get_denial_reason(embedded) == get_denial_reason(str(address))


@pytest.mark.parametrize(
    ("entry", "allowed", "denied"),
    [
        ("https://A.test/", ("a.test.", "10.0.0.1", 443), ("a.test", "10.0.0.1", 80)),
        ("a.test", ("A.test", "10.0.0.1", 9), ("b.a.test", "10.0.0.1", 9)),
        ("bücher.test:81", ("xn--bcher-kva.test", "::1", 81), ("xn--bcher-kva.test", "::1", 82)),
        ("10.0.0.1", ("a.test", "::ffff:10.0.0.1", 9), ("10.0.0.1", "10.0.0.2", 9)),
        ("[::1]:81", ("a.test", "::1", 81), ("a.test", "127.0.0.1", 81)),
        ("10.1.0.0/16", ("a.test", "10.1.9.9", 9), ("a.test", "10.2.0.0", 9)),
        ("fd00::/8", ("a.test", "fd00::9", 9), ("a.test", "fc00::9", 9)),
    ],
)
def test_policy_with_allowlist_entry_allows_only_that_destination(entry, allowed, denied):
    policy = EgressPolicy([entry])
    assert policy.get_denial_reason(*allowed) is None
    assert policy.get_denial_reason(*denied)


@pytest.mark.parametrize(
    "entry",
    ["", "*.test", "a b", "a.test:0", "a.test:99999", "10.0.0.1/8", "127.1", "http://a.test/x", "ftp://a"],
)
def test_policy_with_invalid_entry_raises_error_that_names_it(entry):
    with pytest.raises(ValueError, match="egress entry must be") as caught:
        EgressPolicy([entry])
    assert repr(entry) in str(caught.value)


def test_policy_with_everything_allowed_denies_service_port():
    get_reason = partial(
        get_denial_reason,
        allowlist=["0.0.0.0/0", "::/0", "a.test"],
        service_ports=[80],
        local_addresses=[PUBLIC_ADDRESS],
    )
    for address in ("127.0.0.2", "::1", "0.0.0.0", "::", PUBLIC_ADDRESS, f"::ffff:{PUBLIC_ADDRESS}"):
        assert "the service itself" in get_reason(address)
        assert get_reason(address, port=81) is None
    assert get_reason("10.0.0.1") is None


def test_normalize_web_url_with_irregular_spelling_matches_chromium():
    assert normalize_web_url("\0 HT\tTPS://a.test/x?y\n ") == "https://a.test/x?y"
    assert normalize_web_url("http:\\\\a.test\\@b.test?\\") == "http://a.test/@b.test?\\"
    assert normalize_web_url("http:a.test") == "http://a.test"


def test_normalize_web_url_with_other_scheme_or_malformed_url_raises():
    other_schemes = (
        "file:///x fi\nle:///x view-source:http://a.test blob:http://a.test/1 chrome://version data:,x"
    )
    malformed = (
        "javascript:1 about:blank //a.test a.test http:// http://a:b http://[ http\u017f://a \xa0http://a"
    )
    for url in ["", *other_schemes.split(" "), *malformed.split(" ")]:
        with pytest.raises(ValueError, match="http and https"):
            normalize_web_url(url)


def test_is_external_address_excludes_private_addresses_and_own_public_address():
    policy = EgressPolicy(["10.0.0.0/8"], local_addresses=["93.184.216.1"])
    addresses = ("93.184.216.34", "93.184.216.1", "10.0.0.1", "::ffff:127.0.0.1")
    assert [policy.is_external_address(address) for address in addresses] == [True, False, False, False]


@pytest.mark.parametrize(
    ("host", "address", "port", "is_denied"),
    [
        ("a.test", "10.0.0.2", 6379, True),
        ("a.test", "::ffff:10.0.0.2", 6379, True),
        ("a.test", PUBLIC_ADDRESS, 443, True),
        ("NODE.test.", "10.0.0.9", 8750, True),
        ("a.test", "::1", 8751, True),
        ("a.test", "10.0.0.1", 8751, True),
        ("a.test", "10.0.0.2", 80, False),
        ("a.test", "10.0.0.3", 6379, False),
        ("a.test", "127.0.0.1", 6379, False),
    ],
)
def test_policy_with_cluster_endpoint_denies_it_despite_allowlist(host, address, port, is_denied):
    denylist = EndpointDenylist()
    policy = EgressPolicy(["0.0.0.0/0", "::/0", "node.test"], (), ["10.0.0.1"], denylist)
    denylist.add_endpoints(
        [("10.0.0.2", 6379), (PUBLIC_ADDRESS, 443), ("node.test", 8750), ("127.0.0.1", 8751)]
    )
    assert (policy.get_denial_reason(host, address, port) is not None) == is_denied
