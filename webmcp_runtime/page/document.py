"""One document in one frame, from its commit to its destruction, which also ends its calls."""

from contextlib import suppress
from enum import IntEnum
from functools import cache, partial
from typing import Any, Protocol

import msgspec
import trio

from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.cdp.messages import ExecutionContext, Frame, ToolResponded
from webmcp_runtime.cdp.world import IsolatedWorld
from webmcp_runtime.errors import CdpError
from webmcp_runtime.lanes.direct import DirectLane
from webmcp_runtime.lanes.native import NativeLane
from webmcp_runtime.page.discovery import Discovery
from webmcp_runtime.page.requests import RequestMonitor
from webmcp_runtime.page.state import TabState
from webmcp_runtime.scheduler.core import Batch
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.origins import OPAQUE_ORIGIN
from webmcp_runtime.util.resources import load_script
from webmcp_runtime.util.timers import Timer

_NAVIGATION_START_SECONDS = 1.0
_JSON_LD_TIMEOUT_SECONDS = 30.0
_PARSER_TIMEOUT_SECONDS = 5.0


@cache
def _build_idle_check() -> str:
    check, waiter = load_script("page/wait_for_idle.js"), load_script("lanes/idle_task.js")
    return f"() => ({check})(({waiter})())"


def _normalize_origin(origin: str) -> str:
    return OPAQUE_ORIGIN if origin in ("", "://") else origin


class LoadStage(IntEnum):
    COMMITTED = 0
    PARSED = 1
    LOADED = 2


class DefinedToolHost(Protocol):
    """Registers and executes the defined tools of a document."""

    def receive_message(self, message: str) -> None:
        """Handle a message from the isolated world."""

    def is_running_in_page(self, batch: Batch) -> bool:
        """Return whether ``batch`` executes code in the page, where it can request a navigation."""

    def close(self, reason: str, *, is_final: bool) -> list[Batch]:
        """Return the batches that end with the document. ``is_final`` is true if it has no successor."""


