"""Call accounting: each outcome is counted, published as an event and passed to listeners here."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from webmcp_runtime.events import EventHub
from webmcp_runtime.model.result import CallResult, Outcome
from webmcp_runtime.scheduler.call import CallView

_MAX_ERROR_CODE_COUNT = 100
_STEP_EVENT_TYPES = frozendict({None: "step.result", "cancelled": "step.cancel"})


@dataclass(slots=True)
class CallCounts:
    """The number of rows that have ended in all tabs of a runtime. Failures are counted by error code."""

    success_count: int = 0
    failure_counts: Counter[str] = field(default_factory=Counter)


@dataclass(slots=True)
class CallObserver:
    """Observes the calls of one tab.

    Attributes:
        listeners: Receive the outcome of each row. They run inside the scheduler, so they must not raise.
    """

    counts: CallCounts
    events: EventHub
    listeners: list[Callable[[CallView, Outcome], None]] = field(default_factory=list)

    def publish_event(self, call: CallView, type: str, **data: object) -> None:
        self.events.publish(type, call.name, call.route.frame if call.route else None, call=call.id, **data)

    def on_row_ended(self, call: CallView, outcome: Outcome, now: float, was_sent: bool) -> None:
        """Account for ``outcome``, which is about to be appended to ``call.outcomes``."""
        if isinstance(outcome, CallResult):
            code = None
            self.counts.success_count += 1
        else:
            code = outcome.code
            counts = self.counts.failure_counts
            # Sites define error codes too, so the number of distinct codes needs a bound.
            counts[code if code in counts or len(counts) < _MAX_ERROR_CODE_COUNT else "other"] += 1
        if any(self.events.subscriber_lists):
            seconds = now - call.row_queued_at
            self.publish_event(call, "call.ended", row=len(call.outcomes), error=code, seconds=seconds)
            if was_sent and call.route is not None and call.route.is_defined_tool:
                self.publish_event(call, _STEP_EVENT_TYPES.get(code, "step.error"))
        if self.listeners:  # This avoids the allocation of an iterator for each row.
            for listener in self.listeners:
                listener(call, outcome)
