"""Launching and stopping real browsers."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil
import pytest
import trio
from trio_websocket import open_websocket_url

from tests.support.executables import write_executable
from tests.support.helpers import signal_processes
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.browser.launch import launch_browser
from webmcp_runtime.browser.profiles import remove_stale_profiles
from webmcp_runtime.errors import BrowserError

OFFLINE_ARGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
TIMEOUT_SECONDS = 60  # Only a failing test reaches this.


@pytest.fixture(autouse=True)
def temp_directory(tmp_path, monkeypatch):
    """Use a temporary directory with a short path. `tmp_path` comes first, so that it is not inside this one."""
    directory = tempfile.mkdtemp(dir="/tmp")
    monkeypatch.setenv("TMPDIR", directory)
    monkeypatch.setattr(tempfile, "tempdir", directory)
    yield Path(directory)
    shutil.rmtree(directory)


@pytest.fixture(params=["shell", "full"])
def binary(request, monkeypatch):
    if request.param == "full":
        monkeypatch.delenv("WEBMCP_RUNTIME_BROWSER", raising=False)
    return find_browser(headless=request.param == "shell")


@asynccontextmanager
async def open_cdp_client(browser):
    """Yield a function that sends a CDP command, without using the runtime's own client."""
    ids = itertools.count(1)
    buffer = bytearray()

    async def send(method, session=None, **params):
        message = {"id": next(ids), "method": method, "params": params}
        if session:
            message["sessionId"] = session
        await stream.send_all(json.dumps(message).encode() + b"\0")
        while True:
            while (end := buffer.find(0)) < 0:
                chunk = await stream.receive_some()
                assert chunk, browser.get_stderr_tail()
                buffer.extend(chunk)
            reply = json.loads(buffer[:end])
            del buffer[: end + 1]
            if reply.get("id") == message["id"]:
                return reply["result"]

    with trio.fail_after(TIMEOUT_SECONDS):
        async with trio.SocketStream(trio.socket.from_stdlib_socket(browser.endpoint.dup())) as stream:
            yield send


async def wait_for_startup(browser):
    """Wait until the browser responds, and return its processes."""
    async with open_cdp_client(browser) as send:
        await send("Target.createTarget", url="about:blank")
    return list_process_tree(browser.pid)


def list_process_tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


async def assert_processes_exit(processes):
    # They are not children of this process, so there is no portable event to wait for.
    with trio.move_on_after(TIMEOUT_SECONDS):
        while any(map(is_alive, processes)):
            await trio.sleep(0.01)
    running_processes = list(filter(is_alive, processes))
    signal_processes(running_processes, signal.SIGKILL)
    assert not running_processes


PARENT_SCRIPT = """
import os, sys, trio
from webmcp_runtime.browser.launch import launch_browser

async def main():
    async with launch_browser(sys.argv[1], pipe=sys.argv[2] == "pipe", args=sys.argv[3:]) as browser:
        if sys.argv[2] == "pipe":
            browser.endpoint.sendall(b'{"id": 1, "method": "Browser.getVersion"}\\0')
            browser.endpoint.recv(1)
        os.write(1, b"%d" % browser.pid)  # Use one write, because the reader then closes the pipe.
        await trio.sleep_forever()

trio.run(main)
"""


async def test_launch_with_user_data_dir_is_rejected(temp_directory):
    with pytest.raises(BrowserError, match="connect to it"):
        async with launch_browser(
            find_browser(), args=[*OFFLINE_ARGS, f"--user-data-dir={temp_directory / 'profile'}"]
        ):
            pass
    assert not list(temp_directory.iterdir())


