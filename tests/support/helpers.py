"""Functions and markers that many tests share."""

import signal
from contextlib import suppress

import psutil
import pytest
import trio

from tests.site import BROWSER_ARGS
from webmcp_runtime import CdpError, WebToolError


async def evaluate(tab, expression):
    """Evaluate ``expression`` in the main world of the top frame."""
    reply = await tab.cdp(
        "Runtime.evaluate", {"expression": expression, "awaitPromise": True, "returnByValue": True}
    )
    assert "exceptionDetails" not in reply, reply["exceptionDetails"]
    return reply["result"].get("value")


async def capture_error(awaitable):
    with pytest.raises(WebToolError) as caught:
        await awaitable
    return caught.value


def summarize_error(error):
    assert isinstance(error, WebToolError), error
    return error.code, error.may_have_run


def list_tool_names(tab, **options):
    return [tool.name for tool in tab.tools(**options)]


async def wait_for_event(events, type):
    async for event in events:
        if event.type == type:
            return event
    raise AssertionError(f"the stream ended without {type}")


async def collect_events_until(events, type):
    seen = []
    async for event in events:
        seen.append(event)
        if event.type == type:
            return seen
    raise AssertionError(f"the stream ended without {type}")


class BackgroundCall:
    """A call in a background task. `start` returns once the call is submitted."""

    @classmethod
    async def start(cls, nursery, function, *args, **options):
        self = cls()
        self.done = trio.Event()
        self.scope = trio.CancelScope()
        self.outcome = None

        async def run(task_status):
            task_status.started()
            with self.scope:
                try:
                    self.outcome = await function(*args, **options)
                except WebToolError as error:
                    self.outcome = error
            self.done.set()

        await nursery.start(run)
        return self

    async def wait(self):
        await self.done.wait()
        return self.outcome


direct_only = pytest.mark.parametrize("dispatch", ["auto"])
native_only = pytest.mark.parametrize("dispatch", ["native"])


async def crash_renderer(tab):
    with pytest.raises(CdpError):
        await tab.cdp("Page.crash")


def list_browser_processes(runtime, session):
    [pid] = [browser.pid for browser in runtime.statistics().browsers if browser.id == session.browser]
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def signal_processes(processes, number=signal.SIGKILL):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def record_commands(tab):
    """Return a list that collects the later commands to the tab's browser, except the periodic ones."""
    connection, sent = tab._page.target.cdp_session.connection, []
    write = connection.write
    periodic = (b"Storage.getCookies", b"Runtime.getIsolateId", b"Browser.getVersion", b"Network.disable")

    def record(message):
        if not any(method in message for method in periodic):
            sent.append(message)
        write(message)

    connection.write = record
    return sent


def create_runtime_fixture_with_and_without_webmcp():
    """A `runtime` fixture whose browser has WebMCP, and then one whose browser lacks it."""

    @pytest.fixture(params=["with WebMCP", "without"])
    async def runtime(request, start_runtime):
        flags = ["--disable-blink-features=WebMCP"] if request.param == "without" else []
        async with start_runtime(browser_args=BROWSER_ARGS + flags) as runtime:
            yield runtime

    return runtime


def both_interfaces():
    """The fixture that runs a module's tests on the local runtime, and through a service."""

    @pytest.fixture(params=["local", "service"])
    def interface(request):
        return request.param

    return interface
