"""The ``match`` option, which selects the URL paths on which a defined tool is registered."""

import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote, urlsplit

type PathMatch = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]


def match_path(match: PathMatch, path: str) -> bool:
    """Return whether a URL path matches a tool's ``match`` option.

    Args:
        match: A pattern, a compiled regular expression to search for, or a sequence of alternatives. A
            pattern is case-sensitive, covers the whole path, and ignores a trailing slash. ``:name`` matches
            one segment, a final ``*`` matches any number of segments, and other text is literal.
        path: The path, with or without percent-encoding.
    """
    if isinstance(match, re.Pattern):
        return match.search(path) is not None
    if isinstance(match, str):
        return _compile_pattern(match).fullmatch(_decode_path(path).rstrip("/")) is not None
    return any(match_path(alternative, path) for alternative in match)


def _decode_path(path: str) -> str:
    """Decode percent-encoding, except that an encoded slash stays within its segment."""
    return "/".join(unquote(part).replace("/", "%2F") for part in path.split("/")) if "%" in path else path


@lru_cache(maxsize=4096)
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    if pattern == "*":
        return re.compile(".*", re.DOTALL)
    segments = _decode_path(pattern).rstrip("/").split("/")
    suffix = "(?:/.*)?" if segments[-1] == "*" else ""
    prefix_segments = segments[:-1] if suffix else segments
    parts = ("[^/]+" if part.startswith(":") and part[1:] else re.escape(part) for part in prefix_segments)
    return re.compile("/".join(parts) + suffix, re.DOTALL)


def get_route_path(url: str) -> str:
    """Return the path that ``match`` applies to: the hash route of ``url`` if it has one, else its path."""
    parts = urlsplit(url)
    return parts.fragment.partition("?")[0] if parts.fragment.startswith("/") else parts.path or "/"
