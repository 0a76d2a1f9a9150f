"""A process group that cannot outlive this process."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

import trio

assert sys.platform != "win32"

# The reaper's stdin closes when this process exits for any reason. A responsive browser exits when its CDP
# pipe closes, but a hung browser or one that listens on a port does not. The kernel sends SIGHUP and SIGCONT
# to a stopped group that loses its parent, so the reaper must ignore SIGHUP.
_REAPER_SCRIPT = "trap '' HUP INT TERM; read -r _; kill -s KILL 0"


class ProcessGroup:
    """A group led by a small reaper process, which kills the group when this process exits.

    The reaper is not waited for before `aclose`, so until then the group id cannot be reused.
    This is never the terminal's foreground group, so Ctrl-C does not reach it.
    """

    def __init__(self, reaper: trio.Process) -> None:
        self._reaper = reaper
        self._is_killed = False

    @classmethod
    async def open(cls) -> Self:
        reaper = await trio.lowlevel.open_process(
            ["/bin/sh", "-c", _REAPER_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        return cls(reaper)

    async def spawn(self, command: Sequence[str], **options: Any) -> trio.Process:
        """Start a process whose descendants are in the group too."""
        return await trio.lowlevel.open_process(command, process_group=self._reaper.pid, **options)

    def kill(self) -> None:
        if not self._is_killed:
            self._is_killed = True
            # macOS returns EPERM if the group contains only zombies.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._reaper.pid, signal.SIGKILL)

    async def aclose(self) -> None:
        self.kill()
        assert self._reaper.stdin is not None
        await self._reaper.stdin.aclose()
        await self._reaper.wait()
