"""Runs planned visits in real tabs, with no sleep or explicit wait, and compares them with the plan."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import trio

from benchmarks.journeys.model import READ_DOM_STATE, PlannedStep
from benchmarks.journeys.plan import PlannedJourney, Visit
from tests.apps import AppServer
from webmcp_runtime import Runtime, Tab, WebToolError


def _describe_difference(actual: object, expected: object, path: str = "$") -> str:
    """Describe the first differing element of two unequal JSON values."""
    match actual, expected:
        case dict(), dict() if actual.keys() == expected.keys():
            key = next(key for key in expected if actual[key] != expected[key])
            return _describe_difference(actual[key], expected[key], f"{path}.{key}")
        case list(), list() if len(actual) == len(expected):
            index = next(index for index, value in enumerate(expected) if actual[index] != value)
            return _describe_difference(actual[index], expected[index], f"{path}[{index}]")
    return f"{path} is {actual!r}, expected {expected!r}"


class MismatchError(Exception):
    def __init__(self, kind: str, actual: object, expected: object) -> None:
        super().__init__(_describe_difference(actual, expected))
        self.kind = kind


@dataclass(frozen=True)
class JourneyFailure:
    kind: str
    visit_index: int
    called_tools: list[str]  # The visit's calls, up to and including the one that failed.
    message: str


@dataclass
class JourneySummary:
    passed_count: int = 0
    skipped_count: int = 0  # Journeys after a failure in the same visit, whose initial state is unknown.
    call_counts: Counter[str] = field(default_factory=Counter)
    unsettled_counts: Counter[str] = field(default_factory=Counter)
    failures: list[JourneyFailure] = field(default_factory=list)


def _check_equal(kind: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise MismatchError(kind, actual, expected)


class JourneyRunner:
    def __init__(self, runtime: Runtime, app: AppServer, *, settle: bool = True) -> None:
        self._runtime = runtime
        self._app = app
        self._settle = settle
        self._summary = JourneySummary()

    async def run_visits(self, visits: Iterable[Visit], tab_count: int) -> JourneySummary:
        """Run `visits`, at most `tab_count` of them concurrently."""

        async def run_worker(pending_visits: Iterator[Visit]) -> None:
            for visit in pending_visits:
                await self._run_visit(visit)

        pending_visits = iter(visits)
        async with trio.open_nursery() as nursery:
            for _ in range(tab_count):
                nursery.start_soon(run_worker, pending_visits)
        return self._summary

    async def _run_visit(self, visit: Visit) -> None:
        session = f"visit-{visit.index}"
        called_tools: list[str] = []
        async with await self._runtime.open_tab(self._app.get_url(session)) as tab:
            for number, journey in enumerate(visit.journeys, start=1):
                try:
                    for step in journey.steps:
                        called_tools.append(step.tool)
                        await self._run_step(tab, step)
                    await self._check_outcome(tab, session, journey)
                except (MismatchError, WebToolError) as error:
                    kind = error.kind if isinstance(error, MismatchError) else f"spurious {error.code} error"
                    self._summary.failures.append(JourneyFailure(kind, visit.index, called_tools, str(error)))
                    self._summary.skipped_count += len(visit.journeys) - number
                    return
                self._summary.passed_count += 1

    async def _run_step(self, tab: Tab, step: PlannedStep) -> None:
        # Nothing here may wait for the page, because a delay between calls would hide a missing wait.
        if len(step.expected_values) == 1:
            results = [await tab.call(step.tool, step.input, settle=self._settle, submit=step.submit)]
        else:
            results = await tab.call_many(
                step.tool, [step.input] * len(step.expected_values), settle=self._settle
            )
        for result, expected_value in zip(results, step.expected_values, strict=True):
            if isinstance(result, WebToolError):
                raise result
            self._summary.call_counts[step.tool] += 1
            if not result.settled:
                self._summary.unsettled_counts[step.tool] += 1
            _check_equal("wrong result", result.value, expected_value)
            _check_equal("wrong URL", urlsplit(result.url).path, step.expected_path)
        _check_equal("wrong tool list", sorted(tool.name for tool in tab.tools()), step.expected_tools)

    async def _check_outcome(self, tab: Tab, session: str, journey: PlannedJourney) -> None:
        response = await tab.cdp("Runtime.evaluate", {"expression": READ_DOM_STATE, "returnByValue": True})
        _check_equal("wrong DOM state", response["result"].get("value"), journey.expected_dom_state)
        _check_equal(
            "wrong backend state", await self._app.fetch_state(session), journey.expected_backend_state
        )
        _check_equal("page error", tab.errors(), [])
