"""Detects a hung renderer, terminates its script, and has it replaced if that fails.

A probe is a CDP command that the renderer's main thread processes in order with calls. While a probe is
pending, a call that was sent after it has not started, so only earlier calls can be the running script.
"""

from collections.abc import Callable
from dataclasses import dataclass

import trio

from webmcp_runtime.page.page import Page
from webmcp_runtime.page.target import Target
from webmcp_runtime.scheduler.core import Batch

CHECKS_PER_HUNG_AFTER = 8
"""The number of checks in each ``Pool.hung_after`` interval."""

_UNRESPONSIVE_CHECKS = 2
_ABORTED_CALL_CHECKS = CHECKS_PER_HUNG_AFTER // 2
_REPLACEMENT_CHECKS = CHECKS_PER_HUNG_AFTER + 2
_MAX_NAVIGATION_CHECKS = 6 * CHECKS_PER_HUNG_AFTER

_OVERLAP_SECONDS = 0.05
"""A call that is sent while the previous one has been pending for this long is preceded by a probe."""


@dataclass
class _Probe:
    """A probe that has no reply yet.

    Attributes:
        check_count: The checks since ``sent_at``, apart from those during a navigation.
        use_count_at_abort: ``Page.use_count`` when a call that can be the running script was aborted.
    """

    sent_at: float
    check_count: int = 0
    navigation_check_count: int = 0
    use_count_at_abort: int | None = None
    is_holding_calls: bool = False
    has_terminated_script: bool = False


class Watchdog:
    """Probes each of one tab's renderers: periodically, between overlapping calls, and after an abort.

    Args:
        has_blocking_call: Returns whether a call of the session that was sent before the given time can be
            the running script, and is within its deadline.
        on_hung: Called when terminating the script did not recover the top frame's renderer.
    """

    def __init__(
        self, page: Page, has_blocking_call: Callable[[float], bool], on_hung: Callable[[], None]
    ) -> None:
        self._page = page
        self._session_has_blocking_call = has_blocking_call
        self._on_hung = on_hung
        self._probes: dict[Target, _Probe] = {}
        self._last_batch: Batch | None = None
        page.state.dispatch_observer = self

    def check_renderers(self, now: float) -> None:
        if self._last_batch is not None and self._last_batch.is_finished:
            self._last_batch = None  # It references the call's input and result.
        for target in self._list_live_targets():
            if (probe := self._probes.get(target)) is None:
                self._send_probe(target, now)
            else:
                self._escalate(target, probe)

    def has_blocking_call(self, sent_before: float) -> bool:
        """Return whether a call that is within its deadline was sent to a renderer with an overdue probe."""
        overdue_targets = {
            target
            for target, probe in self._probes.items()
            if probe.check_count or probe.navigation_check_count
        }
        return any(
            batch.sent_at < sent_before
            and not batch.is_aborted
            and self._find_target(batch) in overdue_targets
            for job in self._page.state.iter_jobs()
            if (batch := job.batch) is not None
        )

    def before_send(self, batch: Batch) -> None:
        """Probe ahead of ``batch`` if the previous call may be blocking the renderer."""
        previous, self._last_batch = self._last_batch, batch
        if previous is None or batch.sent_at - previous.sent_at <= _OVERLAP_SECONDS or previous.is_finished:
            return
        if (target := self._find_target(previous)) is not None and target not in self._probes:
            self._send_probe(target, batch.sent_at)

    def after_abort(self, batch: Batch) -> None:
        """Hold new calls until the renderer responds, so that one which times out has certainly not run."""
        if (target := self._find_target(batch)) is None:
            return
        probe = self._probes.get(target) or self._send_probe(target, trio.current_time())
        if batch.sent_at < probe.sent_at:
            probe.use_count_at_abort = self._page.use_count
        probe.is_holding_calls = True
        for document in list(self._page.frames.documents.values()):
            if document.cdp_session is target.cdp_session:
                document.set_unresponsive(True)

    def _list_live_targets(self) -> list[Target]:
        targets = self._page.target.list_descendants()
        return [
            target for target in targets if target.cdp_session.close_reason is None and not target.has_crashed
        ]

    def _find_target(self, batch: Batch) -> Target | None:
        document = self._page.frames.documents.get(batch.route.frame)
        if document is None:
            return None
        return next(
            (target for target in self._list_live_targets() if target.cdp_session is document.cdp_session),
            None,
        )

    def _send_probe(self, target: Target, now: float) -> _Probe:
        def on_reply(_: object) -> None:
            del self._probes[target]
            was_unresponsive = target.is_unresponsive
            if was_unresponsive or probe.is_holding_calls:
                target.set_unresponsive(False)
            if was_unresponsive and target.cdp_session.close_reason is None:
                self._page.events.publish("tab.responsive")

        probe = self._probes[target] = _Probe(now)
        target.cdp_session.send("Runtime.getIsolateId", on_reply=on_reply)
        return probe

    def _escalate(self, target: Target, probe: _Probe) -> None:
        # The browser defers commands while a frame navigates.
        if target.is_navigating() and probe.navigation_check_count < _MAX_NAVIGATION_CHECKS:
            probe.navigation_check_count += 1
            return
        probe.check_count += 1
        if probe.check_count == _UNRESPONSIVE_CHECKS:
            target.set_unresponsive(True)
            self._page.events.publish("tab.unresponsive")
        elif probe.check_count == _REPLACEMENT_CHECKS and target is self._page.target:
            self._on_hung()
        elif probe.check_count == CHECKS_PER_HUNG_AFTER or self._is_aborted_call_blocking_others(probe):
            if self._session_has_blocking_call(probe.sent_at):
                probe.check_count = min(probe.check_count, CHECKS_PER_HUNG_AFTER - 1)
            elif target.is_ready and not probe.has_terminated_script:
                probe.has_terminated_script = True
                self._page.events.publish("tab.script_stopped")
                target.cdp_session.send("Runtime.terminateExecution")

    def _is_aborted_call_blocking_others(self, probe: _Probe) -> bool:
        is_early_termination_due = _ABORTED_CALL_CHECKS <= probe.check_count < CHECKS_PER_HUNG_AFTER
        if probe.use_count_at_abort is None or not is_early_termination_due:
            return False
        return self._page.use_count > probe.use_count_at_abort or any(self._page.state.iter_jobs())
