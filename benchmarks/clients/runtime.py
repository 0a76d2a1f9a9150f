"""The runtime's client, with the default validation, ordering and deadlines."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from itertools import count
from time import perf_counter, process_time
from typing import Any

import trio

from benchmarks.clients import runtime_flow, runtime_mcp, runtime_service, runtime_sessions
from benchmarks.clients.trial import Trial
from benchmarks.clients.worker import (
    JobConfig,
    Sample,
    Workload,
    WorkloadTable,
    WrongResultError,
    serve_requests,
)
from benchmarks.process import TIMEOUT_SECONDS
from webmcp_runtime import Catalog, Tab, WebToolError, define_web_tool
from webmcp_runtime.model.signature import compute_signature


def _define_python_tools(names: list[str]) -> Catalog:
    """Define Python tools that are equivalent to the echo tools of fixtures/page.html."""

    async def echo_input(input: Any, _: object) -> Any:
        return input

    schema = {
        "type": "object",
        "properties": {
            "id": {"type": "integer", "minimum": 0},
            "query": {"type": "string", "maxLength": 100},
        },
        "required": ["id", "query"],
        "additionalProperties": False,
    }
    return Catalog(
        define_web_tool(id=name, description="Test tool.", input_schema=schema, execute=echo_input)
        for name in names
    )


@asynccontextmanager
async def open_calls_workload(job: JobConfig) -> AsyncIterator[Workload]:
    async def run_single_calls(trial: Trial, tab: Tab, name: str) -> None:
        while trial.is_running():
            input = trial.create_input()
            trial.check_result(input, (await tab.call(name, input, timeout=TIMEOUT_SECONDS)).value)

    async def run_batch_calls(trial: Trial, tab: Tab, name: str) -> None:
        while trial.is_running():
            inputs = [trial.create_input() for _ in range(job["batch_size"])]
            for input, outcome in zip(inputs, await tab.call_many(name, inputs), strict=True):
                if isinstance(outcome, WebToolError):
                    raise outcome
                trial.check_result(input, outcome.value)

    async def run_trial(seconds: float) -> Sample:
        trial = Trial(job, seconds)
        async with trio.open_nursery() as nursery:
            for tab, name in tools * job["callers_per_tool"]:
                nursery.start_soon(
                    run_batch_calls if job["batch_size"] else run_single_calls, trial, tab, name
                )
        return trial.compute_sample()

    names = job["tool_names"]
    catalog = None
    if job["uses_python_tools"]:
        names = [f"python_{name}" for name in names]
        catalog = _define_python_tools(names)
    is_remote = job["interface"] == "websocket"
    open_runtime = runtime_service.connect_job_runtime if is_remote else runtime_sessions.open_job_runtime
    async with open_runtime(job) as runtime:
        tabs = [await runtime.open_tab(job["url"], catalog=catalog) for _ in range(job["tab_count"])]
        tools = [(tab, name) for tab in tabs for name in names]
        for tab, name in tools:
            await tab.wait_for_tool(name, timeout=30)
        yield Workload(run_trial)


@asynccontextmanager
async def open_signatures_workload(job: JobConfig) -> AsyncIterator[Workload]:
    serial_numbers = count()

    def sign_batch() -> tuple[list[str], float, float]:
        """Return the digests, and the elapsed and CPU seconds of the signing alone.

        Creating the definitions and checking the results take much longer, so they are not timed.
        """
        serial = str(next(serial_numbers))
        texts = [template.replace(job["serial_placeholder"], serial) for template in job["templates"]]
        definitions = [json.loads(text) for text in texts]
        cpu_start_time = process_time()
        start_time = perf_counter()
        results = [compute_signature(*definition) for definition in definitions]
        elapsed_seconds = perf_counter() - start_time
        cpu_seconds = process_time() - cpu_start_time
        for text, result in zip(texts, results, strict=True):
            if result != (text.encode(), sha256(text.encode()).hexdigest()):
                raise WrongResultError(text, result)
        return [digest for _, digest in results], elapsed_seconds, cpu_seconds

    async def run_trial(seconds: float) -> Sample:
        signature_count = 0
        total_elapsed_seconds = total_cpu_seconds = 0.0
        deadline = perf_counter() + seconds
        while not signature_count or perf_counter() < deadline:
            digests, elapsed_seconds, cpu_seconds = sign_batch()
            signature_count += len(digests)
            total_elapsed_seconds += elapsed_seconds
            total_cpu_seconds += cpu_seconds
        return Sample(total_elapsed_seconds / signature_count * 1e6, total_cpu_seconds / signature_count)

    first_digests, _, _ = sign_batch()
    yield Workload(run_trial, checksum=sha256("".join(first_digests).encode()).hexdigest())


WORKLOADS: WorkloadTable = {
    "calls": open_calls_workload,
    "signatures": open_signatures_workload,
    "flow": runtime_flow.open_flow_workload,
    "mcp": runtime_mcp.open_mcp_workload,
    "http": runtime_service.open_http_workload,
    "session": runtime_sessions.open_session_workload,
    "update": runtime_sessions.open_update_workload,
    "recovery": runtime_sessions.open_recovery_workload,
}

if __name__ == "__main__":
    trio.run(serve_requests, WORKLOADS, trio.to_thread.run_sync)
