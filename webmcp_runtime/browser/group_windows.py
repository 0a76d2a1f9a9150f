"""A Windows job object that cannot outlive this process."""

import ctypes
import subprocess
import sys
from collections.abc import Sequence
from ctypes import wintypes
from typing import Any, Self

import trio

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0100 | 0x0001

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE
_kernel32.OpenProcess.restype = wintypes.HANDLE


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are set."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class ProcessGroup:
    """A job whose processes Windows kills when its handle closes, which includes this process's exit."""

    def __init__(self, job: wintypes.HANDLE) -> None:
        self._job: wintypes.HANDLE | None = job

    @classmethod
    async def open(cls) -> Self:
        job = wintypes.HANDLE(_check_result(_kernel32.CreateJobObjectW(None, None)))
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
        _check_result(
            _kernel32.SetInformationJobObject(
                job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
        )
        return cls(job)

    async def spawn(self, command: Sequence[str], **options: Any) -> trio.Process:
        """Start a process whose descendants are in the job too. Ctrl-C does not reach them."""
        process = await trio.lowlevel.open_process(
            command, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options
        )
        handle = wintypes.HANDLE(_kernel32.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, process.pid))
        try:
            _check_result(_kernel32.AssignProcessToJobObject(self._job, handle))
        except OSError:
            process.kill()
            raise
        finally:
            _kernel32.CloseHandle(handle)
        return process

    def kill(self) -> None:
        if self._job is not None:
            _kernel32.CloseHandle(self._job)
            self._job = None

    async def aclose(self) -> None:
        self.kill()


def _check_result(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
