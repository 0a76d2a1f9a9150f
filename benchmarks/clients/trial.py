"""One timed trial of tool calls, for the Python clients."""

from collections.abc import Callable
from itertools import count
from time import perf_counter, process_time
from typing import Any

from benchmarks.clients.worker import JobConfig, Sample, WrongResultError

type ToolInput = dict[str, Any]

# For each kind of tool in fixtures/page.html, whether `value` is the expected result of `input`.
_RESULT_PREDICATES: dict[str, Callable[[Any, ToolInput, Any], bool]] = {
    "echo": lambda value, input, _: value == input,
    "rows": lambda value, input, rows: value == [rows[0] | {"id": input["id"]}, *rows[1:]],
    "prose": lambda value, input, prose: value == f"Report {input['id']}. {prose}",
    "fetch": lambda value, input, _: value == {"id": input["id"], "inStock": True},
}

_call_ids = count()  # Each id is unique, so a stale or misrouted result fails its check.


class Trial:
    """Generates inputs and counts the correct results. Timing starts at construction."""

    def __init__(self, job: JobConfig, seconds: float) -> None:
        self._is_expected = _RESULT_PREDICATES[job["result_kind"]]
        self._payload = job["payload"]
        self._result_count = 0
        self._cpu_start_time = process_time()
        self._start_time = perf_counter()
        self._deadline = self._start_time + seconds

    def is_running(self) -> bool:
        return not self._result_count or perf_counter() < self._deadline

    def create_input(self) -> ToolInput:
        return {"id": next(_call_ids), "query": "walking boots"}

    def check_result(self, input: ToolInput, value: Any) -> None:
        if not self._is_expected(value, input, self._payload):
            raise WrongResultError(input, value)
        self._result_count += 1

    def compute_sample(self) -> Sample:
        elapsed_seconds = perf_counter() - self._start_time
        cpu_seconds = process_time() - self._cpu_start_time
        return Sample(self._result_count / elapsed_seconds, cpu_seconds / self._result_count)