async def test_launch_has_webmcp_and_no_tabs_and_cleans_up_on_exit(binary, temp_directory, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("<p>Hello")
    async with launch_browser(binary, args=[*OFFLINE_ARGS, "--enable-features=Other"]) as browser:
        async with open_cdp_client(browser) as send:
            for _ in range(2):  # The browser outlives its last tab.
                targets = (await send("Target.getTargets"))["targetInfos"]
                assert not [target for target in targets if target["type"] == "page"]
                context = await send("Target.createBrowserContext")
                target = await send("Target.createTarget", url="about:blank", **context)
                session = (await send("Target.attachToTarget", flatten=True, **target))["sessionId"]
                await send("Page.navigate", session, url=page.as_uri())
                reply = await send("Runtime.evaluate", session, expression="typeof document.modelContext")
                assert reply["result"]["value"] == "object"
                await send("Target.disposeBrowserContext", **context)
        processes = list_process_tree(browser.pid)
        assert browser.measure_memory_bytes() > 20 * 2**20
        assert os.getpgid(browser.pid) != os.getpgrp(), "Ctrl-C is sent to this process's whole group"
    await assert_processes_exit(processes)
    assert browser.endpoint.fileno() == -1
    assert browser.measure_memory_bytes() == 0
    assert not list(temp_directory.iterdir())


async def test_launch_without_pipe_returns_websocket_endpoint(binary):
    async with (
        launch_browser(binary, args=OFFLINE_ARGS, pipe=False) as browser,
        open_websocket_url(browser.endpoint) as connection,
    ):
        await connection.send_message('{"id": 1, "method": "Browser.getVersion"}')
        assert "Chrome" in json.loads(await connection.get_message())["result"]["product"]


async def test_cancellation_kills_stopped_browser(binary, temp_directory):
    with trio.CancelScope() as scope:
        async with launch_browser(binary, args=OFFLINE_ARGS) as browser:
            processes = await wait_for_startup(browser)
            signal_processes(processes, signal.SIGSTOP)
            scope.cancel()
            await trio.sleep_forever()
    await assert_processes_exit(processes)
    assert not list(temp_directory.iterdir())


async def test_kill_terminates_process_tree_and_is_idempotent():
    async with launch_browser(find_browser(), args=OFFLINE_ARGS) as browser:
        processes = await wait_for_startup(browser)
        browser.kill()
        assert await browser.wait() == -signal.SIGKILL
        browser.kill()
        await assert_processes_exit(processes)
    browser.kill()


async def test_launch_exception_in_block_is_not_wrapped():
    with pytest.raises(FileNotFoundError, match="from the block"):
        async with launch_browser(find_browser(), args=OFFLINE_ARGS):
            raise FileNotFoundError("from the block")


async def test_launch_with_long_tmpdir_starts_and_cleans_up(temp_directory, monkeypatch):
    long_directory = temp_directory / ("x" * 100)
    long_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(long_directory))
    monkeypatch.setattr(tempfile, "tempdir", str(long_directory))
    monkeypatch.delenv("WEBMCP_RUNTIME_BROWSER", raising=False)
    async with launch_browser(find_browser(headless=False), args=OFFLINE_ARGS) as browser:
        await wait_for_startup(browser)
        [link] = long_directory.glob("*/SingletonSocket")
        socket_directory = link.readlink().parent
    assert not socket_directory.exists()
    assert not list(long_directory.iterdir())


async def test_large_stderr_output_is_drained_and_truncated(tmp_path):
    noisy = write_executable(tmp_path / "noisy", "head -c 5000000 /dev/zero >&2; echo the end >&2; exit 3")
    async with launch_browser(noisy) as browser:
        with trio.fail_after(TIMEOUT_SECONDS):
            assert await browser.wait() == 3
        assert browser.get_stderr_tail().endswith("the end")
        assert len(browser.get_stderr_tail()) < 10_000


async def test_launch_failure_without_pipe_includes_stderr(tmp_path, temp_directory):
    broken = write_executable(tmp_path / "broken", "echo libnss3.so is missing >&2; exit 127")
    with pytest.raises(BrowserError, match=r"(?s)status 127.*libnss3\.so is missing"):
        async with launch_browser(broken, pipe=False):
            pass
    assert not list(temp_directory.iterdir())


async def test_launch_without_debugging_port_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr("webmcp_runtime.browser.launch._PORT_TIMEOUT_SECONDS", 0)
    with pytest.raises(BrowserError, match="opened no debugging port"):
        async with launch_browser(write_executable(tmp_path / "unresponsive", "sleep 600"), pipe=False):
            pass


async def test_headless_launch_sets_batch_scheduling_only_for_browser(binary):
    async with launch_browser(binary, args=OFFLINE_ARGS) as browser:
        root, *descendants = await wait_for_startup(browser)
        policies = set()
        for process in descendants:
            with suppress(ProcessLookupError):
                policies.add(os.sched_getscheduler(process.pid))
        assert policies == {os.sched_getscheduler(root.pid)} == {os.SCHED_BATCH}
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


@pytest.mark.parametrize("transport", ["pipe", "port"])
async def test_killed_parent_process_terminates_stopped_browser(binary, transport, temp_directory, tmp_path):
    command = [sys.executable, "-c", PARENT_SCRIPT, binary, transport, *OFFLINE_ARGS]
    parent = await trio.lowlevel.open_process(command, stdout=subprocess.PIPE)
    try:
        async with parent.stdout:
            with trio.fail_after(TIMEOUT_SECONDS):
                pid = int(await parent.stdout.receive_some())
        processes = list_process_tree(parent.pid)
        # A stopped browser cannot exit when its pipe closes.
        signal_processes(list_process_tree(pid), signal.SIGSTOP)
        remove_stale_profiles()
        [profile] = temp_directory.iterdir()
    finally:
        parent.kill()
        await parent.wait()
    await assert_processes_exit(processes)

    assert profile.exists()
    async with launch_browser(write_executable(tmp_path / "next")):
        assert not profile.exists()
