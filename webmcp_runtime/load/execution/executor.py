"""The interface of the executors, and the measurement period that they share."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

import trio

from webmcp_runtime.load.execution.user_pool import UserPool
from webmcp_runtime.load.metrics.collector import MetricsCollector
from webmcp_runtime.load.metrics.results import Results
from webmcp_runtime.load.metrics.saturation import CpuSampler, monitor_saturation
from webmcp_runtime.load.report.model import SearchOutcome
from webmcp_runtime.load.scenario.model import Load
from webmcp_runtime.load.scenario.plan import Plan
from webmcp_runtime.load.scenario.profile import LoadProfile
from webmcp_runtime.load.units import parse_duration
from webmcp_runtime.util.tasks import open_background_nursery

_INTERRUPT_GRACE_SECONDS = 2.0

type Executor = Callable[[LoadTestContext, Load], Awaitable[ExecutionResult]]


class ExecutionResult(NamedTuple):
    """The load that an executor applied, and its measurements."""

    load: Load
    results: Results
    search: SearchOutcome | None = None


@dataclass(frozen=True)
class LoadTestContext:
    """The state of one load test. Setting ``interrupt_event`` ends the test early."""

    plan: Plan
    pool: UserPool
    baseline: Results | None
    interrupt_event: trio.Event
    cpu_sampler: CpuSampler
    on_progress: Callable[[MetricsCollector], None]

    @asynccontextmanager
    async def measure_load(self, load: Load) -> AsyncIterator[MetricsCollector]:
        """Run one measurement period, in which the block starts iterations.

        The collector's ``stop_event`` is set when ``load.grace`` has expired, or on an interrupt. Calls in
        flight still finish, so that the report's counts equal the site's. Only an interrupt cancels the
        block, after a short grace period.
        """
        profile = LoadProfile(load)
        collector = MetricsCollector(profile.warmup_seconds, profile.total_seconds)
        cancel_scope = trio.CancelScope()
        interrupted_at = math.inf

        async def stop_gracefully() -> None:
            nonlocal interrupted_at
            with trio.move_on_at(collector.end_time + parse_duration(load.grace)):
                await self.interrupt_event.wait()
            collector.stop_event.set()
            await self.interrupt_event.wait()
            interrupted_at = trio.current_time()
            cancel_scope.deadline = interrupted_at + _INTERRUPT_GRACE_SECONDS

        async with open_background_nursery() as nursery:
            nursery.start_soon(stop_gracefully)
            nursery.start_soon(monitor_saturation, collector, self.cpu_sampler, self.on_progress)
            with cancel_scope:
                yield collector
        collector.record_duration(interrupted_at)
