"""A short run of `benchmarks.stress`, and tests that its checks can fail."""

import pytest

from benchmarks.stress.__main__ import report_results
from benchmarks.stress.check import REQUIRED_EVENTS, StressResults, check_round, check_run
from benchmarks.stress.records import CallRecord, DocumentLog, TabLogs
from benchmarks.stress.runner import run_stress_test
from webmcp_runtime import CallResult, Statistics, WebToolError

EVENT_TYPES = {"+": "start", "-": "end", ">": "navigate"}
TIMEOUT_ERROR = WebToolError("timeout", "", may_have_run=True)
NAVIGATED_RESULT = CallResult([], navigated_to="/next")


async def test_stress_run_with_every_fault_has_no_violation():
    # On the native lane, the check detects Chromium's own races with navigations, which are documented.
    results = await run_stress_test(call_count=2000, tab_count=2, seed=1, dispatch="auto")
    assert not results.violation_counts, dict(results.violation_examples)
    assert results.call_count >= 2000


def create_result(id):
    return CallResult({"id": id, "tool": "a", "document": 0})


def create_tool_error(id):
    return WebToolError("failed", f"thrown by <{id}>", may_have_run=True)


def list_violations(log="+0 -0 +1 -1", *, final_length=..., document_count=1, first=None, second=None):
    """Check two calls to one tool, whose default fields `first` and `second` override.

    Each word of `log` is a key of EVENT_TYPES followed by a call id.
    """
    calls = [
        CallRecord(id, "a", **{"behavior": "return", "outcomes": [create_result(id)]} | (overrides or {}))
        for id, overrides in enumerate([first, second])
    ]
    entries = [(EVENT_TYPES[symbol], "a", int(id)) for symbol, id in log.split()]
    document = DocumentLog(0, entries, len(entries) if final_length is ... else final_length)
    results = StressResults()
    check_round(calls, TabLogs(document_count, [document]), results)
    return list(results.violation_counts)


@pytest.mark.parametrize(
    "round_options",
    [
        {},
        {"log": "+0 +1 -1 -0", "first": {"outcomes": [TIMEOUT_ERROR], "has_short_timeout": True}},
        {"log": "+0 -0 +1 >1", "second": {"outcomes": [NAVIGATED_RESULT]}},
        {"log": "+0 -0", "second": {"outcomes": [WebToolError("interrupted", "")]}},
    ],
)
def test_round_check_with_valid_round_reports_no_violation(round_options):
    assert list_violations(**round_options) == []


@pytest.mark.parametrize(
    ("expected_kind", "round_options"),
    [
        ("log missing", {"document_count": 2}),
        ("log truncated", {"final_length": None}),
        ("log truncated", {"final_length": 5}),
        ("lost", {"second": {"outcomes": []}}),
        ("lost", {"second": {"outcomes": [TIMEOUT_ERROR]}}),
        ("completed twice", {"second": {"outcomes": [create_result(1), create_result(1)]}}),
        ("ran twice", {"log": "+0 -0 +1 -1 +1 -1"}),
        ("misrouted", {"log": "+0 -0 +1 -1 +7 -7"}),
        ("out of order", {"log": "+1 -1 +0 -0"}),
        ("overlap", {"log": "+0 +1 -0 -1"}),
        ("wrong result", {"second": {"outcomes": [create_result(0)]}}),
        ("wrong result", {"second": {"behavior": "throw"}}),
        ("wrong result", {"second": {"behavior": "throw", "outcomes": [create_tool_error(0)]}}),
        ("succeeded without running", {"log": "+0 -0"}),
        ("succeeded without running", {"log": "+0 -0 +1"}),
        ("navigation misattributed", {"second": {"outcomes": [NAVIGATED_RESULT]}}),
        ("may_have_run is false after start", {"second": {"outcomes": [WebToolError("interrupted", "")]}}),
        ("unexpected error", {"log": "+0 -0", "second": {"outcomes": [WebToolError("unavailable", "")]}}),
        (
            "ran after an error",
            {
                "first": {"behavior": "throw", "outcomes": [create_tool_error(0)]},
                "second": {"previous_row_id": 0},
            },
        ),
    ],
)
def test_round_check_with_invalid_round_reports_its_violation(expected_kind, round_options):
    assert list_violations(**round_options) == [expected_kind]


@pytest.mark.parametrize(
    ("events", "completed_count", "pending_count", "expected_status", "expected_output"),
    [
        (REQUIRED_EVENTS, 2, 0, 0, "2 calls, 0 violations"),
        (REQUIRED_EVENTS[:-1], 2, 0, 1, f"required event missing (1)\n  {REQUIRED_EVENTS[-1]!r}"),
        (REQUIRED_EVENTS, 3, 0, 1, "wrong completion count"),
        (REQUIRED_EVENTS, 2, 1, 1, "wrong completion count"),
    ],
)
def test_run_check_passes_only_with_every_event_and_one_completion_per_call(
    events, completed_count, pending_count, expected_status, expected_output, capsys
):
    results = StressResults()
    results.call_count = 2
    results.event_counts.update(events)
    gauges = dict.fromkeys(["sessions", "tabs", "tools", "definitions"], 0)
    statistics = Statistics(
        **gauges, calls_pending=pending_count, calls_succeeded=completed_count, calls_failed={}
    )
    check_run(statistics, results)
    assert report_results(results) == expected_status
    assert expected_output in capsys.readouterr().out
