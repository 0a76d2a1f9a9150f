"""Recovers a tab after the loss of its renderer or its browser, and preserves its id."""

from collections import deque
from contextlib import suppress
from typing import Protocol

import trio

from webmcp_runtime.cdp.connection import CloseReason
from webmcp_runtime.errors import CdpError, NavigationError
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.session_options import Pool
from webmcp_runtime.page.page import Page
from webmcp_runtime.pool.context import BrowserContext, PageTarget
from webmcp_runtime.sessions.allocator import ContextAllocator
from webmcp_runtime.sessions.checkpoint import WebStorageCopy
from webmcp_runtime.sessions.watchdog import Watchdog
from webmcp_runtime.util.tasks import OwnedTasks, compute_backoff

_BROWSER_EXIT_WAIT_SECONDS = 0.25
_CRASH_WINDOW_SECONDS = 300.0
_MAX_BACKOFF_SECONDS = 30.0
_GET_RESPONSE_STATUS = "() => performance.getEntriesByType('navigation')[0]?.responseStatus ?? 0"


class TabOwner(Protocol):
    """The session that a tab belongs to."""

    allocator: ContextAllocator

    def has_blocking_call(self, sent_before: float) -> bool: ...

    def remove_tab(self, tab: TabSupervisor) -> None: ...


class TabSupervisor:
    """Replaces a tab's lost page, and loads its last safe URL in the new page.

    Attributes:
        is_adopted: Whether the page belongs to the user of a remote browser. The runtime never replaces such
            a page, and closes it only on request.
    """

    _context: BrowserContext
    page_target: PageTarget

    def __init__(self, page: Page, owner: TabOwner, pool_options: Pool, *, is_adopted: bool) -> None:
        self.page = page
        self.is_adopted = is_adopted
        self.is_popup = False
        self._is_site_down = False
        page.before_navigation.append(self._cancel_reload_retries)
        self.session_storage = WebStorageCopy()
        self.watchdog = Watchdog(page, owner.has_blocking_call, self._on_hung)
        self._owner = owner
        self._pool_options = pool_options
        self._tasks = OwnedTasks(page.services.nursery)
        self._crash_times: deque[float] = deque(maxlen=pool_options.max_crashes + 1)

    def attach(self, context: BrowserContext, target: PageTarget) -> None:
        self._context, self.page_target = context, target
        if self.is_adopted and target.info.url:
            self.page.state.url = target.info.url  # A hung renderer never reports its frame tree.
        self.page.attach(target.cdp_session, self._on_target_lost)
        if self.is_adopted and self.page.state.is_suspended:
            self._mark_recovered()

    def close(self, reason: str) -> None:
        if not self.page.is_closed:
            self._tasks.cancel()
            self.page.close(reason)
            self._owner.remove_tab(self)

    def abandon_page(self, reason: str) -> None:
        """Treat the current page as lost, which starts its replacement."""
        self.page_target.cdp_session.close(reason)

    async def aclose(self) -> None:
        if not self.page.is_closed:
            self._context.close_page(self.page_target)
            self.close(CloseReason.TAB_CLOSED)
            await self._context.flush_commands()

    def _on_hung(self) -> None:
        if not self.is_adopted:
            self.abandon_page("its renderer hung")

    def _on_target_lost(self, reason: str) -> None:
        if self.page.is_closed:
            return
        self._tasks.cancel()
        self._is_site_down = False
        is_context_alive = self._context.is_alive
        self.page.state.begin_recovery()
        if is_context_alive and (reason is CloseReason.TAB_CLOSED or self.is_adopted):
            self._tasks.start(lambda: self._close_unless_browser_exited(reason))
            return
        self.page.events.publish("tab.lost", reason=reason)
        if self.is_adopted:
            return  # `TabAdopter` reattaches the page after the reconnection.
        self.page.state.resets.record_loss(self.page.state.url)
        if is_context_alive:
            self._context.close_page(self.page_target)
            self._crash_times.append(trio.current_time())
        self._tasks.start(lambda: self._recover(reason, is_context_alive=is_context_alive))

    async def _close_unless_browser_exited(self, reason: str) -> None:
        # A browser that is shutting down closes its tabs first, and those tabs must be recovered.
        browser = self._context.browser
        has_context = False
        with suppress(CdpError):
            has_context = self._context.id in await browser.fetch_context_ids() or not self._context.is_owned
        with trio.move_on_after(_BROWSER_EXIT_WAIT_SECONDS if has_context else self._pool_options.hung_after):
            await browser.ended.wait()
        if self._context.is_alive:
            self.close(reason)
        else:
            self._on_target_lost("the browser exited")

    async def _recover(self, reason: str, *, is_context_alive: bool) -> None:
        """Replace the page. If the new page is also lost, `_on_target_lost` restarts this task."""
        window_start = trio.current_time() - _CRASH_WINDOW_SECONDS
        crash_count = sum(crashed_at > window_start for crashed_at in self._crash_times)
        await trio.sleep(compute_backoff(crash_count - 1, _MAX_BACKOFF_SECONDS) if is_context_alive else 0)
        self.attach(*await self._owner.allocator.create_page(self.session_storage))
        if crash_count > self._pool_options.max_crashes:
            self._mark_failed(f"its page failed {crash_count} times, the last time because {reason}")
        else:
            await self._load_safe_url()

    def restore_url(self, url: str, *, is_reset: bool) -> None:
        """Load the saved ``url`` of a restored tab in the background, as after a crash."""
        self.page.state.resets.record_loss(url, has_lost_state=is_reset)
        self.page.frames.safe_url = url
        self.page.state.begin_recovery()
        self._tasks.start(self._load_safe_url)

    async def _load_safe_url(self) -> None:
        attempt = 0
        url = self.page.frames.safe_url
        while url is not None:
            with suppress(NavigationError, CdpError):
                await self.page.navigator.navigate(self.page.target, url, DEFAULT_TIMEOUT)
                if not await self._has_server_error():
                    break
            attempt += 1
            self._is_site_down = True
            await trio.sleep(compute_backoff(attempt, _MAX_BACKOFF_SECONDS))
        self._mark_recovered()

    async def _has_server_error(self) -> bool:
        if (main := self.page.frames.main) is None or self.page.state.tools:
            return False
        return bool(await main.world.call(_GET_RESPONSE_STATUS) >= 500)

    def _cancel_reload_retries(self, _: str) -> None:
        """Stop retrying a site that is down when the caller navigates the tab."""
        if self._is_site_down:
            self._tasks.cancel()
            self._mark_recovered()

    def _mark_recovered(self) -> None:
        self._is_site_down = False
        self.page.state.resets.record_recovery()
        self.page.state.end_recovery()
        self.page.services.event_counts["tab.recovered"] += 1
        self.page.events.publish("tab.recovered", url=self.page.frames.url)

    def _mark_failed(self, reason: str) -> None:
        self._crash_times.clear()
        self.page.frames.safe_url = None
        self.page.state.end_recovery(f"the tab has failed: {reason}. Navigate it to try again, or close it")
        self.page.events.publish("tab.failed", reason=reason)
