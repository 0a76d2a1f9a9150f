"""The protocol of every client, in lines of JSON on stdin and stdout. `worker.js` implements it for Node.js.

    Request       Response
    the job       {"checksum": ...} after setup. All clients of a case must return the same checksum.
    seconds       A `Sample` of one trial of about that duration. The client is idle between trials.
    EOF           None. The client releases its resources and exits.

A wrong result, like any other failure, terminates the process with its error on stderr.
"""

import json
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass
from typing import Any

from benchmarks.process import WorkerProcess

type JobConfig = dict[str, Any]


class WrongResultError(Exception):
    def __init__(self, operation: object, result: object) -> None:
        super().__init__(f"{operation!r:.200} returned {result!r:.200}")


@dataclass(frozen=True)
class Sample:
    value: float  # In the unit of the benchmark case.
    cpu_seconds: float  # The CPU time of this process per operation.


@dataclass(frozen=True)
class Workload:
    run_trial: Callable[[float], Awaitable[Sample]]
    checksum: str | None = None


type WorkloadTable = Mapping[str, Callable[[JobConfig], AbstractAsyncContextManager[Workload]]]


def delegate_job(worker: WorkerProcess, job: JobConfig) -> Workload:
    """Send `job` to `worker`, and return a workload that runs its trials there."""

    async def run_trial(seconds: float) -> Sample:
        return Sample(**worker.send_request(seconds, expected_seconds=seconds))

    return Workload(run_trial, worker.send_request(job)["checksum"])


async def serve_requests(
    workloads: WorkloadTable, run_in_thread: Callable[[Callable[[], str]], Awaitable[str]]
) -> None:
    """Serve one job. stdin is read with `run_in_thread`, so that the event loop runs between trials."""
    job = json.loads(sys.stdin.readline())
    async with workloads[job["workload"]](job) as workload:
        print(json.dumps({"checksum": workload.checksum}), flush=True)
        while line := await run_in_thread(sys.stdin.readline):
            print(json.dumps(asdict(await workload.run_trial(float(line)))), flush=True)
