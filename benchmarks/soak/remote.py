"""A browser that the runtime connects to through a loopback proxy, which can close or stall connections."""

from contextlib import suppress
from functools import partial
from typing import NoReturn
from urllib.parse import urlsplit

import trio

from benchmarks.fixtures.browser import BROWSER_ARGS
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.browser.launch import launch_browser


class RemoteBrowser:
    """A browser that is relaunched when it exits. `endpoint` is the proxy's URL, so it does not change."""

    def __init__(self) -> None:
        self.endpoint = ""
        self.pid = 0
        self._browser_port = 0
        # For the cancel scope of each connection, the time until which that connection is stalled.
        self._stall_deadlines: dict[trio.CancelScope, float] = {}

    @property
    def has_active_connection(self) -> bool:
        return any(deadline <= trio.current_time() for deadline in self._stall_deadlines.values())

    async def serve_forever(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as nursery:
            await nursery.start(self._supervise_browser)
            [listener] = await nursery.start(
                partial(trio.serve_tcp, self._relay_connection, 0, host="127.0.0.1")
            )
            self.endpoint = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
            task_status.started()

    def close_connections(self) -> None:
        for scope in self._stall_deadlines:
            scope.cancel()

    def stall_connections(self, seconds: float) -> None:
        """Delay the data of the open connections for `seconds`. New connections are not affected."""
        self._stall_deadlines = dict.fromkeys(self._stall_deadlines, trio.current_time() + seconds)

    async def _supervise_browser(self, task_status: trio.TaskStatus[None]) -> NoReturn:
        while True:
            async with launch_browser(find_browser(), args=BROWSER_ARGS, pipe=False) as browser:
                self.pid = browser.pid
                self._browser_port = urlsplit(browser.endpoint).port
                task_status.started()
                task_status = trio.TASK_STATUS_IGNORED
                await browser.wait()

    async def _relay_connection(self, client_stream: trio.SocketStream) -> None:
        async def relay_bytes(source: trio.SocketStream, destination: trio.SocketStream) -> None:
            with suppress(trio.BrokenResourceError):
                async for data in source:
                    await trio.sleep_until(self._stall_deadlines[scope])
                    await destination.send_all(data)
            await trio.sleep_until(self._stall_deadlines[scope])
            scope.cancel()

        with trio.CancelScope() as scope, suppress(OSError):
            async with (
                await trio.open_tcp_stream("127.0.0.1", self._browser_port) as browser_stream,
                trio.open_nursery() as nursery,
            ):
                self._stall_deadlines[scope] = 0
                nursery.start_soon(relay_bytes, client_stream, browser_stream)
                nursery.start_soon(relay_bytes, browser_stream, client_stream)
        self._stall_deadlines.pop(scope, None)
