"""The documents that a catalog applies to if it has no ``origins``."""

import os.path
from urllib.parse import unquote, urlsplit

from webmcp_runtime.util.origins import OPAQUE_ORIGIN

_FILE_ORIGIN = "file://"


def get_default_scope(origin: str, url: str) -> str | None:
    """Return ``origin``, or None if it is opaque. All files share one origin, so a file gets its path."""
    if origin == _FILE_ORIGIN:
        return _FILE_ORIGIN + os.path.normpath(unquote(urlsplit(url).path))
    return None if origin == OPAQUE_ORIGIN else origin
