"""Test doubles for load tests: a fake runtime for a virtual clock, and a real backend that logs requests."""

import json
import threading
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import trio

from tests.support.cli import TERMINAL_ESCAPE_TEXT
from webmcp_runtime import CallResult
from webmcp_runtime.load import Journey, Load, Scenario, Step, run_load
from webmcp_runtime.load.metrics.saturation import CpuSampler

WORK_STEP = Step(call="work", input={})
BACKEND_TOOLS_SCRIPT = """
const createHandler = name => async input => {
  const response = await fetch('/api', {method: 'POST', body: JSON.stringify({name, input})});
  if (!response.ok) throw new Error(await response.text());
  return response.json();
};
const properties = {id: {type: 'string'}, n: {type: 'integer', minimum: 1}};
register('read', createHandler('read'), {annotations: {readOnlyHint: true}, inputSchema: {type: 'object', properties, required: ['n']}});
register('write', createHandler('write'), {inputSchema: {type: 'object', properties}});
"""


class FakeRuntime:
    """A runtime that is also each of its tabs, and whose calls take `latency` seconds.

    A call that starts within `stall_interval` also waits until the interval ends. `create_error` receives
    the call's number, and returns the exception to raise, or None.
    """

    url = "http://fake.test/"
    closed = False
    is_local = False
    session = SimpleNamespace(node=None)

    def __init__(self, latency=0.01, stall_interval=(0, 0), create_error=lambda number: None):
        self.start_offsets = []
        self.open_tab_count = 0
        self._latency = latency
        self._stall_interval = stall_interval
        self._create_error = create_error
        self._created_at = trio.current_time()

    async def open_tab(self, url, **_):
        self.open_tab_count += 1
        return self

    async def aclose(self):
        self.open_tab_count -= 1

    async def wait_for_tool(self, name, **_):
        return name

    async def call(self, name, input, **_):
        self.start_offsets.append(offset := trio.current_time() - self._created_at)
        error = self._create_error(len(self.start_offsets))
        stall_start, stall_end = self._stall_interval
        await trio.sleep(self._latency + (stall_end - offset if stall_start <= offset < stall_end else 0))
        if error:
            raise error
        return CallResult("done")

    def count_calls_between(self, start, end):
        return sum(start <= offset + 1e-6 < end for offset in self.start_offsets)


async def run_fake_load(
    runtime, *thresholds, journeys=None, cpu_usage=None, stop=None, baseline=None, **load
):
    """Run a scenario with the `load` fields on a `FakeRuntime`, and assert that it closed its tabs."""
    journeys = journeys or [Journey(name="work", steps=[WORK_STEP])]
    scenario = Scenario(url=runtime.url, load=Load(**load), journeys=journeys, thresholds=list(thresholds))
    with patch.object(CpuSampler, "sample_usage", return_value=cpu_usage or {}):
        report = await run_load(runtime, scenario, stop=stop, baseline=baseline)
    assert runtime.open_tab_count == 0
    return report


def approx_histogram(expected):
    """Compare within the relative error of a histogram."""
    return pytest.approx(expected, rel=0.006)


class LoggingBackend:
    """Serves a page with the tools `read` and `write`, and logs their requests.

    If `failure_interval` is not 0, each request whose number is a multiple of it fails.
    """

    def __init__(self, site):
        self.request_log = []
        self.failure_interval = 0
        self.request_received = threading.Event()
        self._lock = threading.Lock()
        site.routes["/api"] = self._handle_request
        self.url = site.page(BACKEND_TOOLS_SCRIPT, path="/")

    def _handle_request(self, request):
        with self._lock:
            number = len(self.request_log) + 1
            ok = not self.failure_interval or number % self.failure_interval != 0
            self.request_log.append(
                json.loads(request.body) | {"ok": ok, "cookie": request.headers["Cookie"]}
            )
        self.request_received.set()
        return (200, {}, json.dumps({"ticket": f"t{number}"})) if ok else (500, {}, TERMINAL_ESCAPE_TEXT)
