"""Compares the callers' outcomes with the pages' logs. This module does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from benchmarks.stress.records import CallerOutcome, CallRecord, DocumentLog, TabLogs
from webmcp_runtime import CallResult, Statistics, WebToolError

REQUIRED_EVENTS = (
    "call",
    "call_many with stop_on_error=True",
    "call_many with stop_on_error=False",
    "returned",
    "returned after a delay",
    "threw",
    "skipped after an error",
    "cancelled before start",
    "cancelled after start",
    "timed out in the queue",
    "timed out after start",
    "overlapped an aborted call",
    "interrupted before start",
    "interrupted after start",
    "re-registered",
    "navigated by tab.navigate",
    "navigated by tab.reload",
    "navigated by the page's timer",
    "navigated by a tool",
)
"""A run fails unless each of these events occurs, because it would not have covered that case."""

_MAX_EXAMPLES_PER_KIND = 5
_ABORT_CODES = ("timeout", "cancelled", "trio cancellation")


class StressResults:
    """Counts of events and violations, with the first examples of each kind of violation."""

    def __init__(self) -> None:
        self.call_count = 0
        self.event_counts: Counter[str] = Counter()
        self.violation_counts: Counter[str] = Counter()
        self.violation_examples: defaultdict[str, list[str]] = defaultdict(list)

    def record_event(self, event: str) -> None:
        self.event_counts[event] += 1

    def record_violation(self, kind: str, example: object) -> None:
        self.violation_counts[kind] += 1
        if len(self.violation_examples[kind]) < _MAX_EXAMPLES_PER_KIND:
            self.violation_examples[kind].append(repr(example))

    def list_missing_events(self) -> list[str]:
        return [event for event in REQUIRED_EVENTS if not self.event_counts[event]]


def check_round(calls: Sequence[CallRecord], logs: TabLogs, results: StressResults) -> None:
    """Check the `calls` of one round in one tab against that tab's `logs`."""
    results.call_count += len(calls)
    documents = sorted(logs.documents, key=lambda document: document.index)
    indexes = [document.index for document in documents]
    if not indexes or indexes != list(range(logs.document_count)):
        results.record_violation("log missing", {"document_count": logs.document_count, "indexes": indexes})
    checker = _RoundChecker(calls, results)
    for document in documents:
        checker.replay_log(document)
    for call in calls:
        checker.check_call(call)


def check_run(statistics: Statistics, results: StressResults) -> None:
    """Check the totals of the run.

    A caller cannot observe a second completion of its call, but `statistics` counts every completion.
    """
    completed_count = statistics.calls_succeeded + sum(statistics.calls_failed.values())
    if completed_count != results.call_count or statistics.calls_pending:
        results.record_violation("wrong completion count", (results.call_count, statistics))
    for event in results.list_missing_events():
        results.record_violation("required event missing", event)


def _get_error_code(outcome: CallerOutcome) -> str | None:
    if isinstance(outcome, CallResult):
        return None
    return outcome.code if isinstance(outcome, WebToolError) else outcome


def _is_aborted(call: CallRecord) -> bool:
    return any(_get_error_code(outcome) in _ABORT_CODES for outcome in call.outcomes)


