"""Check the accuracy of the load tester against a backend with known delays and errors.

Run it on an idle machine. It exits with status 1 if a measurement misses its target.
"""

import argparse
import itertools
import math
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import psutil
import trio

from benchmarks.arguments import parse_positive_float
from tests.site import BROWSER_ARGS, Site
from webmcp_runtime import Runtime, Tab, open_runtime
from webmcp_runtime.load import Journey, Load, Report, Scenario, Step, run_load

_TOOLS_SCRIPT = """
register('echo', input => input, {inputSchema: {type: 'object', properties: {n: {type: 'integer'}}}});
register('call_backend', async () => {
  const response = await fetch('/backend', {method: 'POST'});
  if (!response.ok) throw new Error(await response.text());
  return response.text();
});
"""
_TAB_COUNT = 8
_ROUND_COUNT = 3
_REQUESTS_PER_SECOND = 50
_DELAYS_SECONDS = (0.1, 0.12, 0.08, 0.14, 0.1)
_STALL_SECONDS = 1
_REQUESTS_PER_ERROR = 20


class AccuracyCheck(NamedTuple):
    name: str
    measured: str
    target: str
    is_met: bool


class StallingBackend:
    """A route with known delays and errors, which holds all responses for `_STALL_SECONDS` once."""

    def __init__(self, stall_start_seconds: float) -> None:
        self._stall_start_seconds = stall_start_seconds
        self._request_indexes = itertools.count()
        self._arrival_times: list[float] = []
        self._response_times: dict[int, float] = {}

    def __call__(self, _: Any) -> tuple[int, dict[str, str], str]:
        index = next(self._request_indexes)
        now = time.perf_counter()
        self._arrival_times.append(now)
        delay = _DELAYS_SECONDS[index % len(_DELAYS_SECONDS)]
        if (
            0
            <= (stalled_seconds := now - self._arrival_times[0] - self._stall_start_seconds)
            < _STALL_SECONDS
        ):
            delay += _STALL_SECONDS - stalled_seconds
        time.sleep(delay)
        self._response_times[index] = time.perf_counter()
        return (200, {}, "done") if (index + 1) % _REQUESTS_PER_ERROR else (500, {}, "Expected error.")

    def compute_latencies(self) -> list[float]:
        """Return the sorted milliseconds from each request's scheduled time to its response.

        The schedule is aligned with the request that arrived with the least delay.
        """
        schedule_start = min(
            arrival_time - index / _REQUESTS_PER_SECOND
            for index, arrival_time in enumerate(sorted(self._arrival_times))
        )
        return sorted(
            1000 * (response_time - schedule_start - index / _REQUESTS_PER_SECOND)
            for index, response_time in self._response_times.items()
        )


def _create_scenario(url: str, tool: str, *, users: int = _TAB_COUNT, **load_options: Any) -> Scenario:
    journeys = [Journey(steps=[Step(call=tool, input={"n": 1})])]
    return Scenario(url=url, journeys=journeys, load=Load(users=users, **load_options))


