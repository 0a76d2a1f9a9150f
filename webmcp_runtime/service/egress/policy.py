"""The egress policy and the URL check for filtered sessions. This module performs no network I/O."""

import re
import socket
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

type IpAddress = IPv4Address | IPv6Address
type Endpoint = tuple[str, int]
"""A hostname or an IP address, and a port."""

# `is_global` cannot replace this table: it is true for multicast and NAT64 addresses.
_NON_PUBLIC_NETWORKS = [
    (ip_network(network), category)
    for category, networks in {
        "an unspecified": "0.0.0.0/8 ::/128",
        "a loopback": "127.0.0.0/8 ::1/128",
        "a private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10",
        "a link-local": "169.254.0.0/16 fe80::/10",
        "a carrier-grade NAT": "100.64.0.0/10",
        "a multicast": "224.0.0.0/4 ff00::/8",
        "a cloud host's internal": "168.63.129.16/32",
        "a reserved": "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
        "240.0.0.0/4 2001::/23 2001:db8::/32 3fff::/20 ::/3 4000::/2 8000::/1",
    }.items()
    for network in networks.split()
]
_NAT64_NETWORK = IPv6Network("64:ff9b::/96")
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
# A browser parses a hostname whose last label is a number as an IPv4 address.
_HOSTNAME = re.compile(r"([a-z0-9_-]+\.)*(?!\d+$|0x[\da-f]*$)[a-z0-9_-]+")
_WEB_URL = re.compile(r"(https?):[/\\]*([^/\\?#]*)([^?#]*)(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))


class _AllowRule(NamedTuple):
    destination: str | IPv4Network | IPv6Network
    port: int | None

    def matches(self, hostname: str, address: IpAddress, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if isinstance(self.destination, str):
            return hostname == self.destination
        return address in self.destination


class EndpointDenylist:
    """Endpoints that no allowlist can allow. A change applies to every policy that has this denylist."""

    def __init__(self) -> None:
        self._hosts_by_port: dict[int, set[str | IpAddress]] = {}

    def add_endpoints(self, endpoints: Iterable[Endpoint]) -> None:
        for host, port in endpoints:
            hosts = self._hosts_by_port.setdefault(port, set())
            try:
                hosts.add(_normalize_address(host))
            except ValueError:
                hosts.add(_normalize_hostname(host))

    def replace_endpoints(self, endpoints: Iterable[Endpoint]) -> None:
        self._hosts_by_port.clear()
        self.add_endpoints(endpoints)

    def get_hosts(self, port: int) -> Collection[str | IpAddress]:
        return self._hosts_by_port.get(port, ())


class EgressPolicy:
    """Allows public addresses and the destinations in ``allowlist``, and always denies the service itself.

    Args:
        allowlist: Origins, hosts, ``host:port``, IP addresses and CIDR networks. A hostname matches any
            address that it resolves to, and an address matches any hostname that resolves to it.
        service_ports: The ports that the service listens on.
        local_addresses: This machine's addresses other than loopback. Defaults to its interface addresses.
        cluster_endpoints: The store and the nodes of the service's cluster, which are always denied.

    Raises:
        ValueError: An entry of ``allowlist`` is invalid.
    """

    def __init__(
        self,
        allowlist: Sequence[str] = (),
        service_ports: Collection[int] = (),
        local_addresses: Iterable[str] | None = None,
        cluster_endpoints: EndpointDenylist | None = None,
    ) -> None:
        if isinstance(allowlist, str):
            raise ValueError(f"The egress allowlist must be a list, got the string {allowlist!r}.")
        if local_addresses is None:
            local_addresses = list_interface_addresses()
        self._rules = [_parse_rule(entry) for entry in allowlist]
        self._service_ports = frozenset(service_ports)
        self._local_addresses = frozenset(map(_normalize_address, local_addresses))
        self._cluster_endpoints = cluster_endpoints or EndpointDenylist()

    def get_denial_reason(self, host: str, address: str, port: int) -> str | None:
        """Return why ``host``, which resolved to ``address``, is denied on ``port``, or None if allowed."""
        authority = format_authority(host, port)
        if port in self._service_ports and self.is_local_address(address):
            return f"{authority} is the service itself, which no page can reach."
        hostname, normalized = _normalize_hostname(host), _normalize_address(address)
        if self._is_cluster_endpoint(hostname, normalized, port):
            return f"{authority} is part of the service's cluster, which no page can reach."
        category = _find_non_public_category(normalized)
        if category is None or any(rule.matches(hostname, normalized, port) for rule in self._rules):
            return None
        # The message omits the address, so that a tenant cannot resolve internal hostnames.
        return f"{authority} is at {category} address, which is denied unless the operator allows it."

    def is_hostname_allowed(self, host: str, port: int) -> bool:
        """Return whether the allowlist names ``host``, and so allows every address that it resolves to."""
        hostname = _normalize_hostname(host)
        return any(rule.destination == hostname and rule.port in (None, port) for rule in self._rules)

    def is_external_address(self, address: str) -> bool:
        """Return whether ``address`` is public, and belongs to another machine."""
        return not (_find_non_public_category(_normalize_address(address)) or self.is_local_address(address))

    def is_local_address(self, address: str) -> bool:
        return self._is_local(_normalize_address(address))

    def _is_local(self, address: IpAddress) -> bool:
        return address.is_loopback or address.is_unspecified or address in self._local_addresses

    def _is_cluster_endpoint(self, hostname: str, address: IpAddress, port: int) -> bool:
        hosts = self._cluster_endpoints.get_hosts(port)
        if hostname in hosts or address in hosts:
            return True
        # A server on this machine may listen on all of its addresses.
        return self._is_local(address) and any(
            not isinstance(host, str) and self._is_local(host) for host in hosts
        )


def normalize_web_url(url: str) -> str:
    """Rewrite ``url`` so that Chromium and ``urlsplit`` parse the same scheme and host from it.

    Raises:
        ValueError: ``url`` is not an absolute http or https URL.
    """
    if match := _WEB_URL.fullmatch(re.sub(r"[\t\n\r]", "", url.strip(_CONTROLS_AND_SPACE))):
        scheme, authority, path, query_and_fragment = match.groups()
        normalized = f"{scheme.lower()}://{authority}" + path.replace("\\", "/") + query_and_fragment
        with suppress(ValueError):
            parts = urlsplit(normalized)
            if parts.hostname and parts.port != 0 and not re.search(r"[\x00-\x20<>^|]", parts.hostname):
                return normalized
    # The message omits the URL, which can contain a password or a token.
    raise ValueError("Only http and https URLs can be loaded. Use a URL like https://shop.example/.")


def format_authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _find_non_public_category(address: IpAddress) -> str | None:
    return next((name for network, name in _NON_PUBLIC_NETWORKS if address in network), None)


def _normalize_hostname(host: str) -> str:
    return host.lower().removesuffix(".")


def parse_endpoint(url: str, default_port: int | None = None) -> Endpoint:
    """Return the host and port of ``url``. ``default_port`` is required unless the scheme is a web scheme."""
    parts = urlsplit(url)
    return parts.hostname or "localhost", parts.port or default_port or _DEFAULT_PORTS.get(parts.scheme, 0)


def _normalize_address(text: str) -> IpAddress:
    """Parse an address without its zone id. Return the embedded IPv4 address if it has one."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64_NETWORK:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def list_interface_addresses() -> list[str]:
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    return [entry.address for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)]


def _parse_rule(entry: str) -> _AllowRule:
    text = entry.strip()
    with suppress(ValueError):
        return _AllowRule(ip_network(text if "/" in text else _normalize_address(text)), None)
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"//{text}")
        is_origin = parts.path in ("", "/") and not (parts.query or parts.fragment or "@" in parts.netloc)
        if is_origin and parts.hostname and parts.port != 0 and parts.scheme in ("", *_DEFAULT_PORTS):
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
            host = parts.hostname.encode("idna").decode().removesuffix(".")
            destination = host if _HOSTNAME.fullmatch(host) else ip_network(_normalize_address(host))
            return _AllowRule(destination, port)
    raise ValueError(
        "An egress entry must be an origin, a host, host:port, an IP address or a network like "
        f"10.1.0.0/16, got {entry!r}."
    )