class _RoundChecker:
    """Replays the logs of a round in order, and then checks each call against them."""

    def __init__(self, calls: Sequence[CallRecord], results: StressResults) -> None:
        self._calls = {call.id: call for call in calls}
        self._record_event = results.record_event
        self._record_violation = results.record_violation
        self._document_index_by_started_id: dict[int, int] = {}
        self._finished_ids: set[int] = set()
        self._navigating_ids: set[int] = set()
        self._last_id_by_tool: dict[str, int] = {}

    def replay_log(self, document: DocumentLog) -> None:
        self._record_event("documents")
        if document.final_length != len(document.entries):
            details = (document.index, document.final_length, len(document.entries))
            self._record_violation("log truncated", details)
        running_ids_by_tool: defaultdict[str, set[int]] = defaultdict(set)
        for event_type, tool, id in document.entries:
            match event_type:
                case "start":
                    self._replay_start(tool, id, document.index, running_ids_by_tool[tool])
                case "end":
                    running_ids_by_tool[tool].discard(id)
                    self._finished_ids.add(id)
                case "navigate":
                    self._navigating_ids.add(id)
                case "register":
                    self._record_event("re-registered")
                case "timer":
                    self._record_event("navigated by the page's timer")

    def _replay_start(self, tool: str, id: int, document_index: int, running_ids: set[int]) -> None:
        call = self._calls.get(id)
        if call is None or call.tool != tool:
            self._record_violation("misrouted", {"id": id, "tool": tool, "document": document_index})
            return
        if id in self._document_index_by_started_id:
            indexes = (self._document_index_by_started_id[id], document_index)
            self._record_violation("ran twice", (call, {"documents": indexes}))
        elif id < self._last_id_by_tool.get(tool, id):
            self._record_violation(
                "out of order", (call, {"after": self._calls[self._last_id_by_tool[tool]]})
            )
        for running_id in running_ids:
            if _is_aborted(self._calls[running_id]):
                self._record_event("overlapped an aborted call")
            else:
                self._record_violation("overlap", (call, {"during": self._calls[running_id]}))
        running_ids.add(id)
        self._document_index_by_started_id[id] = document_index
        self._last_id_by_tool[tool] = id

    def check_call(self, call: CallRecord) -> None:
        has_started = call.id in self._document_index_by_started_id
        match call.outcomes:
            case []:
                self._record_violation("lost", call)
            case [CallResult() as result]:
                self._check_result(call, result, has_started=has_started)
            case [WebToolError() as error]:
                self._check_error(call, error, has_started=has_started)
            case ["trio cancellation"]:
                self._record_event("cancelled after start" if has_started else "cancelled before start")
            case _:
                self._record_violation("completed twice", call)
        if call.previous_row_id is None:
            return
        previous_row = self._calls[call.previous_row_id]
        if "failed" in map(_get_error_code, previous_row.outcomes):
            if has_started:
                self._record_violation("ran after an error", (call, {"after": previous_row}))
            else:
                self._record_event("skipped after an error")

    def _check_result(self, call: CallRecord, result: CallResult, *, has_started: bool) -> None:
        document_index = self._document_index_by_started_id.get(call.id)
        expected_value = {"id": call.id, "tool": call.tool, "document": document_index}
        if result.navigated_to is not None:
            if call.id in self._navigating_ids:
                self._record_event("navigated by a tool")
            else:
                self._record_violation("navigation misattributed", (call, {"has_started": has_started}))
        elif not has_started or call.id not in self._finished_ids:
            self._record_violation("succeeded without running", call)
        elif call.behavior == "throw" or result.value != expected_value:
            self._record_violation("wrong result", call)
        else:
            self._record_event("returned after a delay" if call.behavior == "delay" else "returned")

    def _check_error(self, call: CallRecord, error: WebToolError, *, has_started: bool) -> None:
        if has_started and not error.may_have_run:
            self._record_violation("may_have_run is false after start", call)
        if error.may_have_run and not has_started:
            self._record_event("may_have_run is true before start")
        match error.code:
            case "failed" if call.behavior == "throw" and has_started and f"<{call.id}>" in error.message:
                self._record_event("threw")
            case "failed":
                self._record_violation("wrong result", (call, {"has_started": has_started}))
            case "timeout" if not call.has_short_timeout:
                # The default timeout expires only if the runtime never completes the call.
                self._record_violation("lost", (call, {"has_started": has_started}))
            case "timeout" if has_started:
                self._record_event("timed out after start")
            case "timeout":
                self._record_event("timed out in transit" if error.may_have_run else "timed out in the queue")
            case "interrupted":
                self._record_event("interrupted after start" if has_started else "interrupted before start")
            case "cancelled":
                self._record_event("row failed with the code cancelled")
            case "unavailable" if call.has_short_timeout:
                self._record_event("timed out waiting for the tool")
            case _:
                self._record_violation("unexpected error", call)
