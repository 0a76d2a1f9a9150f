"""A real browser that is already running, for tests of ``connect=``."""

from contextlib import asynccontextmanager
from unittest.mock import patch

from tests.site import BROWSER_ARGS
from webmcp_runtime.browser import launch
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.browser.flags import build_browser_flags
from webmcp_runtime.cdp.connection import Connection
from webmcp_runtime.net.websocket import open_websocket
from webmcp_runtime.util.tasks import open_background_nursery


@asynccontextmanager
async def open_remote_browser(binary=None, *, without=()):
    """Yield a browser whose `endpoint` is a ws:// URL. `without` lists the default flags to omit."""

    def build_flags(*args, **options):
        return [flag for flag in build_browser_flags(*args, **options) if not flag.startswith(tuple(without))]

    with patch.object(launch, "build_browser_flags", build_flags):
        manager = launch.launch_browser(find_browser(binary), args=BROWSER_ARGS, pipe=False)
        async with manager as browser:
            yield browser


def get_http_address(endpoint):
    return "http://" + endpoint.split("/")[2]


@asynccontextmanager
async def open_user_connection(endpoint):
    """Yield a second CDP connection, which acts as the browser's user."""
    async with open_websocket(endpoint, {}) as transport, open_background_nursery() as nursery:
        connection = Connection(transport)
        nursery.start_soon(connection.run)
        yield connection
