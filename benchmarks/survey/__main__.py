"""Print the latency of each case, in milliseconds, through each interface and through Puppeteer.

It requires the packages that ``make test`` and ``make bench`` install.
"""

import argparse
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from statistics import median
from typing import Any

import trio

from benchmarks.clients.worker import WrongResultError
from benchmarks.fixtures.jobs import open_remote_browser
from benchmarks.survey.cases import SurveyCase, create_cases
from benchmarks.survey.interfaces import (
    INTERFACES,
    UNKNOWN_RESULT,
    ClientOpener,
    ClientOptions,
    SurveyClient,
    UnsupportedOperationError,
)
from tests.site import Site

_ROUND_TRIP_SECONDS = 0.020
_MEASUREMENT_SECONDS = 1.0
_MIN_SAMPLE_COUNT = 3
_SESSION_INTERVAL_SECONDS = 0.4  # Models sessions that are opened on demand.
_MAX_CONCURRENT_OPENS = 4


def _check_result(case: SurveyCase, result: Any) -> None:
    if result is not UNKNOWN_RESULT and result != case.expected:
        raise WrongResultError(case.name, result)


async def _measure_median(measure_once: Callable[[], Awaitable[float]]) -> float:
    """Return the median of the samples of `_MEASUREMENT_SECONDS`, after one warm-up sample."""
    await measure_once()
    samples: list[float] = []
    deadline = time.perf_counter() + _MEASUREMENT_SECONDS
    while len(samples) < _MIN_SAMPLE_COUNT or time.perf_counter() < deadline:
        samples.append(await measure_once())
    return median(samples)


async def _measure_cold_start(open_client: ClientOpener, options: ClientOptions, case: SurveyCase) -> float:
    async def measure_once() -> float:
        start_time = time.perf_counter()
        async with open_client(options) as client:
            if not client.supports_case(case):
                raise UnsupportedOperationError
            _check_result(
                case, await client.call_tool(await client.open_tab(case.url), case.tool, case.input)
            )
            return time.perf_counter() - start_time

    return await _measure_median(measure_once)


async def _measure_new_session(client: SurveyClient, case: SurveyCase) -> float:
    async def measure_once() -> float:
        await trio.sleep(_SESSION_INTERVAL_SECONDS)
        start_time = client.get_time()
        tab = await client.open_tab(case.url)
        result = await client.call_tool(tab, case.tool, case.input)
        seconds = client.get_time() - start_time
        _check_result(case, result)
        await client.close_tab(tab)
        return seconds

    return await _measure_median(measure_once)


async def _measure_in_open_tab(client: SurveyClient, case: SurveyCase) -> float:
    async def measure_once() -> float:
        start_time = client.get_time()
        if case.operation == "list":
            result = await client.count_tools(measured_tab)
        else:
            result = await client.call_tool(measured_tab, case.tool, case.input)
        seconds = client.get_time() - start_time
        _check_result(case, result)
        return seconds

    async def open_idle_tab() -> None:
        async with limiter:
            tabs.append(await client.open_tab(case.url))

    limiter = trio.CapacityLimiter(_MAX_CONCURRENT_OPENS)
    measured_tab = await client.open_tab(case.url)
    tabs = [measured_tab]
    try:
        async with trio.open_nursery() as nursery:
            for _ in range(case.tab_count - 1):
                nursery.start_soon(open_idle_tab)
        if case.concurrent_tool:
            await client.start_call(measured_tab, case.concurrent_tool)
        return await _measure_median(measure_once)
    finally:
        for tab in tabs:
            await client.close_tab(tab)


async def _measure_cases(
    open_client: ClientOpener, options: ClientOptions, cases: list[SurveyCase]
) -> dict[str, float]:
    """Return the latency in seconds of each of `cases` that the interface supports."""
    latencies = {}
    for case in cases:
        if case.operation == "start":
            with suppress(UnsupportedOperationError):
                latencies[case.name] = await _measure_cold_start(open_client, options, case)
    with suppress(UnsupportedOperationError):
        async with open_client(options) as client:
            for case in cases:
                if case.operation == "start" or not client.supports_case(case):
                    continue
                measure_case = _measure_new_session if case.operation == "open" else _measure_in_open_tab
                with suppress(UnsupportedOperationError):
                    latencies[case.name] = await measure_case(client, case)
                    print(f"  {case.name}: {_format_milliseconds(latencies[case.name])}", file=sys.stderr)
    return latencies


async def _measure_interface(
    open_client: ClientOpener, origin: str, cases: list[SurveyCase]
) -> dict[str, float]:
    latencies = {}
    if local_cases := [case for case in cases if not case.is_remote]:
        latencies |= await _measure_cases(open_client, ClientOptions(origin, None), local_cases)
    if remote_cases := [case for case in cases if case.is_remote]:
        with open_remote_browser(_ROUND_TRIP_SECONDS) as endpoint:
            latencies |= await _measure_cases(open_client, ClientOptions(origin, endpoint), remote_cases)
    return latencies


def _format_milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.01 else f"{seconds * 1e3:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    add = parser.add_argument
    add(
        "--through", nargs="+", choices=INTERFACES, default=list(INTERFACES), help="interfaces (default: all)"
    )
    add("--cases", nargs="+", default=[""], metavar="TEXT", help="run the cases whose name contains TEXT")
    options = parser.parse_args()
    with closing(Site()) as site:
        cases = [case for case in create_cases(site) if any(text in case.name for text in options.cases)]
        columns = {}
        for name in options.through:
            print(f"Measuring {name}", file=sys.stderr)
            columns[name] = trio.run(_measure_interface, INTERFACES[name], site.origin, cases)
    print(f"| {'Milliseconds':28} |", *(f"{name:>9} |" for name in columns))
    print("|---|" + "--:|" * len(columns))
    for case in cases:
        cells = (f"{_format_milliseconds(column.get(case.name)):>9} |" for column in columns.values())
        print(f"| {case.name:28} |", *cells)


if __name__ == "__main__":
    main()
