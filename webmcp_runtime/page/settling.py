"""Holds a call's outcome until the page has applied the call, and reports what the call changed.

``activity.js`` waits for the page's tasks, timers and data requests. This module adds what only CDP
shows: pending scripts, navigations to another document, and tools that are still being discovered.
"""

from functools import partial

import trio
from msgspec.structs import force_setattr

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.lanes.direct import PAGE_LOAD_EPOCH
from webmcp_runtime.model.result import CallResult, Outcome
from webmcp_runtime.page.document import Document, LoadStage
from webmcp_runtime.page.frame_tree import FrameTree
from webmcp_runtime.page.requests import ObservedRequest
from webmcp_runtime.page.state import TabState
from webmcp_runtime.scheduler.core import Batch, BatchState

_MAX_ROUND_COUNT = 8
"""How many consecutive rounds of requests are awaited. A longer chain is treated as polling."""

_MAX_STARTUP_SECONDS = 10.0
"""How long a document that has no tool yet can take to start. With a tool, ``settle_timeout`` applies."""


class PageSettler:
    """Implements `Settler` for one tab, and waits in the same way for each new top document to start."""

    def __init__(self, state: TabState, frames: FrameTree) -> None:
        self._nursery = state.services.nursery
        self._timeout = state.services.scheduler.settle_timeout
        self._state = state
        self._frames = frames
        state.observers.append(self._check_startup)

    def watch_batch(self, batch: Batch, *, is_direct: bool = False) -> None:
        if not batch.should_settle or batch.is_watched or batch.route.frame not in self._frames.documents:
            return
        batch.is_watched = True
        document = self._frames.documents[batch.route.frame]
        direct = document.discovery.direct
        if is_direct:
            batch.epoch = batch.id
        else:
            batch.is_unsettled = True
            batch.epoch = 0 if direct is None else direct.start_epoch()
        if not is_direct or direct is None or direct.can_load_scripts:
            batch.request_sequence = document.requests.enable()

    def try_finalize_outcome(self, batch: Batch, outcome: Outcome) -> bool:
        is_observed = batch.is_watched and batch.state is BatchState.ACTIVE
        if is_observed and (batch.is_unsettled or self._has_pending_scripts(batch)):
            return isinstance(outcome, WebToolError) and not outcome.may_have_run
        self.record_effects(batch, outcome)
        return True

    def record_effects(self, batch: Batch, outcome: Outcome) -> None:
        state = self._state
        before, after = batch.tool_digests, state.get_tool_digests()
        batch.tool_digests, batch.tool_version = after, state.version
        if type(outcome) is not CallResult:
            return
        force_setattr(outcome, "url", state.url)
        if before is not after:
            changed_names = (name for name in before.keys() & after.keys() if before[name] != after[name])
            force_setattr(outcome, "tools_added", sorted(after.keys() - before.keys()))
            force_setattr(outcome, "tools_changed", sorted(changed_names))
            force_setattr(outcome, "tools_removed", sorted(before.keys() - after.keys()))

    def start_settling(self, batch: Batch, scope: trio.CancelScope) -> None:
        self._state.settling_count += 1
        document = self._frames.documents.get(batch.route.frame)
        self._nursery.start_soon(self._settle_row, batch, document, scope)

    def _has_pending_scripts(self, batch: Batch) -> bool:
        # The page has already started the next row of the batch, unless this row is the last.
        if (since := batch.request_sequence) is None or batch.reported_count + 1 < len(batch.inputs):
            return False
        document = self._frames.documents.get(batch.route.frame)
        if document is None or document.requests.sequence_number == since:
            return False
        monitor = document.requests
        return any(monitor.list_requests(document.frame, since=since, pending_at=since, include_data=False))

    async def _settle_row(self, batch: Batch, document: Document | None, scope: trio.CancelScope) -> None:
        state = self._state
        is_settled = False
        with scope:
            is_settled = await self._wait_until_applied(batch, document)
        state.settling_count -= 1
        state.last_call_ended_at = trio.current_time()
        batch.finish_settling(is_settled=is_settled)
        state.notify_changed()

    async def _wait_until_applied(self, batch: Batch, document: Document | None) -> bool:
        """Return true once the page has applied the call, or false if the page was lost."""
        if document is not None and document.created_at < batch.sent_at:
            await self._wait_for_document(document, batch.epoch, batch.request_sequence)
        await self._state.wait_until(partial(self._is_stable, batch))
        return self._frames.main is not None

    def _is_stable(self, batch: Batch) -> bool:
        """Return whether the documents that the call has loaded are ready, and all tools are known."""
        for document in (self._frames.documents.get(batch.route.frame), self._frames.main):
            if document is None:
                continue
            is_loading = document.is_awaiting_initial_idle or not document.is_parsed
            if document.is_navigating or (is_loading and document.created_at >= batch.sent_at):
                return False
        return not self._state.discovery_count

    def _check_startup(self) -> None:
        """Wait for the top document's startup work once it is parsed, and again once it is loaded."""
        main = self._frames.main
        if main is None or not self._timeout or main.no_tools_reason or main.url == "about:blank":
            return
        if not main.is_awaiting_initial_idle and main.awaited_load_stage < main.load_stage:
            main.is_awaiting_initial_idle = True
            self._nursery.start_soon(self._wait_for_startup, main)

    async def _wait_for_startup(self, document: Document) -> None:
        """Wait for ``document`` to start. A single-page app registers its tools after the load event."""
        stage, document.awaited_load_stage = document.load_stage, LoadStage.LOADED
        document.requests.enable()
        with trio.move_on_at(document.created_at + _MAX_STARTUP_SECONDS):
            while True:
                with trio.move_on_after(self._timeout) as attempt:
                    await self._wait_for_document(document, PAGE_LOAD_EPOCH, document.first_request_sequence)
                if not attempt.cancelled_caught:
                    document.awaited_load_stage = stage  # After a timeout there is no second wait.
                if not attempt.cancelled_caught or self._state.tools:
                    break
        document.is_awaiting_initial_idle = False
        self._state.last_activity_at = trio.current_time()
        self._state.notify_changed()

    async def _wait_for_document(self, document: Document, epoch: int, since: int | None) -> None:
        """Wait until ``document`` is idle with no pending request or navigation, or until it closes."""
        monitor = document.requests
        checked_at = since = monitor.sequence_number if since is None else since
        requests: list[ObservedRequest] = []
        for _ in range(_MAX_ROUND_COUNT):
            is_tracked = await document.wait_until_idle(epoch, has_loaded_scripts=bool(requests))
            # A request that has ended counts too, because its handlers may have run after the idle report.
            requests = monitor.list_requests(
                document.frame, since=since, pending_at=checked_at, include_data=not is_tracked
            )
            if document.is_closed or not (requests or self._is_navigating(document)):
                return
            await self._state.wait_until(partial(self._has_finished_loading, document, requests))
            checked_at = monitor.sequence_number

    def _has_finished_loading(self, document: Document, requests: list[ObservedRequest]) -> bool:
        have_ended = all(request.has_ended for request in requests)
        return document.is_closed or (have_ended and not self._is_navigating(document))

    def _is_navigating(self, document: Document) -> bool:
        return document.is_navigating or (self._frames.main is not None and self._frames.main.is_navigating)
