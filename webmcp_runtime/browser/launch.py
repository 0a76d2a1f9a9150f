"""Launches a browser, and removes its processes and files afterwards."""

import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from webmcp_runtime.browser.flags import build_browser_flags
from webmcp_runtime.browser.process import BrowserProcess, ProcessGroup
from webmcp_runtime.browser.profiles import create_profile, remove_stale_profiles
from webmcp_runtime.errors import BrowserStartError

_PORT_TIMEOUT_SECONDS = 30.0
_PORT_POLL_SECONDS = 0.02
_CLEANUP_TIMEOUT_SECONDS = 5.0

# Chromium reads CDP from descriptor 3 and writes it to 4. Python can place a child's descriptors only at
# 0 to 2 without preexec_fn, which is unsafe with threads, so a shell duplicates the socket from stdin.
# The shell reads a line first, so that the browser inherits the scheduling policy that is set on the shell.
_STDIN_AS_CDP_PIPE = ("/bin/sh", "-c", 'read -r _; exec "$@" 3<&0 4<&0 </dev/null', "sh")

# A full Chromium aborts unless the path of a socket that it creates under TMPDIR fits in 104 bytes.
_MAX_TMPDIR_BYTES = 55


@asynccontextmanager
async def launch_browser(
    binary: Path, *, headless: bool = True, args: Sequence[str] = (), pipe: bool = os.name == "posix"
) -> AsyncIterator[BrowserProcess]:
    """Run a browser with WebMCP enabled, a new profile and no tabs.

    Leaving the block kills its whole process tree and removes its files, even under cancellation. The
    tree is also killed if this process exits. Exceptions from the block propagate unchanged.

    With ``pipe``, this does not wait for the browser to be ready. A browser that fails to start closes
    the socket; `BrowserProcess.wait` and then `BrowserProcess.get_stderr_tail` give the cause.

    Raises:
        BrowserError: The process could not be created or, without ``pipe``, opened no port.
    """
    async with AsyncExitStack() as stack:
        try:
            browser = await _start_browser(stack, binary, args, headless=headless, pipe=pipe)
        except OSError as error:
            raise BrowserStartError(f"Could not start {binary}: {error}.") from error
        yield browser


async def _start_browser(
    stack: AsyncExitStack, binary: Path, args: Sequence[str], *, headless: bool, pipe: bool
) -> BrowserProcess:
    await trio.to_thread.run_sync(remove_stale_profiles)
    profile = await trio.to_thread.run_sync(create_profile)
    remove_profile = partial(trio.to_thread.run_sync, profile.remove, abandon_on_cancel=True)
    stack.push_async_callback(_run_cleanup_step, remove_profile)

    is_root = sys.platform != "win32" and os.geteuid() == 0
    flags = build_browser_flags(profile.path, headless=headless, pipe=pipe, root=is_root, args=args)
    command = [str(binary), *flags]

    group = await ProcessGroup.open()
    stack.push_async_callback(_run_cleanup_step, group.aclose)
    spawn = partial(
        group.spawn, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=_build_environment(profile.path)
    )
    if pipe:
        parent_socket, child_socket = socket.socketpair()
        stack.enter_context(parent_socket)
        with child_socket:
            process = await spawn([*_STDIN_AS_CDP_PIPE, *command], stdin=child_socket)
        if headless:
            _schedule_as_batch(process.pid)
        parent_socket.sendall(b"\n")
    else:
        process = await spawn(command, stdin=subprocess.DEVNULL)
    browser = BrowserProcess(process, group)
    stack.push_async_callback(_run_cleanup_step, browser.aclose)
    browser.endpoint = parent_socket if pipe else await _wait_for_websocket_url(browser, binary, profile.path)
    return browser


def _schedule_as_batch(pid: int) -> None:
    """Stop its threads from preempting each other at every message, which saves a third of the switches."""
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it.
            os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def _build_environment(profile: Path) -> dict[str, str]:
    """Return this process's environment, with temporary files and crash dumps redirected to ``profile``."""
    # The service's variables hold its keys and its store's password, and the browser runs untrusted pages.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("WEBMCP_RUNTIME_")
    }
    environment["BREAKPAD_DUMP_LOCATION"] = str(profile / "Crash Reports")
    if sys.platform == "win32":
        return {**environment, "TEMP": str(profile), "TMP": str(profile)}
    return {**environment, "TMPDIR": str(profile) if len(bytes(profile)) <= _MAX_TMPDIR_BYTES else "/tmp"}


async def _wait_for_websocket_url(browser: BrowserProcess, binary: Path, profile: Path) -> str:
    problem = f"opened no debugging port within {_PORT_TIMEOUT_SECONDS:g} s"
    with trio.move_on_after(_PORT_TIMEOUT_SECONDS):
        while browser.returncode is None:
            # The file is missing, locked (on Windows) or empty until the browser has written it.
            with suppress(OSError, ValueError):
                port, path = (await trio.Path(profile, "DevToolsActivePort").read_text()).split()
                return f"ws://127.0.0.1:{port}{path}"
            await trio.sleep(_PORT_POLL_SECONDS)
        problem = f"exited with status {await browser.wait()} while starting"
    raise BrowserStartError(f"{binary} {problem}.", browser.get_stderr_tail())


async def _run_cleanup_step(step: Callable[[], Awaitable[None]]) -> None:
    with trio.move_on_after(_CLEANUP_TIMEOUT_SECONDS, shield=True):
        await step()
