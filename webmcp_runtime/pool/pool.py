"""Supervises and retires a runtime's browsers, and assigns sessions to them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import trio

from webmcp_runtime.errors import BrowserError, CdpError, WebToolError
from webmcp_runtime.events import EventHub
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.session_options import Pool
from webmcp_runtime.pool.context import BrowserContext
from webmcp_runtime.pool.instance import (
    BrowserInstance,
    BrowserObserver,
    BrowserSource,
    PageHandlerFactory,
    open_browser_instance,
)
from webmcp_runtime.util.log import get_logger
from webmcp_runtime.util.tasks import compute_backoff, open_background_nursery

_MAX_BACKOFF_SECONDS = 5.0
_STABLE_UPTIME_SECONDS = 10.0
_MAX_MISSED_HEARTBEATS = 10
_MEMORY_POLL_SECONDS = 5.0
_PREWARM_DELAY_SECONDS = 0.1
_MAX_WAITING_SESSIONS = 10_000


class BrowserPool:
    """Runs one task for each browser source, and replaces each browser that is lost or retired.

    Attributes:
        browsers: The connected browsers, including those that are retiring.
    """

    def __init__(self, services: RuntimeServices, events: EventHub, options: Pool) -> None:
        self._services = services
        self._events = events
        self._changes = trio.lowlevel.ParkingLot()
        self._warm_contexts: dict[BrowserInstance, list[BrowserContext]] = {}
        self._recovering_sessions: set[BrowserObserver] = set()
        self._last_acquired_at = 0.0
        self._unavailable_reason = "every browser is full"
        self.options = options
        self.browsers: list[BrowserInstance] = []
        self.waiting_count = 0
        self.lost_count = 0
        self.retired_count = 0

    @property
    def warm_count(self) -> int:
        return sum(len(self._warm_contexts[browser]) for browser in self.browsers if browser.is_accepting)

    async def start(
        self, sources: Sequence[BrowserSource], create_handler: PageHandlerFactory | None
    ) -> None:
        """Start a browser for each source, and wait for all of them. Raises ``BrowserError`` if one fails.

        ``create_handler``, if given, creates the handler for the pages that a remote browser's user opens.
        """
        nursery = self._services.nursery
        errors: list[BrowserError] = []
        for source in sources:
            nursery.start_soon(self._supervise_source, source, create_handler, errors)
        while len(self.browsers) + self.lost_count + len(errors) < len(sources):
            await self._changes.park()
        if errors:
            raise errors[0]
        nursery.start_soon(self._maintain_warm_contexts)

    async def acquire_context(
        self, session: BrowserObserver, proxy: str | None, timeout: float | None
    ) -> BrowserContext:
        """Return an unused context in the least loaded browser. Raises ``WebToolError`` (``overloaded``).

        If ``timeout`` is None, the session is recovering: it has priority and is never rejected.
        """
        if is_recovering := timeout is None:
            self._recovering_sessions.add(session)
        self.waiting_count += 1
        try:
            with trio.move_on_after(math.inf if timeout is None else timeout):
                while True:
                    browser = self._find_least_loaded()
                    if browser is not None and (is_recovering or not self._recovering_sessions):
                        if (context := await self._assign_session(session, browser, proxy)) is not None:
                            return context
                    elif not is_recovering and self._should_reject():
                        break
                    else:
                        await self._changes.park()
            message = f"There is no capacity for a session: {self._unavailable_reason}."
            raise WebToolError("overloaded", message, retryable=True)
        finally:
            self._recovering_sessions.discard(session)
            self.waiting_count -= 1
            self._last_acquired_at = trio.current_time()
            self._changes.unpark_all()

    def release_context(self, session: BrowserObserver, context: BrowserContext) -> None:
        context.dispose()
        self._unassign_session(session, context.browser)

    def retire_browser(self, browser: BrowserInstance, reason: str, *, force: bool = False) -> None:
        """Start a replacement, and stop ``browser`` after its sessions have closed or migrated."""
        if browser.retirement_reason is None:
            browser.retirement_reason = reason
            self.retired_count += 1
            self._events.publish("browser.retiring", browser=browser.id, reason=reason)
            self._services.nursery.start_soon(self._supervise_source, browser.source, None, None)
        browser.is_migration_forced |= force
        for session in list(browser.sessions):
            session.on_browser_retiring(reason, force=force)
        if not browser.sessions:
            browser.ended.set()

    def _should_reject(self) -> bool:
        has_active_browser = any(browser.retirement_reason is None for browser in self.browsers)
        is_full = has_active_browser and self._find_least_loaded() is None
        return self.waiting_count > _MAX_WAITING_SESSIONS or (is_full and self.options.when_full != "wait")

    def _find_least_loaded(self) -> BrowserInstance | None:
        capacity = self.options.sessions_per_browser
        candidates = [
            browser for browser in self.browsers if browser.is_accepting and len(browser.sessions) < capacity
        ]
        return min(candidates, key=lambda browser: len(browser.sessions), default=None)

    async def _assign_session(
        self, session: BrowserObserver, browser: BrowserInstance, proxy: str | None
    ) -> BrowserContext | None:
        """Return a context in ``browser`` for ``session``, or None if the browser is lost first."""
        browser.sessions.add(session)
        if proxy is None and self._warm_contexts[browser]:
            return self._warm_contexts[browser].pop(0)
        context = None
        try:
            context = await BrowserContext.create(browser, proxy)
        except CdpError as error:
            if browser.is_connected:
                raise BrowserError(f"The browser failed to create a browser context: {error}.") from None
        finally:
            if context is None:
                self._unassign_session(session, browser)
        return context

    def _unassign_session(self, session: BrowserObserver, browser: BrowserInstance) -> None:
        browser.sessions.discard(session)
        if browser.retirement_reason is not None and not browser.sessions:
            browser.ended.set()
        self._changes.unpark_all()

    async def _supervise_source(
        self,
        source: BrowserSource,
        create_handler: PageHandlerFactory | None,
        errors: list[BrowserError] | None,
    ) -> None:
        """Keep a browser running. With ``errors``, a failed first start is appended to it and not retried."""
        attempt = 0
        stale_ids: list[str] = []
        while True:
            await trio.sleep(compute_backoff(attempt, _MAX_BACKOFF_SECONDS))
            attempt += 1
            try:
                async with open_browser_instance(
                    source, self._has_single_pending_call, create_handler, stale_ids
                ) as browser:
                    errors = None
                    await self._monitor_browser(browser)
            except BrowserError as error:
                if errors is not None:
                    errors.append(error)
                    self._changes.unpark_all()
                    return
                self._unavailable_reason = str(error).rstrip(".")
                get_logger().warning("browser.unreachable", error=str(error))
                self._events.publish("browser.unreachable", reason=str(error))
                continue
            if browser.retirement_reason is not None:
                return
            # After a lost connection, a remote browser can keep the runtime's contexts and their pages.
            stale_ids = list(browser.owned_context_ids) if browser.process is None else []
            if trio.current_time() - browser.started_at > _STABLE_UPTIME_SECONDS:
                attempt = 0

    def _has_single_pending_call(self) -> bool:
        return self._services.scheduler.pending_count == 1

    async def _monitor_browser(self, browser: BrowserInstance) -> None:
        self.browsers.append(browser)
        self._warm_contexts[browser] = []
        self._unavailable_reason = "every browser is full"
        self._events.publish("browser.started", browser=browser.id, product=browser.product)
        self._changes.unpark_all()
        try:
            async with open_background_nursery() as nursery:
                nursery.start_soon(self._monitor_heartbeat, browser)
                if browser.process is not None:
                    nursery.start_soon(self._monitor_limits, browser)
                await browser.ended.wait()
        finally:
            self.browsers.remove(browser)
            del self._warm_contexts[browser]
        if browser.is_connected:
            self._events.publish("browser.stopped", browser=browser.id)
        else:
            self.lost_count += 1
            self._unavailable_reason = "no browser is running"
            get_logger().warning("browser.lost", browser=browser.id, reason=browser.cdp_session.close_reason)
            self._events.publish("browser.lost", browser=browser.id, reason=browser.cdp_session.close_reason)
        self._changes.unpark_all()

    async def _monitor_heartbeat(self, browser: BrowserInstance) -> None:
        # Count missed heartbeats instead of elapsed time, so that a blocked event loop does not cause a
        # false hung_after timeout.
        connection = browser.cdp_session.connection
        missed_count = 0
        while missed_count < _MAX_MISSED_HEARTBEATS:
            received_count = connection.received_count
            await trio.sleep(self.options.hung_after / _MAX_MISSED_HEARTBEATS)
            missed_count = missed_count + 1 if connection.received_count == received_count else 0
            if missed_count == 1:
                browser.cdp_session.send("Browser.getVersion")
        connection.close("the browser stopped responding")

    async def _monitor_limits(self, browser: BrowserInstance) -> NoReturn:
        max_age = self.options.max_age or math.inf
        hard_limit = self.options.hard_memory or math.inf
        lowest_limit = min(hard_limit, self.options.max_memory or math.inf)
        while True:
            if trio.current_time() - browser.started_at >= max_age:
                self.retire_browser(browser, "its age")
            await trio.sleep(min(_MEMORY_POLL_SECONDS, self.options.hung_after, max_age))
            if browser.process is not None and lowest_limit < math.inf:
                measure_memory = browser.process.measure_memory_bytes
                browser.memory_bytes = await trio.to_thread.run_sync(measure_memory, abandon_on_cancel=True)
                # The replacement of an empty browser would exceed the limit too.
                if browser.sessions and browser.memory_bytes > lowest_limit:
                    self.retire_browser(browser, "its memory", force=browser.memory_bytes > hard_limit)

    async def _maintain_warm_contexts(self) -> NoReturn:
        target_count = self.options.warm
        while True:
            browser = self._find_least_loaded()
            if (
                browser is None
                or browser.process is None
                or len(self._warm_contexts[browser]) >= target_count
            ):
                await self._changes.park()
            elif self.waiting_count or trio.current_time() < self._last_acquired_at + _PREWARM_DELAY_SECONDS:
                await trio.sleep(_PREWARM_DELAY_SECONDS)  # Leave the CPU to the opening sessions.
            else:
                await self._prewarm_context(browser)

    async def _prewarm_context(self, browser: BrowserInstance) -> None:
        warm_contexts = self._warm_contexts[browser]
        context = None
        with suppress(CdpError), trio.move_on_after(self.options.hung_after):
            context = await BrowserContext.create(browser, None)
            await context.prewarm_page()
            warm_contexts.append(context)
            return
        if context is not None:
            context.dispose()
        await trio.sleep(1)