def _check_report(report: Report, backend: StallingBackend) -> Iterator[AccuracyCheck]:
    latencies = backend.compute_latencies()
    counts = (report.calls, report.calls - report.ok)
    expected_counts = (len(latencies), len(latencies) // _REQUESTS_PER_ERROR)
    yield AccuracyCheck(
        "calls and errors", str(counts), f"the backend's {expected_counts}", counts == expected_counts
    )
    for name, percentile in (("p50", 50), ("p95", 95), ("p99", 99), ("max", 100)):
        actual = getattr(report.latency_ms, name)
        expected = latencies[math.ceil(len(latencies) * percentile / 100) - 1]
        is_met = abs(actual - expected) <= max(2, expected * 0.05)
        yield AccuracyCheck(
            f"{name}, with a stall", f"{actual:.1f} ms", f"within 5% or 2 ms of {expected:.1f}", is_met
        )


async def _measure_library_rate(runtime: Runtime, url: str, seconds: float) -> float:
    tabs = [await runtime.open_tab(url) for _ in range(_TAB_COUNT)]
    call_count = 0

    async def run_calls(tab: Tab) -> None:
        nonlocal call_count
        while trio.current_time() < deadline:
            await tab.call("echo", {"n": 1})
            call_count += 1

    for tab in tabs:
        await tab.wait_for_tool("echo")
    deadline = trio.current_time() + seconds
    async with trio.open_nursery() as nursery:
        for tab in tabs:
            nursery.start_soon(run_calls, tab)
    for tab in tabs:
        await tab.aclose()
    return call_count / seconds


async def _check_closed_model_rate(runtime: Runtime, url: str, seconds: float) -> tuple[AccuracyCheck, float]:
    """Compare the load tester's maximum rate with that of plain calls. Also return the former."""
    library_rates = []
    load_rates = []
    for _ in range(_ROUND_COUNT):
        library_rates.append(await _measure_library_rate(runtime, url, seconds))
        load_rates.append((await run_load(runtime, _create_scenario(url, "echo", duration=seconds))).rate)
    library_rate = statistics.median(library_rates)
    rate = statistics.median(load_rates)
    measured = f"{rate:,.0f}/s, {rate / library_rate:.0%}"
    target = f"at least 80% of the library's {library_rate:,.0f}/s"
    return AccuracyCheck("closed-model rate", measured, target, rate >= 0.8 * library_rate), rate


async def _check_open_model_rate(runtime: Runtime, url: str, rate: int, seconds: float) -> AccuracyCheck:
    report = await run_load(runtime, _create_scenario(url, "echo", rate=rate, duration=seconds))
    is_met = abs(report.rate - rate) <= rate / 100 and not report.dropped
    measured = f"{report.rate:,.1f}/s, {report.dropped} dropped"
    return AccuracyCheck("open-model rate", measured, f"within 1% of {rate:,}/s", is_met)


async def _check_memory(runtime: Runtime, url: str, rate: float, minutes: float) -> AccuracyCheck:
    rss_by_time: dict[float, int] = {}
    process = psutil.Process()

    def record_rss(_: object) -> None:
        rss_by_time[trio.current_time()] = process.memory_info().rss

    def get_rss_megabytes(minute: float) -> float:
        target_time = min(rss_by_time) + minute * 60
        return rss_by_time[min(rss_by_time, key=lambda sample_time: abs(sample_time - target_time))] / 1e6

    await run_load(
        runtime, _create_scenario(url, "echo", rate=rate, duration=minutes * 60), progress=record_rss
    )
    early_minute = min(1.0, minutes / 2)
    early_rss = get_rss_megabytes(early_minute)
    final_rss = get_rss_megabytes(minutes)
    target = f"within 5% of {early_rss:.1f} MB at minute {early_minute:g}"
    return AccuracyCheck(
        f"memory at minute {minutes:g}", f"{final_rss:.1f} MB", target, final_rss <= early_rss * 1.05
    )


async def _run_checks(site: Site, seconds: float, memory_minutes: float) -> list[AccuracyCheck]:
    url = site.page(_TOOLS_SCRIPT)
    backend = StallingBackend(stall_start_seconds=seconds / 2)
    site.routes["/backend"] = backend
    async with open_runtime(browser_args=BROWSER_ARGS) as runtime:
        scenario = _create_scenario(
            url, "call_backend", users=12, rate=_REQUESTS_PER_SECOND, duration=seconds
        )
        checks = list(_check_report(await run_load(runtime, scenario), backend))
        rate_check, max_rate = await _check_closed_model_rate(runtime, url, seconds / 2)
        half_rate = round(max_rate / 2)
        checks += [rate_check, await _check_open_model_rate(runtime, url, half_rate, seconds)]
        if memory_minutes:
            checks.append(await _check_memory(runtime, url, half_rate, memory_minutes))
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load_accuracy", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=parse_positive_float, default=10, help="duration of each timed run (default: 10)")
    add("--memory-minutes", type=float, default=0, help="also check memory growth over this duration")
    options = parser.parse_args()
    with closing(Site()) as site:
        checks = trio.run(_run_checks, site, options.seconds, options.memory_minutes)
    for check in checks:
        status = "ok" if check.is_met else "MISS"
        print(f"{status:<4} {check.name:<22} {check.measured:<26} target: {check.target}")
    return 0 if all(check.is_met for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