class Document:
    """The lifecycle of one document, with its tools and lanes.

    Attributes:
        unique_context_id: The unique id of the page's main execution context.
        is_navigating: A navigation to another document is in progress.
        navigation_reason: What requested that navigation: ``caller``, or CDP's reason.
        is_reloadable: Loading its URL again would repeat no action.
        is_parser_stalled: It is usable although it is not parsed. See `monitor_parser`.
        is_awaiting_initial_idle: The work that the document scheduled while it loaded is pending.
        awaited_load_stage: The last load stage whose work has been awaited.
        no_tools_reason: Why the document cannot have tools.
    """

    def __init__(
        self,
        tab: TabState,
        cdp_session: CdpSession,
        native: NativeLane,
        requests: RequestMonitor,
        frame: Frame,
    ) -> None:
        self.cdp_session = cdp_session
        self.requests = requests
        self.frame = frame.id
        self.parent_frame = frame.parent_id
        self.url = frame.unreachable_url or frame.url + frame.url_fragment
        self.created_at = trio.current_time()
        self.first_request_sequence = requests.sequence_number
        self.unique_context_id: str | None = None
        self.world = IsolatedWorld(cdp_session, frame.id, tab.services.token)
        origin = _normalize_origin(frame.security_origin)
        self.discovery = Discovery(tab, frame.id, origin, native, self.world)
        self.toolset = self.discovery.toolset
        self.defined_tools: DefinedToolHost | None = None
        self.awaited_load_stage = LoadStage.COMMITTED
        self.navigation_reason: str | None = None
        self.no_tools_reason = "the page did not load" if frame.unreachable_url else None
        self.is_parsed = False
        self.is_loaded = False
        self.is_awaiting_initial_idle = False
        self.is_parser_stalled = False
        self.is_reloadable = False
        self.is_navigating = False
        self.is_unresponsive = False
        self.is_closed = False
        self._tab = tab
        self._services = tab.services
        self._native = native
        self._navigation_timer: Timer | None = None
        self._has_page_requested_navigation = False
        self._destination_url: str | None = None
        self._next_idle_check: trio.Event | None = None

    @property
    def origin(self) -> str:
        return self.toolset.origin

    @property
    def load_stage(self) -> LoadStage:
        if self.is_loaded:
            return LoadStage.LOADED
        return LoadStage.PARSED if self.is_parsed else LoadStage.COMMITTED

    @property
    def expects_tools(self) -> bool:
        """Whether a promise that the page passed to ``waitForToolsUntil`` is pending."""
        return self.discovery.direct is not None and self.discovery.direct.expects_tools

    def on_main_context(self, context: ExecutionContext) -> None:
        if self.unique_context_id == context.unique_id:
            return
        self.unique_context_id = context.unique_id
        # A frame's URL does not give the origin of a srcdoc or sandboxed document, but its context does.
        self.toolset.origin = _normalize_origin(context.origin)
        if self._services.dispatch == "auto":
            callbacks = (self.discovery.forms.record_exact_outcome, self.discovery.on_polyfill_change)
            self.discovery.direct = DirectLane(
                self._tab, self.cdp_session, self.unique_context_id, *callbacks
            )

    async def wait_until_idle(self, epoch: int, *, has_loaded_scripts: bool) -> bool:
        """Wait for the work that the page has scheduled since ``epoch``, or until the document closes.

        Returns:
            Whether the page script tracked that work. If not, only tasks that were ready have run.
        """
        direct = self.discovery.direct
        if direct is not None and await direct.wait_until_idle(epoch, has_loaded_scripts=has_loaded_scripts):
            return True
        with suppress(CdpError):
            if not self.is_closed:
                await self.world.create()
                await self._schedule_idle_check().wait()
        return False

    def _schedule_idle_check(self) -> trio.Event:
        """Return the event of the next idle check. Calls that end together share one CDP message."""
        if self._next_idle_check is None:
            event = self._next_idle_check = trio.Event()

            def send_check() -> None:
                self._next_idle_check = None
                self.world.send_call(_build_idle_check(), [], lambda _: event.set())

            self.cdp_session.connection.call_before_next_write(send_check)
        return self._next_idle_check

    def on_navigation_requested(self, reason: str | None, *, by_page: bool) -> None:
        """Pause the tools with a timeout, as no event follows if ``beforeunload`` cancels the navigation."""
        self._has_page_requested_navigation = by_page
        self.navigation_reason = reason
        if self.parent_frame is None and self._services.scheduler.settle_timeout:
            self.requests.enable()  # The next document's first scripts must be observed.
        if not self.is_navigating:
            self._set_navigating(True)
            resume = partial(self._set_navigating, False)
            self._navigation_timer = self._services.timers.call_later(_NAVIGATION_START_SECONDS, resume)

    def on_navigation_started(self, url: str) -> None:
        self._destination_url = url
        self._set_navigating(True)

    def on_navigated_within(self) -> None:
        if self._navigation_timer is not None:
            self._set_navigating(False)
        self._tab.notify_changed()

    def on_stopped_loading(self) -> None:
        is_first_top_load = not self.is_loaded and self.parent_frame is None
        self.is_parsed = self.is_loaded = True
        self._tab.last_activity_at = trio.current_time()
        if is_first_top_load and self.no_tools_reason is None and not self._tab.tools:
            self._tab.start_discovery(self._diagnose_missing_tools)
        if self._navigation_timer is None:
            self._has_page_requested_navigation = False
            self.navigation_reason = None
            self._set_navigating(False)
        self._tab.notify_changed()

    def set_unresponsive(self, is_unresponsive: bool) -> None:
        """Pause the tools while the renderer is unresponsive, because a call could only time out."""
        self.is_unresponsive = is_unresponsive
        self.toolset.set_paused(self.is_navigating or is_unresponsive)

    def close(self, reason: str, successor: Document | None = None) -> None:
        """End the document's calls. A call that navigated to ``successor`` gets its JSON-LD as the result."""
        self.is_closed = True
        self._tab.navigating_frames.discard(self.frame)
        self._services.timers.cancel(self._navigation_timer)
        self.discovery.close(reason)
        self.requests.discard_frame(self.frame)
        direct, forms, host = self.discovery.direct, self.discovery.forms, self.defined_tools
        native_batches = [batch for batch in self._native.listeners if batch.route.frame == self.frame]
        navigating_batch = direct.get_navigating_batch(self._destination_url) if direct else None
        batches = (direct.close() if direct else []) + native_batches
        batches += host.close(reason, is_final=successor is None) if host else []
        # The batches that may have caused the navigation. The value is true if that is already confirmed.
        candidates: dict[Batch, bool] = {}
        if successor is not None and successor.origin == self.origin != OPAQUE_ORIGIN:
            if navigating_batch is not None:
                candidates[navigating_batch] = True
            if self._has_page_requested_navigation:
                for batch in native_batches:
                    # The browser sends no response for a form that was started through `executeTool`.
                    candidates[batch] = not batch.inputs[0].isascii() and forms.is_navigating(batch)
                if len(batches) == 1 and host and host.is_running_in_page(batches[0]):
                    candidates[batches[0]] = True
        elif successor is not None:
            reason = f"its frame navigated away, to {successor.url[:200]}"
        for batch in batches:
            if batch not in candidates:
                batch.discard(reason)

        def on_response(batch: Batch, response: ToolResponded) -> None:
            candidates[batch] = response.status not in ("Error", "Canceled")
            self._native.release_exception(response)

        if successor is not None and candidates:
            self._native.listeners |= {batch: on_response for batch in native_batches if batch in candidates}
            self._services.nursery.start_soon(successor._report_navigation, candidates, reason)

    async def _report_navigation(self, candidates: dict[Batch, bool], reason: str) -> None:
        """Report this document's JSON-LD to the batch that navigated here, and interrupt the other ones."""
        limits = self._services.limits
        texts: list[str] | None = []
        with suppress(CdpError), trio.move_on_after(_JSON_LD_TIMEOUT_SECONDS):
            # A native call needs the browser's response, which is sent only when parsing ends.
            parser_timeout_ms = _PARSER_TIMEOUT_SECONDS * 1000 if all(candidates.values()) else None
            script = load_script("page/json_ld.js")
            texts = await self.world.call(script, limits.result_bytes, parser_timeout_ms)
        for batch, has_navigated in candidates.items():
            batch.lane.discard_batch(batch)
            # The browser can attribute one navigation to every call that was running.
            if not has_navigated or sum(candidates.values()) > 1:
                batch.report_interrupted(reason)
            elif texts is None or not all(limits.check_result(text.encode()) for text in texts):
                batch.report_too_large()
            else:
                batch.mark_unsettled()
                batch.report_result(_parse_json_ld(texts), navigated_to=self.url)
            batch.end_batch()

    def _set_navigating(self, is_navigating: bool) -> None:
        self._services.timers.cancel(self._navigation_timer)
        self._navigation_timer = None
        if is_navigating != self.is_navigating:
            self.is_navigating = is_navigating
            if is_navigating:
                self._tab.navigating_frames.add(self.frame)
            else:
                self._tab.navigating_frames.discard(self.frame)
            self.toolset.set_paused(is_navigating or self.is_unresponsive)
            self._tab.notify_changed()

    async def _diagnose_missing_tools(self) -> None:
        with suppress(CdpError):
            script = load_script("page/explain_missing_tools.js")
            self.no_tools_reason = await self.world.call(script, self._services.dispatch == "auto")


def _parse_json_ld(texts: list[str]) -> list[Any]:
    blocks = []
    for text in texts:
        with suppress(msgspec.DecodeError):
            blocks.append(decode_json(text))
    return blocks
