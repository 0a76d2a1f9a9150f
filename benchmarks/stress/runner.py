"""Runs rounds of calls in many tabs. Each round is checked and then discarded, so memory use is constant."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random

import trio

from benchmarks.fixtures.browser import BROWSER_ARGS
from benchmarks.stress.check import StressResults, check_round, check_run
from benchmarks.stress.plan import PlannedRequest, plan_round
from benchmarks.stress.records import CallerOutcome, CallRecord
from benchmarks.stress.site import TOOL_NAMES, collect_logs, serve_site
from webmcp_runtime import NavigationError, Tab, WebToolError, open_runtime
from webmcp_runtime.model.options import Dispatch

_MAX_CALLS_PER_ROUND = 5_000
_CALLS_PER_EXTRA_ROUND = 500
_MAX_EXTRA_ROUNDS = 20
_CALLERS_PER_TOOL = 4
_CALL_TIMEOUT_SECONDS = 30.0
_LOST_CALL_SECONDS = 3 * _CALL_TIMEOUT_SECONDS


async def run_stress_test(call_count: int, tab_count: int, seed: int, dispatch: Dispatch) -> StressResults:
    """Make `call_count` calls, and then run extra rounds while a required event has not occurred."""
    results = StressResults()
    round_size = min(_MAX_CALLS_PER_ROUND, math.ceil(call_count / tab_count))
    planned_sizes = (min(round_size, call_count - offset) for offset in range(0, call_count, round_size))
    extra_sizes = itertools.takewhile(
        lambda _: results.list_missing_events(), [_CALLS_PER_EXTRA_ROUND] * _MAX_EXTRA_ROUNDS
    )
    rounds = enumerate(itertools.chain(planned_sizes, extra_sizes))

    async def run_rounds(tab: Tab, origin: str) -> None:
        for index, size in rounds:
            plan = plan_round(Random(f"{seed} {index}"), size)
            calls = await _RoundRunner(tab, origin, index * _MAX_CALLS_PER_ROUND, results).run_plan(plan)
            try:
                check_round(calls, await collect_logs(tab, origin), results)
            except NavigationError as error:  # For example, a renderer crash has destroyed the logs.
                results.call_count += len(calls)
                results.record_violation("log missing", f"round {index}: {error}")
                await tab.aclose()
                tab = await runtime.open_tab()

    with serve_site() as origin:
        async with open_runtime(dispatch=dispatch, browser_args=BROWSER_ARGS) as runtime:
            tabs = [await runtime.open_tab() for _ in range(tab_count)]
            async with trio.open_nursery() as nursery:
                for tab in tabs:
                    nursery.start_soon(run_rounds, tab, origin)
            check_run(runtime.statistics(), results)
    return results


class _RoundRunner:
    def __init__(self, tab: Tab, origin: str, first_call_id: int, results: StressResults) -> None:
        self._tab = tab
        self._url = f"{origin}/tools"
        self._call_ids = itertools.count(first_call_id)
        self._record_event = results.record_event
        self._calls: list[CallRecord] = []

    async def run_plan(self, plan: list[PlannedRequest]) -> list[CallRecord]:
        await self._tab.navigate(self._url)
        requests = iter(plan)
        async with trio.open_nursery() as nursery:
            for tool in TOOL_NAMES * _CALLERS_PER_TOOL:
                nursery.start_soon(self._run_caller, tool, requests, nursery)
        return self._calls

    async def _run_caller(self, tool: str, requests: Iterator[PlannedRequest], nursery: trio.Nursery) -> None:
        for request in requests:
            if request.navigation is not None:
                nursery.start_soon(self._navigate_tab, request.navigation)
            # There is no checkpoint from here until the submission, so ids are in submission order.
            calls = self._create_records(tool, request)
            outcomes: Sequence[CallerOutcome] = []
            with trio.move_on_after(_LOST_CALL_SECONDS), trio.CancelScope() as scope:
                if request.cancel_delay is not None:
                    # A scope deadline could expire before the submission, which the runtime would not count.
                    nursery.start_soon(_cancel_after_delay, scope, request.cancel_delay)
                outcomes = await self._submit_request(tool, request, calls)
            if scope.cancelled_caught:
                outcomes = ["trio cancellation"] * len(calls)
            for index, outcome in enumerate(outcomes):
                # A surplus outcome is added to the last row, which is then reported as completed twice.
                calls[min(index, len(calls) - 1)].outcomes.append(outcome)

    def _create_records(self, tool: str, request: PlannedRequest) -> list[CallRecord]:
        calls = [
            CallRecord(next(self._call_ids), tool, behavior, has_short_timeout=request.timeout is not None)
            for behavior in request.behaviors
        ]
        if request.stop_on_error:
            for previous_call, call in itertools.pairwise(calls):
                call.previous_row_id = previous_call.id
        self._calls += calls
        return calls

    async def _submit_request(
        self, tool: str, request: PlannedRequest, calls: list[CallRecord]
    ) -> Sequence[CallerOutcome]:
        inputs = [{"id": call.id, "behavior": call.behavior} for call in calls]
        timeout = _CALL_TIMEOUT_SECONDS if request.timeout is None else request.timeout
        if request.is_bulk:
            self._record_event(f"call_many with stop_on_error={request.stop_on_error}")
            return await self._tab.call_many(
                tool, inputs, timeout=timeout, stop_on_error=request.stop_on_error
            )
        self._record_event("call")
        try:
            return [await self._tab.call(tool, inputs[0], timeout=timeout)]
        except WebToolError as error:
            return [error.with_traceback(None)]

    async def _navigate_tab(self, method_name: str) -> None:
        with suppress(NavigationError):  # Another navigation can supersede this one.
            await (self._tab.reload() if method_name == "reload" else self._tab.navigate(self._url))
            self._record_event(f"navigated by tab.{method_name}")


async def _cancel_after_delay(scope: trio.CancelScope, delay_seconds: float) -> None:
    await trio.sleep(delay_seconds)
    scope.cancel()
