"""Injects the faults of a soak test. They affect only descendants of this process."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from random import Random
from signal import SIGCONT, SIGKILL, SIGSTOP, Signals

import psutil
import trio

from benchmarks.fixtures.browser import find_main_process
from benchmarks.soak.calls import CallGenerator
from benchmarks.soak.remote import RemoteBrowser
from benchmarks.soak.results import SoakResults
from webmcp_runtime import Pool, Runtime

type Fault = Callable[[], Awaitable[None]]

FAULT_KIND_COUNT = 13  # The length of `FaultInjector.faults`.

_SHORT_STALL_SECONDS = 2.0
_LONG_STALL_SECONDS = Pool().hung_after * 2
_MAX_INJECTION_ATTEMPTS = 30


def _send_signal(process: psutil.Process, signal: Signals) -> None:
    with suppress(psutil.NoSuchProcess):  # psutil also raises this if the pid has been reused.
        process.send_signal(signal)


def _list_renderers_by_age() -> list[psutil.Process]:
    """Return the renderer processes that are not stopped, oldest first."""
    renderers = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "--type=renderer" in " ".join(process.cmdline()) and process.status() != psutil.STATUS_STOPPED:
                renderers.append(process)
    return sorted(renderers, key=psutil.Process.create_time)


class _NoFaultTargetError(Exception):
    """No process or tab is available for the fault, because other faults affect them."""


class FaultInjector:
    """Injects faults into renderers, browsers and connections at a fixed rate.

    Attributes:
        faults: The function that injects each kind of fault.
        stopped_processes: The processes that are never resumed, which the runtime must kill.
    """

    def __init__(
        self,
        runtime: Runtime,
        remote_browsers: list[RemoteBrowser],
        generator: CallGenerator,
        results: SoakResults,
        random: Random,
    ) -> None:
        self._runtime = runtime
        self._remote_browsers = remote_browsers
        self._generator = generator
        self._results = results
        self._random = random
        self._tabs = cycle(generator.users_by_tab)
        self.stopped_processes: list[psutil.Process] = []
        self._tab_faults: dict[str, Fault] = {
            "kill a renderer": partial(self._signal_renderer, SIGKILL),
            "stop a renderer briefly": partial(self._signal_renderer, SIGSTOP, _SHORT_STALL_SECONDS),
            "stop a renderer permanently": partial(self._signal_renderer, SIGSTOP),
            "run an infinite loop": self._run_infinite_loop,
        }
        self._browser_faults: dict[str, Fault] = {
            "kill a launched browser": partial(self._signal_browser, SIGKILL),
            "stop a launched browser briefly": partial(self._signal_browser, SIGSTOP, _SHORT_STALL_SECONDS),
            "stop a launched browser permanently": partial(self._signal_browser, SIGSTOP),
            "recycle a browser": self._recycle_browser,
            "kill a remote browser": partial(self._kill_remote_browser, 0),
            "stop a remote browser permanently": partial(self._kill_remote_browser, _LONG_STALL_SECONDS),
            "disconnect a socket": self._disconnect_socket,
            "stall a socket briefly": partial(self._stall_socket, _SHORT_STALL_SECONDS),
            "stall a socket beyond hung_after": partial(self._stall_socket, _LONG_STALL_SECONDS),
        }
        self.faults = self._tab_faults | self._browser_faults
        assert len(self.faults) == FAULT_KIND_COUNT

    async def inject_faults(self, fault_count: int, seconds: float) -> None:
        """Inject `fault_count` faults in `seconds`. A tenth, and at least one per kind, affect a browser."""
        browser_fault_count = max(fault_count // 10, len(self._browser_faults))
        kinds = list(islice(cycle(self._browser_faults), browser_fault_count))
        kinds += islice(cycle(self._tab_faults), fault_count - browser_fault_count)
        self._random.shuffle(kinds)
        start_time = trio.current_time()
        async with trio.open_nursery() as nursery:
            for index, kind in enumerate(kinds):
                await trio.sleep_until(start_time + seconds * index / len(kinds))
                nursery.start_soon(self._inject_fault, kind)

    async def _inject_fault(self, kind: str) -> None:
        for _ in range(_MAX_INJECTION_ATTEMPTS):
            with suppress(_NoFaultTargetError, psutil.NoSuchProcess):
                await self.faults[kind]()
                self._results.counts.update(["faults", f"faults: {kind}"])
                return
            await trio.sleep(1)

    async def _signal_process(
        self, process: psutil.Process, signal: Signals, resume_delay: float | None
    ) -> None:
        _send_signal(process, signal)
        if resume_delay is not None:
            await trio.sleep(resume_delay)
            _send_signal(process, SIGCONT)
        elif signal == SIGSTOP:
            self.stopped_processes = [*filter(psutil.Process.is_running, self.stopped_processes), process]

    async def _signal_renderer(self, signal: Signals, resume_delay: float | None = None) -> None:
        # A recovered tab has the newest renderer, so selecting the oldest rotates through all tabs.
        renderers = await trio.to_thread.run_sync(_list_renderers_by_age)
        if not renderers:
            raise _NoFaultTargetError
        if resume_delay is not None:
            self._random.shuffle(renderers)
        await self._signal_process(renderers[0], signal, resume_delay)

    async def _run_infinite_loop(self) -> None:
        error = await self._generator.call_tool(next(self._tabs), "loop_forever", timeout=1)
        if not error.may_have_run:
            raise _NoFaultTargetError

    def _select_launched_browser(self) -> tuple[str, psutil.Process]:
        """Return the id and the main process of a random launched browser that has sessions."""
        browsers = [
            browser
            for browser in self._runtime.statistics().browsers
            if browser.pid and browser.sessions and not browser.retiring
        ]
        if browsers:
            browser = self._random.choice(browsers)
            if (process := find_main_process(browser.pid)).status() != psutil.STATUS_STOPPED:
                return browser.id, process
        raise _NoFaultTargetError

    def _select_remote_browser(self) -> RemoteBrowser:
        browser = self._random.choice(self._remote_browsers)
        if (
            not browser.has_active_connection
            or find_main_process(browser.pid).status() == psutil.STATUS_STOPPED
        ):
            raise _NoFaultTargetError
        return browser

    async def _signal_browser(self, signal: Signals, resume_delay: float | None = None) -> None:
        _, process = self._select_launched_browser()
        await self._signal_process(process, signal, resume_delay)

    async def _recycle_browser(self) -> None:
        browser_id, _ = self._select_launched_browser()
        self._runtime.recycle(browser_id)

    async def _kill_remote_browser(self, stop_seconds: float) -> None:
        process = find_main_process(self._select_remote_browser().pid)
        _send_signal(process, SIGSTOP)
        await trio.sleep(stop_seconds)
        _send_signal(process, SIGKILL)

    async def _disconnect_socket(self) -> None:
        self._select_remote_browser().close_connections()

    async def _stall_socket(self, seconds: float) -> None:
        self._select_remote_browser().stall_connections(seconds)
