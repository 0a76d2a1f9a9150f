"""Runs one benchmark case. The clients' trials are interleaved, so that system noise affects all equally."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import trio

from benchmarks.cases import BenchmarkCase
from benchmarks.clients import runtime
from benchmarks.clients.worker import JobConfig, Sample
from benchmarks.fixtures.browser import measure_pss_megabytes
from benchmarks.fixtures.jobs import open_job
from benchmarks.process import CLIENTS_DIRECTORY, NODE, WorkerError, WorkerProcess, start_worker
from benchmarks.revision import WORKER_MODULE, Revision

CLIENT_COMMANDS: dict[str, list[str | Path]] = {
    "runtime": [sys.executable, "-m", WORKER_MODULE],
    "baseline": [sys.executable, "-m", WORKER_MODULE],
    "playwright": [sys.executable, "-m", "benchmarks.clients.playwright"],
    "puppeteer": [NODE, CLIENTS_DIRECTORY / "puppeteer.js"],
    "puppeteer-generic": [NODE, CLIENTS_DIRECTORY / "puppeteer-flow.js", "generic"],
    "puppeteer-tuned": [NODE, CLIENTS_DIRECTORY / "puppeteer-flow.js", "tuned"],
    "playwright-mcp": [NODE, CLIENTS_DIRECTORY / "playwright-mcp.js"],
    "chrome-devtools-mcp": [NODE, CLIENTS_DIRECTORY / "mcp.js"],
    "node": [NODE, CLIENTS_DIRECTORY / "node.js"],
}


@dataclass(frozen=True)
class Comparison:
    """The samples of the runtime and of one peer, in the order of the rounds."""

    case: BenchmarkCase
    peer: str
    runtime_samples: list[Sample]
    peer_samples: list[Sample]

    @property
    def runtime_median(self) -> float:
        return median(sample.value for sample in self.runtime_samples)

    @property
    def peer_median(self) -> float:
        return median(sample.value for sample in self.peer_samples)

    @property
    def ratio(self) -> float:
        """The ratio of the medians. It is above 1 if the runtime is better."""
        return self._compute_ratio(self.runtime_median, self.peer_median)

    @property
    def round_ratios(self) -> list[float]:
        return [
            self._compute_ratio(runtime_sample.value, peer_sample.value)
            for runtime_sample, peer_sample in zip(self.runtime_samples, self.peer_samples, strict=True)
        ]

    @property
    def target(self) -> float | None:
        return self.case.targets[self.peer]

    @property
    def is_met(self) -> bool | None:
        return None if self.target is None else self.ratio >= self.target

    def _compute_ratio(self, runtime_value: float, peer_value: float) -> float:
        return peer_value / runtime_value if self.case.is_lower_better else runtime_value / peer_value


@dataclass(frozen=True)
class LimitCheck:
    """A metric of the runtime whose median is compared with an absolute limit instead of a peer."""

    name: str
    unit: str
    values: list[float]
    limit: float

    @property
    def is_met(self) -> bool:
        return median(self.values) < self.limit


class _MeasuredClient:
    """A worker that has received its job, and the samples of its recorded trials."""

    def __init__(self, worker: WorkerProcess, job: JobConfig, revision: Revision | None) -> None:
        self._worker = worker
        self._revision = revision
        self.process = psutil.Process(worker.pid)
        self.samples: list[Sample] = []
        self.checksum = self._send_request(revision.convert_job(job) if revision else job)["checksum"]

    def run_trial(self, seconds: float) -> Sample:
        return Sample(**self._send_request(seconds, expected_seconds=seconds))

    def _send_request(self, request: object, expected_seconds: float = 0) -> Any:
        response = self._worker.send_request(request, expected_seconds=expected_seconds)
        return self._revision.convert_response(response) if self._revision else response


@contextmanager
def _open_client(name: str, case: BenchmarkCase, revision: Revision | None) -> Iterator[_MeasuredClient]:
    options = case.options | case.baseline_options if name == "baseline" else case.options
    with open_job(case.workload, options) as job:
        if revision and name == revision.peer_name:
            command = [sys.executable, "-m", revision.worker_module]
            with start_worker(name, command, revision.directory) as worker:
                yield _MeasuredClient(worker, job, revision)
        else:
            with start_worker(name, CLIENT_COMMANDS[name]) as worker:
                yield _MeasuredClient(worker, job, None)


def run_case(
    case: BenchmarkCase, seconds: float, round_count: int, revision: Revision | None = None
) -> tuple[list[Comparison], list[LimitCheck]]:
    """Measure the runtime and each peer of `case`. A peer named `revision.peer_name` runs in `revision`."""
    seconds = _get_trial_seconds(case, seconds)
    rss_megabytes = []
    with ExitStack() as stack:
        clients = {
            name: stack.enter_context(_open_client(name, case, revision))
            for name in ("runtime", *case.targets)
        }
        checksums = {name: client.checksum for name, client in clients.items()}
        if len(set(checksums.values())) > 1:
            raise WorkerError(f"The clients computed different checksums: {checksums}")

        trial_order = list(clients.values())
        for client in trial_order:
            client.run_trial(seconds)  # The warm-up trial is not recorded.
        for _ in range(round_count):
            for client in trial_order:
                client.samples.append(_apply_metric(case, client.run_trial(seconds), client.process))
            rss_megabytes.append(clients["runtime"].process.memory_info().rss / 1e6)
            trial_order.reverse()  # Alternating the order removes the bias of running first.

    samples = clients["runtime"].samples
    limit_checks = []
    if case.limit is not None:
        limit_checks.append(
            LimitCheck(case.name, case.unit, [sample.value for sample in samples], case.limit)
        )
    if case.rss_limit_megabytes is not None:
        name = f"{case.name}: runtime RSS"
        limit_checks.append(LimitCheck(name, "MB", rss_megabytes, case.rss_limit_megabytes))
    return [Comparison(case, peer, samples, clients[peer].samples) for peer in case.targets], limit_checks


def run_case_in_process(case: BenchmarkCase, seconds: float, round_count: int) -> None:
    """Run only the runtime's client, in this process, so that a profiler can sample it."""

    async def run_trials() -> None:
        async with runtime.WORKLOADS[case.workload](job) as workload:
            for _ in range(round_count):
                sample = await workload.run_trial(_get_trial_seconds(case, seconds))
                value = _apply_metric(case, sample, psutil.Process()).value
                cpu_time = f"{sample.cpu_seconds * 1e6:,.1f} µs of CPU time per operation"
                print(f"{case.name}: {value:,.1f} {case.unit}, {cpu_time}")

    with open_job(case.workload, case.options) as job:
        trio.run(run_trials)


def _get_trial_seconds(case: BenchmarkCase, seconds: float) -> float:
    # PSS is measured after one call per tool, because the faster client would allocate more garbage.
    return 0 if case.metric == "pss" else seconds


def _apply_metric(case: BenchmarkCase, sample: Sample, client_process: psutil.Process) -> Sample:
    """Return `sample` with the value that `case.metric` selects."""
    match case.metric:
        case "pss":
            return replace(sample, value=measure_pss_megabytes(client_process.children(recursive=True)))
        case "cpu":
            return replace(sample, value=sample.cpu_seconds * 1e6)
        case "value":
            return sample
