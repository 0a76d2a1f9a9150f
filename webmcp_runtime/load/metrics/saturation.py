"""Detects saturation of the load generator and its browsers, which would be mistaken for a slow site."""

import operator
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import psutil
import trio

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.load.metrics.collector import MetricsCollector
from webmcp_runtime.load.metrics.histogram import merge_counts
from webmcp_runtime.load.metrics.results import Results, sum_statistics

_TICK_SECONDS = 0.1
_TICKS_PER_SAMPLE = 5
# "machine" is in percent of all cores, "lag" in milliseconds, and the others in percent of one core.
_SATURATION_LIMITS = frozendict(generator=90, browser=90, renderer=90, machine=90, lag=50)
_WARNING_FRACTION = 0.2
_WARNING_TEMPLATES = frozendict(
    generator="The load generator saturated a CPU core for {} of the run, so the results show its limit "
    "and not the site's. Reduce the load, or split it across processes.",
    browser="A browser process saturated a CPU core for {} of the run, so the results show its limit "
    "and not the site's. Reduce the load, or use more browsers.",
    renderer="A renderer process saturated a CPU core for {} of the run, so the bottleneck was page script "
    "and not the site's servers. Use more tabs, or profile the tool.",
    machine="All CPU cores of this machine were saturated for {} of the run, so the latencies include "
    "scheduling delay. Reduce the load, or use a larger machine.",
    lag="The load generator's event loop lagged by more than 50 ms for {} of the run, and the latencies "
    "include that delay. Run it on a dedicated core.",
)


class CpuSampler:
    """Measures the CPU usage of this thread, this machine, and the browsers of a local runtime."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._process_times: dict[tuple[str, int], float] = {}
        self._clocks = _read_clocks()

    async def sample_usage(self) -> dict[str, float]:
        """Return each resource's usage in percent since the previous call."""
        # The process ids of a remote runtime may belong to another machine.
        browsers = self._runtime.statistics().browsers if self._runtime.is_local else ()
        pids = [browser.pid for browser in browsers if browser.pid is not None]
        process_times = await trio.to_thread.run_sync(_read_process_times, pids) if pids else {}
        clocks = _read_clocks()
        elapsed, thread_time, idle_time, machine_time = map(operator.sub, clocks, self._clocks, strict=True)
        usage = {"generator": 100 * thread_time / elapsed}
        usage["machine"] = 100 * (1 - idle_time / machine_time) if machine_time else 0
        for resource, pid in process_times.keys() & self._process_times.keys():
            cpu_time = process_times[resource, pid] - self._process_times[resource, pid]
            usage[resource] = max(usage.get(resource, 0), 100 * cpu_time / elapsed)
        self._clocks, self._process_times = clocks, process_times
        return usage


def _read_clocks() -> tuple[float, float, float, float]:
    machine_times = psutil.cpu_times()
    return time.perf_counter(), time.thread_time(), machine_times.idle, sum(machine_times)


def _read_process_times(browser_pids: list[int]) -> dict[tuple[str, int], float]:
    """Return the CPU seconds of each browser and its descendants, by resource name and process id."""
    process_times = {}
    for pid in browser_pids:
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error):
                    # The root process can be a wrapper script, so depth in the tree does not give the type.
                    resource = "renderer" if "--type=renderer" in " ".join(process.cmdline()) else "browser"
                    process_times[resource, process.pid] = sum(process.cpu_times()[:2])
    return process_times


async def monitor_saturation(
    collector: MetricsCollector, sampler: CpuSampler, on_progress: Callable[[MetricsCollector], None]
) -> NoReturn:
    """Record concurrency, event loop lag and CPU usage, and call ``on_progress`` after each sample."""
    results = collector.results
    await sampler.sample_usage()
    while True:
        lag_ms, tick_offsets = 0.0, []
        for _ in range(_TICKS_PER_SAMPLE):
            await trio.sleep_until(deadline := trio.current_time() + _TICK_SECONDS)
            now = trio.current_time()
            lag_ms = max(lag_ms, (now - deadline) * 1000)
            if (offset := now - collector.measurement_start) > 0:
                tick_offsets.append(offset)
                gauges = {"busy": float(collector.peak_user_count), "backlog": collector.backlog_length}
                results.timeline.get_bucket(offset).update_peaks(gauges)
            collector.peak_user_count = collector.active_user_count
        usage = await sampler.sample_usage() | {"lag": lag_ms}
        for offset in tick_offsets:
            results.timeline.get_bucket(offset).update_peaks(usage)
        if tick_offsets:
            results.readings += 1
            saturated = {resource: int(usage[resource] >= _SATURATION_LIMITS[resource]) for resource in usage}
            merge_counts(results.strained, saturated)
        on_progress(collector)


def find_bottlenecks(results: Results) -> dict[str, str]:
    """Return a warning for each resource of the load generator that limited the run."""
    warnings = {
        resource: template.format(f"{fraction:.0%}")
        for resource, template in _WARNING_TEMPLATES.items()
        if (fraction := results.strained.get(resource, 0) / max(results.readings, 1)) >= _WARNING_FRACTION
    }
    calls = sum_statistics(results.tools)
    if results.dropped or (results.waited > calls.count / 20 and calls.queue.total > calls.run.total):
        warnings["users"] = (
            f"All tabs were busy, so {results.waited:,} iterations were queued and {results.dropped:,} were "
            "dropped. Unless the site slowed down or stalled, the number of tabs was the limit. Add more."
        )
    return warnings
