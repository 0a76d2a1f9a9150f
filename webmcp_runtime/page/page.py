"""The components of one tab, which outlive any one CDP target."""

import secrets
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.cdp.messages import DialogOpening
from webmcp_runtime.events import EventHub
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.options import DialogPolicy
from webmcp_runtime.model.status import TabStatus
from webmcp_runtime.page.dialogs import handle_dialog
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.frame_tree import FrameTree
from webmcp_runtime.page.navigation import Navigator
from webmcp_runtime.page.resolver import ToolResolver
from webmcp_runtime.page.settling import PageSettler
from webmcp_runtime.page.state import TabState
from webmcp_runtime.page.target import Target, TargetPreparer
from webmcp_runtime.scheduler.core import CURRENT_BATCH
from webmcp_runtime.scheduler.observer import CallObserver


class Page:
    """The internal representation of a tab. Callers get a `Tab` instead.

    Attributes:
        target: The current top-level target. `attach` sets it before the page is used.
        before_navigation: Called with each URL that a caller navigates to.
        before_origin_change: Awaited before a caller's navigation to another origin starts.
        use_count: The number of calls and commands that callers have made.
    """

    target: Target

    def __init__(
        self,
        services: RuntimeServices,
        events: EventHub,
        dialog_policy: DialogPolicy,
        prepare_target: TargetPreparer,
        before_origin_change: Callable[[Document], Awaitable[None]],
        id: str | None = None,
    ) -> None:
        self.id = id or f"tab_{secrets.token_hex(8)}"
        self.services = services
        self.events = events.create_child(tab=self.id)
        self.call_observer = CallObserver(services.call_counts, self.events)
        self.state = TabState(services, self.events)
        self.frames = FrameTree(self.state)
        self.state.settler = PageSettler(self.state, self.frames)
        self.resolver = ToolResolver(self.state, self.frames)
        self.navigator = Navigator(self.state, self.frames)
        self.before_navigation: list[Callable[[str], None]] = []
        self.before_origin_change = before_origin_change
        self.use_count = 0
        self._dialog_policy = dialog_policy
        self._prepare_target = prepare_target

    @property
    def is_closed(self) -> bool:
        return self.resolver.close_reason is not None

    @property
    def status(self) -> TabStatus:
        if self.is_closed:
            return TabStatus.CLOSED
        is_unresponsive = self.state.status is TabStatus.READY and self.target.is_unresponsive
        return TabStatus.UNRESPONSIVE if is_unresponsive else self.state.status

    async def wait_for_target(self, timeout: float) -> Target:
        """Return the target once the tab is neither recovering nor moving, or when ``timeout`` expires."""
        self.use_count += 1
        if (batch := CURRENT_BATCH.get()) is not None:
            self.state.settler.watch_batch(batch)
        elif self.state.is_suspended:
            with trio.move_on_after(timeout):
                await self.state.wait_until(lambda: not self.state.is_suspended or self.is_closed)
        return self.target

    def attach(self, cdp_session: CdpSession, on_target_lost: Callable[[str], None]) -> None:
        """Configure and resume a paused target. ``on_target_lost`` is called when its CDP session closes."""
        on_dialog = partial(handle_dialog, cdp_session, self.events, self._dialog_policy, self.navigator)
        cdp_session.on(DialogOpening, on_dialog)
        self.target = Target(self.state, self.frames, cdp_session, self._prepare_target, on_target_lost)

    def close(self, reason: str) -> None:
        """Close the tab permanently, and interrupt its calls."""
        if not self.is_closed:
            self.resolver.close(reason)
            self.target.cdp_session.close(reason)
            # The batch of a tool that navigated its own tab has outlived its document.
            for batch in self.state.list_batches():
                batch.discard(reason)
            self.state.notify_changed()
            self.events.publish("tab.closed", reason=reason)
            self.events.close()
