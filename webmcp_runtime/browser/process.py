"""A launched browser process: its exit status, memory use and stderr."""

import socket
import sys
from contextlib import suppress

import trio
lazy import psutil

if sys.platform == "win32":
    from webmcp_runtime.browser.group_windows import ProcessGroup as ProcessGroup
else:
    from webmcp_runtime.browser.group_posix import ProcessGroup as ProcessGroup

_STDERR_TAIL_BYTES = 8192
_STDERR_TAIL_LINES = 20
_STDERR_DRAIN_SECONDS = 0.25


class BrowserProcess:
    """A browser that `launch_browser` started and will stop.

    Attributes:
        pid: The process that was started. Where the binary is a wrapper script, it can be the browser's
            parent.
        endpoint: A socket that carries NUL-delimited CDP, or a ``ws://`` URL. The caller does the
            socket's I/O, and `launch_browser` closes it.
    """

    endpoint: socket.socket | str

    def __init__(self, process: trio.Process, group: ProcessGroup) -> None:
        self.pid = process.pid
        self._process = process
        self._group = group
        self._stderr_tail = b""
        self._stderr_closed = trio.Event()
        self._reader_scope = trio.CancelScope()
        # A nursery here would wrap the caller's exceptions in exception groups.
        trio.lowlevel.spawn_system_task(self._read_stderr)

    @property
    def returncode(self) -> int | None:
        """The exit status, or None while the browser runs."""
        return self._process.returncode

    async def wait(self) -> int:
        """Wait for the browser to exit, and return its status. Any number of tasks may wait."""
        status = await self._process.wait()
        with trio.move_on_after(_STDERR_DRAIN_SECONDS):
            await self._stderr_closed.wait()
        return status

    def kill(self) -> None:
        """Kill the browser and its descendants immediately. This is idempotent, also after it has exited."""
        self._group.kill()

    def measure_memory_bytes(self) -> int:
        """Return the process tree's PSS if the OS reports it, or else its RSS. This blocks."""
        processes = []
        with suppress(psutil.Error):
            if self.returncode is None:  # After it is reaped, the pid can be reused.
                root = psutil.Process(self.pid)
                processes = [root, *root.children(recursive=True)]
        total_bytes = 0
        for process in processes:
            with suppress(psutil.Error):  # A renderer can exit at any time.
                used_bytes = process.memory_info().rss
                if sys.platform == "linux":
                    with suppress(psutil.AccessDenied):  # A sandboxed process can hide its maps.
                        used_bytes = process.memory_full_info().pss
                total_bytes += used_bytes
        return total_bytes

    def get_stderr_tail(self) -> str:
        """Return the last lines of stderr. After `wait`, they include the final output."""
        return "\n".join(self._stderr_tail.decode(errors="replace").splitlines()[-_STDERR_TAIL_LINES:])

    async def aclose(self) -> None:
        """Kill the process tree and wait for it to exit. `launch_browser` calls this."""
        self.kill()
        try:
            await self._process.wait()
            # Every descendant inherits stderr, so after EOF no process can write to the profile.
            await self._stderr_closed.wait()
        finally:
            self._reader_scope.cancel()

    async def _read_stderr(self) -> None:
        assert self._process.stderr is not None
        try:
            # An unhandled exception in a system task would abort the trio run.
            with self._reader_scope, suppress(trio.BrokenResourceError):
                async with self._process.stderr as stderr:
                    async for chunk in stderr:
                        self._stderr_tail = (self._stderr_tail + chunk)[-_STDERR_TAIL_BYTES:]
        finally:
            self._stderr_closed.set()
