"""Converts a page argument to a URL, and detects a URL that leads to an HTTP error page."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import trio
from cyclopts import Parameter

from webmcp_runtime import Tab
from webmcp_runtime.cli.errors import CommandError, UsageError

PageArgument = Annotated[str, Parameter(help="The page: a URL, with or without its scheme, or an HTML file.")]

_URL_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://|(about|data|file):", re.IGNORECASE)
_FILE_PATH = re.compile(r"[./~\\]|[a-z]:[/\\]|[^/?#]*\.x?html?$", re.IGNORECASE)
_HTTP_STATUS_EXPRESSION = "performance.getEntriesByType('navigation')[0].responseStatus"


def resolve_page_url(argument: str) -> str:
    """Return an absolute URL. Raise ``UsageError`` if ``argument`` is neither a URL nor an existing file."""
    argument = argument.strip()
    if _URL_SCHEME.match(argument):
        return argument
    # Unlike Path's methods, these functions accept a name that is too long for a file, and an unknown ~user.
    for filename in (argument, re.split("[?#]", argument)[0]):
        if os.path.isfile(path := os.path.expanduser(filename)):  # noqa: PTH111, PTH113
            return Path(path).resolve().as_uri() + argument.removeprefix(filename)
    if _FILE_PATH.match(argument):
        raise UsageError(f"There is no file {argument!r}. Pass the path of an HTML file, or a URL.")
    try:
        parts = urlsplit(f"//{argument}")
        host, _ = parts.hostname, parts.port  # Reading the port validates it.
    except ValueError:
        host = None
    if not host or " " in host:
        raise UsageError(f"Expected a file or a URL such as localhost:3000/shop, got {argument!r}.")
    return f"{'http' if _is_ip_or_localhost(host) else 'https'}://{argument}"


async def raise_for_http_status(tab: Tab) -> None:
    """Raise ``CommandError`` for an HTTP error page, which would be mistaken for a page without tools."""
    with trio.move_on_after(1):
        match await tab.cdp("Runtime.evaluate", {"expression": _HTTP_STATUS_EXPRESSION}):
            case {"result": {"value": int(status)}} if status >= 400:
                raise CommandError(f"{tab.url} responded with HTTP status {status}. Check the URL.")


def _is_ip_or_localhost(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return True
