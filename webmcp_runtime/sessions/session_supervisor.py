"""Supervises one session: its tabs, its limits, and its recovery or migration to another browser."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto

import trio

from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.errors import BrowserError, CdpError, WebToolError
from webmcp_runtime.events import EventHub
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.session_options import SessionOptions
from webmcp_runtime.model.storage_state import StorageState
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.page import Page
from webmcp_runtime.pool.context import BrowserContext, PageTarget
from webmcp_runtime.pool.pool import BrowserPool
from webmcp_runtime.sessions.allocator import ContextAllocator
from webmcp_runtime.sessions.checkpoint import Checkpoint, WebStorageCopy
from webmcp_runtime.sessions.interception import RequestInterceptor
from webmcp_runtime.sessions.tab_supervisor import TabSupervisor
from webmcp_runtime.util.tasks import OwnedTasks, wait_until

_PAGE_TIMEOUT_SECONDS = 2.0


class SessionState(Enum):
    """The state of a session. Every state can change to CLOSED, which is final.

    | From              | Event                                             | To         |
    |-------------------|---------------------------------------------------|------------|
    | ACTIVE            | The browser retires, and the session can migrate  | MIGRATING  |
    | MIGRATING         | The calls have ended, and the context is released | RECOVERING |
    | ACTIVE, MIGRATING | The browser is lost                               | RECOVERING |
    | RECOVERING        | A context is acquired or adopted                  | ACTIVE     |
    """

    ACTIVE = auto()
    MIGRATING = auto()
    RECOVERING = auto()
    CLOSED = auto()


class SessionSupervisor:
    """The internal state of one session. It implements `ContextOwner` and `TabOwner`.

    Attributes:
        is_adopted: Whether the browser context belongs to the user of a remote browser.
        closes_with_last_tab: Whether the session closes when its last tab closes.
        is_closed_by_last_tab: Whether that is why the session closed.
        on_tab_opened: Called with each new tab and its opener, before ``tab.opened`` is published.
        on_tab_closed: Called with each tab that has closed.
        can_open_popup: Returns whether a quota that is shared with other sessions allows another popup.
    """

    def __init__(
        self,
        services: RuntimeServices,
        events: EventHub,
        pool: BrowserPool,
        options: SessionOptions,
        storage_state: StorageState | None,
        on_closed: Callable[[SessionSupervisor], None],
    ) -> None:
        self.id = options.id or f"ses_{secrets.token_hex(8)}"
        self.options = options
        self.events = events.create_child(session=self.id)
        self.checkpoint = Checkpoint(storage_state)
        self.allocator = ContextAllocator(pool, self, options, self.checkpoint)
        self.interceptor = RequestInterceptor(options)
        self.tab_supervisors: list[TabSupervisor] = []
        self.is_adopted = False
        self.closes_with_last_tab = False
        self.is_closed_by_last_tab = False
        self.on_tab_opened: Callable[[TabSupervisor, TabSupervisor | None], None] = lambda *_: None
        self.on_tab_closed: Callable[[TabSupervisor], None] = lambda _: None
        self.can_open_popup: Callable[[], bool] = lambda: True
        self._services = services
        self._pool_options = pool.options
        self._on_closed = on_closed
        self._state = SessionState.ACTIVE
        self._tasks = OwnedTasks(services.nursery)
        self._opened_at = self._last_used_at = trio.current_time()
        self._use_count = 0
        self._opening_tab_count = 0

    @property
    def is_closed(self) -> bool:
        return self._state is SessionState.CLOSED

    @property
    def tab_count(self) -> int:
        """The number of tabs, including those whose page is being created."""
        return len(self.tab_supervisors) + self._opening_tab_count

    @property
    def browser_id(self) -> str | None:
        return None if self.allocator.context is None else self.allocator.context.browser.id

    async def open_tab(self, timeout: float, id: str | None) -> TabSupervisor:
        """Open a blank tab. Raises ``WebToolError`` at ``tabs_per_session``, and ``BrowserError``."""
        if not self._has_tab_capacity():
            limit = self._services.limits.tabs_per_session
            message = f"The session has reached tabs_per_session={limit}. Close a tab first."
            raise WebToolError("overloaded", message, retryable=True)
        self._opening_tab_count += 1
        try:
            with trio.move_on_after(timeout):
                return self._add_tab(*await self.allocator.create_page(WebStorageCopy()), id=id)
        finally:
            self._opening_tab_count -= 1
        raise BrowserError(f"Could not open a tab: the browser created no page within timeout={timeout:g}.")

    def adopt_context(self, context: BrowserContext) -> None:
        """Use a context of a remote browser's user, initially or after a reconnection."""
        self.is_adopted = True
        self.closes_with_last_tab = True
        self.allocator.assign_context(context)
        self._set_state(SessionState.ACTIVE)

    def close(self, reason: str) -> None:
        """Close the tabs and release the context. Adopted pages stay open in their browser."""
        if self.is_closed:
            return
        self._state = SessionState.CLOSED
        self._tasks.cancel()
        context = self.allocator.context
        for tab in list(self.tab_supervisors):
            if context is not None and self.is_adopted and not tab.is_adopted:
                context.close_page(tab.page_target)
            tab.close(reason)
            if context is not None and tab.is_adopted:
                params = {"sessionId": tab.page_target.cdp_session.session_id}
                context.browser.cdp_session.send("Target.detachFromTarget", params)
        self.allocator.release_context()
        self.events.publish("session.closed", reason=reason)
        self.events.close()
        self._on_closed(self)

    async def refresh_checkpoint(self) -> None:
        """Update the checkpoint from the pages and the browser, skipping any that do not respond."""
        with trio.move_on_after(_PAGE_TIMEOUT_SECONDS):
            for tab in [tab for tab in self.tab_supervisors if not tab.page.target.is_unresponsive]:
                with suppress(CdpError):
                    # A renderer reports a task's writes when that task ends, which is before this reply.
                    await tab.page_target.cdp_session.call("Runtime.getIsolateId")
                if self.is_adopted and (main := tab.page.frames.main) and main.origin.startswith("http"):
                    await self.checkpoint.copy_local_storage(main.cdp_session, main.origin)
        with suppress(CdpError), trio.move_on_after(self._pool_options.hung_after):
            if self.allocator.context is not None:
                await self.checkpoint.refresh_cookies(self.allocator.context)

    async def _save_local_storage(self, document: Document) -> None:
        """Wait for pending change events, which are lost once another renderer takes over the tab."""
        if document.origin.startswith("http") and not document.is_unresponsive and not document.is_navigating:
            # An adopted page can have items that no event reported.
            save = self.checkpoint.copy_local_storage if self.is_adopted else self.checkpoint.wait_for_changes
            with trio.move_on_after(_PAGE_TIMEOUT_SECONDS):
                await save(document.cdp_session, document.origin)

    def poll_cookies(self) -> None:
        if self.allocator.context is not None and not self.is_adopted:
            self.checkpoint.poll_cookies(self.allocator.context)

    def check_health(self) -> None:
        """Run the watchdogs, and enforce ``lifetime`` and ``idle_timeout``."""
        now = trio.current_time()
        for tab in list(self.tab_supervisors):
            tab.watchdog.check_renderers(now)
        # The browser may have retired while this session was still acquiring its context.
        if (context := self.allocator.context) is not None and context.browser.retirement_reason is not None:
            self.on_browser_retiring(
                context.browser.retirement_reason, force=context.browser.is_migration_forced
            )
        use_count = sum(tab.page.use_count for tab in self.tab_supervisors)
        if use_count != self._use_count or self._is_in_use():
            self._use_count, self._last_used_at = use_count, now
        if self.options.lifetime is not None and now - self._opened_at >= self.options.lifetime:
            self.close("its session exceeded its lifetime")
        elif self.options.idle_timeout is not None and now - self._last_used_at >= self.options.idle_timeout:
            self.close("its session exceeded its idle_timeout")

    def has_blocking_call(self, sent_before: float) -> bool:
        # Check every tab, because a session's tabs can share a renderer.
        return any(tab.watchdog.has_blocking_call(sent_before) for tab in self.tab_supervisors)

    def remove_tab(self, tab: TabSupervisor) -> None:
        self.tab_supervisors.remove(tab)
        self.on_tab_closed(tab)
        if self.closes_with_last_tab and not self.tab_supervisors:
            self.is_closed_by_last_tab = not self.is_closed
            self.close("its last tab closed")

    def on_browser_lost(self, reason: str) -> None:
        if self.allocator.context is not None and not self.allocator.context.is_alive:
            self.allocator.release_context()
            self._tasks.cancel()
            self._set_state(SessionState.RECOVERING)
            if not self.is_adopted:
                self._tasks.start(lambda: self._reacquire_context("session.recovered", reason))

    def on_browser_retiring(self, reason: str, *, force: bool) -> None:
        can_migrate = force or self.options.movable
        if can_migrate and self._state is SessionState.ACTIVE and self.allocator.context is not None:
            self._state = SessionState.MIGRATING
            self._tasks.start(lambda: self._migrate(f"its browser was retired for {reason}"))

    def on_unrequested_page(self, context: BrowserContext, target: PageTarget) -> None:
        """Reattach an adopted tab, add a tab for the page, or close the page if it exceeds a limit."""
        tabs_by_target_id = {tab.page_target.info.target_id: tab for tab in self.tab_supervisors}
        opener = tabs_by_target_id.get(target.info.opener_id or "")
        if (tab := tabs_by_target_id.get(target.info.target_id)) is not None and tab.is_adopted:
            tab.attach(context, target)
        elif self.is_adopted or self._has_popup_capacity():
            self._add_tab(context, target, opener, is_adopted=self.is_adopted).is_popup = True
        else:
            context.close_page(target)
            self.events.publish("popup.blocked", opener=opener.page.id if opener else None)

    async def _migrate(self, reason: str) -> None:
        """Hold new calls until the earlier ones end, then move to another browser. No call fails."""
        self._set_state(SessionState.MIGRATING)
        await wait_until(lambda: not self._is_in_use())
        await self.refresh_checkpoint()
        self.allocator.release_context()
        for tab in list(self.tab_supervisors):
            tab.abandon_page("its session moved to another browser")
        self._set_state(SessionState.RECOVERING)
        await self._reacquire_context("session.moved", reason)

    async def _reacquire_context(self, event_type: str, reason: str) -> None:
        await self.allocator.acquire_context(timeout=None)
        self._set_state(SessionState.ACTIVE)
        self._services.event_counts[event_type] += 1
        self.events.publish(event_type, reason=reason, browser=self.browser_id)

    def _set_state(self, state: SessionState) -> None:
        """Set the state, and have the tabs hold new calls if it is MIGRATING."""
        if not self.is_closed:  # A task can run once more after `close` has cancelled it.
            self._state = state
            for tab in self.tab_supervisors:
                tab.page.state.set_migrating(state is SessionState.MIGRATING)

    def _is_in_use(self) -> bool:
        pages = (tab.page for tab in self.tab_supervisors)
        return any(page.navigator.is_active or any(page.state.iter_jobs()) for page in pages)

    def _has_tab_capacity(self) -> bool:
        return self.tab_count < self._services.limits.tabs_per_session

    def _has_popup_capacity(self) -> bool:
        popup_count = sum(tab.is_popup for tab in self.tab_supervisors)
        return popup_count < self.options.popups and self._has_tab_capacity() and self.can_open_popup()

    def _add_tab(
        self,
        context: BrowserContext,
        target: PageTarget,
        opener: TabSupervisor | None = None,
        *,
        is_adopted: bool = False,
        id: str | None = None,
    ) -> TabSupervisor:
        def prepare(cdp_session: CdpSession, is_top_target: bool) -> None:
            self.interceptor.configure_target(cdp_session, is_top_target=is_top_target)
            self.checkpoint.track_web_storage(cdp_session, tab.session_storage)

        page = Page(self._services, self.events, self.options.dialogs, prepare, self._save_local_storage, id)
        page.state.resets.is_reload_harmless = self.options.movable
        page.before_navigation.append(self.interceptor.allow_header_origin)
        page.state.set_migrating(self._state is SessionState.MIGRATING)
        tab = TabSupervisor(page, self, self._pool_options, is_adopted=is_adopted)
        self.tab_supervisors.append(tab)
        tab.attach(context, target)
        self.on_tab_opened(tab, opener)
        page.events.publish("tab.opened", opener=opener.page.id if opener else None)
        return tab
