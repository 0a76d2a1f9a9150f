"""The resource gauges that must not grow during a soak test."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil
import trio

from benchmarks.fixtures.browser import measure_pss_megabytes
from benchmarks.soak.results import SoakResults
from webmcp_runtime import Runtime

# For each gauge, the relative and the absolute amount by which the late median may exceed the early median.
TOLERANCES = {
    "runtime RSS, MB": (0.10, 5),
    "browser PSS, MB": (0.20, 200),
    "trio tasks": (0.10, 30),
    "file descriptors": (0.10, 10),
    "processes": (0.05, 15),
    "registry: definitions": (0, 1),
    "registry: tools": (0.05, 30),
    "temporary directories": (0, 2),
}
# The start and the end of each window, as fractions of the run.
EARLY_WINDOW = (0.15, 0.35)
LATE_WINDOW = (0.8, 1.0)


def list_temporary_files() -> list[Path]:
    return list(Path(tempfile.gettempdir()).iterdir())


def filter_running(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    running_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running_processes.append(process)
    return running_processes


def _count_tasks(task: trio.lowlevel.Task) -> int:
    return 1 + sum(_count_tasks(child) for nursery in task.child_nurseries for child in nursery.child_tasks)


class ResourceGauges:
    """Periodic samples of the gauges in `TOLERANCES`.

    Attributes:
        processes: The browser processes that were running at the last sample, including orphaned ones.
    """

    def __init__(self) -> None:
        self._preexisting_processes = set(psutil.Process().children(recursive=True))
        self.samples: list[dict[str, float]] = []
        self.processes: list[psutil.Process] = []

    def refresh_processes(self) -> list[psutil.Process]:
        descendants = {*self.processes, *psutil.Process().children(recursive=True)}
        self.processes = filter_running(descendants - self._preexisting_processes)
        return self.processes

    async def record_sample(self, runtime: Runtime, pending_call_count: int) -> None:
        statistics = runtime.statistics()
        current_process = psutil.Process()
        sample = {
            "runtime RSS, MB": current_process.memory_info().rss / 1e6,
            "trio tasks": _count_tasks(trio.lowlevel.current_root_task()) - pending_call_count,
            "file descriptors": current_process.num_fds(),
            "registry: definitions": statistics.definitions,
            "registry: tools": statistics.tools,
            "temporary directories": len(list_temporary_files()),
            "processes": len(await trio.to_thread.run_sync(self.refresh_processes)),
            "browser PSS, MB": await trio.to_thread.run_sync(measure_pss_megabytes, self.processes),
        }
        self.samples.append(sample)

    def check_growth(self, results: SoakResults) -> list[str]:
        """Record a violation for each gauge that exceeds its tolerance, and return the lines of a table."""
        lines = [f"{'':24}{'early':>9}{'late':>9}{'limit':>9}  tolerance"]
        for name, (relative, absolute) in TOLERANCES.items():
            early = self._compute_median(name, EARLY_WINDOW)
            late = self._compute_median(name, LATE_WINDOW)
            limit = early * (1 + relative) + absolute
            results.check_condition(late <= limit, "a gauge exceeded its growth tolerance", name)
            lines.append(f"{name:24}{early:9,.0f}{late:9,.0f}{limit:9,.0f}  {relative:.0%} + {absolute}")
        return lines

    def _compute_median(self, name: str, window: tuple[float, float]) -> float:
        start, end = (int(fraction * len(self.samples)) for fraction in window)
        return median(sample[name] for sample in self.samples[start:end])
