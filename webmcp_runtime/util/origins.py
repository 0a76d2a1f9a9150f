"""Parses URLs into origins, serialized as a browser serializes them."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

OPAQUE_ORIGIN = "null"
_DEFAULT_PORTS = {"http": 80, "https": 443}
_LOOPBACK_HOST = re.compile(r"(.*\.)?localhost|::1|127(\.[0-9]+){1,3}")


def parse_origin(url: str) -> str:
    """Return the origin of ``url``. Raises ``ValueError`` unless it is an http, https or file URL."""
    parts = urlsplit(url.strip())
    if parts.scheme == "file":
        return "file://"
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or "*" in parts.netloc:
        raise ValueError(f"{url!r} is not an origin. Use the form 'https://shop.example'.")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname.encode("idna").decode()
    port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}"


def get_origin_or_opaque(url: str) -> str:
    """Return the origin of ``url``, or `OPAQUE_ORIGIN` if `parse_origin` rejects it."""
    try:
        return parse_origin(url)
    except ValueError:
        return OPAQUE_ORIGIN


def parse_secure_origins(option: str, urls: Iterable[str]) -> tuple[str, ...]:
    """Return the origins of ``urls``, which WebMCP requires to be secure. Errors name ``option``."""
    if isinstance(urls, str):
        raise TypeError(f"{option} must be a list of origins, not one string.")
    origins = tuple(map(parse_origin, urls))
    for origin in origins:
        host = urlsplit(origin).hostname or "localhost"
        if not (origin.startswith("https:") or _LOOPBACK_HOST.fullmatch(host)):
            raise ValueError(f"{option} accepts only https and local origins, got {origin!r}.")
    return origins
