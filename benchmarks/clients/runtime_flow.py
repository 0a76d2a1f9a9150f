"""The runtime's `flow` workload, with default settings and no wait between calls. See also flow.js."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import perf_counter, process_time
from typing import Any

import trio

from benchmarks.clients.runtime_sessions import open_job_runtime
from benchmarks.clients.worker import JobConfig, Sample, Workload, WrongResultError
from tests.apps import AppServer
from webmcp_runtime import Tab


@dataclass
class _Customer:
    session: str
    tab: Tab
    expected_orders: list[Any] = field(default_factory=list)

    async def run_journeys(self, journeys: list[Any], deadline: float) -> None:
        """Run at least one journey, and start more until `perf_counter()` reaches `deadline`."""
        while True:
            journey = journeys[len(self.expected_orders) % len(journeys)]
            for step in journey["steps"]:
                result = await self.tab.call(step["tool"], step["input"])
                if result.value != step["expected"]:
                    raise WrongResultError(step, result.value)
            self.expected_orders.append(journey["expected_lines"])
            if perf_counter() >= deadline:
                return

    async def check_orders(self, app: AppServer) -> None:
        orders = [order["lines"] for order in (await app.fetch_state(self.session))["orders"]]
        if orders != self.expected_orders:
            raise WrongResultError(f"The order log of {self.session}", orders)


@asynccontextmanager
async def open_flow_workload(job: JobConfig) -> AsyncIterator[Workload]:
    def count_journeys() -> int:
        return sum(len(customer.expected_orders) for customer in customers)

    async def run_trial(seconds: float) -> Sample:
        initial_count = count_journeys()
        cpu_start_time = process_time()
        start_time = perf_counter()
        async with trio.open_nursery() as nursery:
            for customer in customers:
                nursery.start_soon(customer.run_journeys, job["journeys"], start_time + seconds)
        elapsed_seconds = perf_counter() - start_time
        cpu_seconds = process_time() - cpu_start_time
        for customer in customers:
            await customer.check_orders(AppServer(job["origin"]))
        journey_count = count_journeys() - initial_count
        return Sample(journey_count / elapsed_seconds, cpu_seconds / journey_count)

    async with open_job_runtime(job) as runtime:
        customers = []
        for session in job["sessions"]:
            tab = await runtime.open_tab(session["url"])
            await tab.wait_for_tool("list_results")
            customers.append(_Customer(session["name"], tab))
        yield Workload(run_trial)
