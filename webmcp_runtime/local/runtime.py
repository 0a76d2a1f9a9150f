"""A runtime whose browsers this process controls."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NoReturn, Unpack, final

import trio

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.events import EventHub, EventStream
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.local.session import LocalSession
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.model.options import DEFAULT_TIMEOUT, DialogPolicy
from webmcp_runtime.model.session_options import Pool, SessionKeywords, SessionOptions
from webmcp_runtime.model.statistics import BrowserStatistics, Statistics
from webmcp_runtime.model.storage_state import StorageState, read_storage_state
from webmcp_runtime.pool.instance import ConnectOptions, LaunchOptions
from webmcp_runtime.pool.pool import BrowserPool
from webmcp_runtime.sessions.adoption import TabAdopter
from webmcp_runtime.sessions.session_supervisor import SessionSupervisor
from webmcp_runtime.sessions.watchdog import CHECKS_PER_HUNG_AFTER
from webmcp_runtime.util.tasks import wait_until

_COOKIE_POLL_SECONDS = 1.5
_MAX_SLICE_COUNT = 10


@final
class LocalRuntime(Runtime[LocalTab]):
    """Implements `Runtime`. The members that `Runtime` lacks are for the service."""

    is_local = True
    _default_concurrency = 256

    def __init__(self, services: RuntimeServices, pool_options: Pool, dialogs: DialogPolicy) -> None:
        self._services = services
        self._dialogs = dialogs
        self._event_hub = EventHub(services.limits.buffered_events)
        self._pool = BrowserPool(services, self._event_hub, pool_options)
        self._sessions: dict[SessionSupervisor, LocalSession] = {}

    @property
    def sessions(self) -> list[LocalSession]:
        return list(self._sessions.values())

    async def open_session(
        self, *, timeout: float = DEFAULT_TIMEOUT, **options: Unpack[SessionKeywords]
    ) -> LocalSession:
        if self._services.scheduler.is_draining:
            raise WebToolError("overloaded", "The runtime is stopping, and opens no more sessions.", True)
        options.setdefault("dialogs", self._dialogs)
        session_options = SessionOptions(**options)
        source = session_options.storage_state
        state = None if source is None else await trio.to_thread.run_sync(read_storage_state, source)
        supervisor = self._create_supervisor(session_options, state)
        await supervisor.allocator.acquire_context(timeout)
        return self._sessions[self._add_session(supervisor)]

    def recycle(self, browser: str | None = None, *, force: bool = False) -> None:
        launched = [instance for instance in self._pool.browsers if instance.process is not None]
        selected = [instance for instance in launched if browser in (None, instance.id)]
        if browser is not None and not selected:
            raise ValueError(f"This runtime has launched no browser with the id {browser!r}.")
        for instance in selected:
            self._pool.retire_browser(instance, "a request", force=force)

    async def drain(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        scheduler = self._services.scheduler
        scheduler.is_draining = True
        with trio.move_on_after(timeout):
            await wait_until(lambda: not scheduler.pending_count)
        return not scheduler.pending_count

    def events(self) -> AbstractAsyncContextManager[EventStream]:
        return self._event_hub.subscribe()

    def statistics(self) -> Statistics:
        services, pool, tabs = self._services, self._pool, self.tabs
        browsers = (
            BrowserStatistics(
                id=instance.id,
                product=instance.product,
                pid=None if instance.process is None else instance.process.pid,
                age=trio.current_time() - instance.started_at,
                sessions=len(instance.sessions),
                retiring=instance.retirement_reason is not None,
                memory=instance.memory_bytes,
            )
            for instance in pool.browsers
        )
        return Statistics(
            browsers=tuple(browsers),
            sessions=len(self._sessions),
            sessions_waiting=pool.waiting_count,
            sessions_warm=pool.warm_count,
            tabs=len(tabs),
            tab_states=frozendict(Counter(tab.state.value for tab in tabs)),
            tools=services.registry.count_references(),
            definitions=len(services.registry),
            calls_pending=services.scheduler.pending_count,
            calls_succeeded=services.call_counts.success_count,
            calls_failed=frozendict(services.call_counts.failure_counts),
            browsers_lost=pool.lost_count,
            browsers_retired=pool.retired_count,
            sessions_recovered=services.event_counts["session.recovered"],
            sessions_moved=services.event_counts["session.moved"],
            tabs_recovered=services.event_counts["tab.recovered"],
        )

    @property
    def capacity(self) -> int:
        """The number of sessions that the running browsers can hold."""
        browser_count = sum(instance.is_accepting for instance in self._pool.browsers)
        return browser_count * self._pool.options.sessions_per_browser

    def set_lease_expiry(self, deadline: float) -> None:
        """Start no call after the trio time ``deadline``, not even one that was already sent to its page."""
        self._services.scheduler.lease_expires_at = deadline

    async def start(self, sources: list[LaunchOptions | ConnectOptions], adopt: bool) -> None:
        """Launch or connect to the browsers, and start the periodic checks of the sessions."""
        nursery, options = self._services.nursery, SessionOptions(dialogs=self._dialogs)
        adopter = TabAdopter(nursery, lambda: self._add_session(self._create_supervisor(options, None)))
        health_period = self._pool.options.hung_after / CHECKS_PER_HUNG_AFTER
        nursery.start_soon(self._poll_sessions, health_period, SessionSupervisor.check_health)
        nursery.start_soon(self._poll_sessions, _COOKIE_POLL_SECONDS, SessionSupervisor.poll_cookies)
        await self._pool.start(sources, adopter.create_page_handler if adopt else None)
        await adopter.wait_for_discovery()

    def stop(self) -> None:
        """Close every session and event stream."""
        self._services.scheduler.is_draining = True
        for supervisor in list(self._sessions):
            supervisor.close("the runtime stopped")
        self._event_hub.close()

    def _create_supervisor(self, options: SessionOptions, state: StorageState | None) -> SessionSupervisor:
        return SessionSupervisor(
            self._services, self._event_hub, self._pool, options, state, self._sessions.__delitem__
        )

    def _add_session(self, supervisor: SessionSupervisor) -> SessionSupervisor:
        self._sessions[supervisor] = LocalSession(supervisor)
        supervisor.events.publish("session.opened", browser=supervisor.browser_id)
        return supervisor

    async def _poll_sessions(self, period: float, poll: Callable[[SessionSupervisor], None]) -> NoReturn:
        """Poll each session once per ``period``, in slices, so that the commands are not sent in a burst."""
        while True:
            supervisors = list(self._sessions)
            slice_count = min(_MAX_SLICE_COUNT, math.ceil(len(supervisors) / _MAX_SLICE_COUNT)) or 1
            for index in range(slice_count):
                await trio.sleep(period / slice_count)
                for supervisor in supervisors[index::slice_count]:
                    if not supervisor.is_closed:
                        poll(supervisor)
