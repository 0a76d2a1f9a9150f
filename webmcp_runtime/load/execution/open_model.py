"""The executor for constant and ramping arrival rates: iterations start regardless of response time."""

from collections import deque
from random import Random

import trio

from webmcp_runtime.load.execution.executor import ExecutionResult, LoadTestContext
from webmcp_runtime.load.execution.user import User
from webmcp_runtime.load.scenario.model import Load
from webmcp_runtime.load.scenario.profile import LoadProfile

_ARRIVALS_PER_CHECKPOINT = 256


async def run_open_model(context: LoadTestContext, load: Load) -> ExecutionResult:
    """Assign each arrival to the user that has been idle longest, or queue it in the backlog.

    An iteration is dropped if the backlog is full, or if it is still queued when the run stops.
    """
    random = Random(context.plan.scenario.seed) if load.arrivals == "poisson" else None
    idle_users, backlog = deque(context.pool.users), deque[float]()

    async def run_user(user: User, scheduled_at: float) -> None:
        await context.pool.run_iteration(user, collector, scheduled_at)
        while backlog and not collector.stop_event.is_set():
            collector.backlog_length = len(backlog) - 1
            await context.pool.run_iteration(user, collector, backlog.popleft())
        idle_users.append(user)

    async with context.measure_load(load) as collector, trio.open_nursery() as nursery:
        for index, offset in enumerate(LoadProfile(load).iter_arrival_offsets(random)):
            scheduled_at = collector.start_time + offset
            # Overdue arrivals start without waiting, except for a periodic checkpoint.
            if scheduled_at > trio.current_time() or index % _ARRIVALS_PER_CHECKPOINT == 0:
                with trio.move_on_at(scheduled_at):
                    await collector.stop_event.wait()
            if collector.stop_event.is_set():
                if scheduled_at > min(trio.current_time(), collector.end_time):
                    break
                collector.record_dropped_iteration(scheduled_at)
            elif idle_users:
                nursery.start_soon(run_user, idle_users.popleft(), scheduled_at)
            elif len(backlog) < load.backlog:
                backlog.append(scheduled_at)
                collector.backlog_length = len(backlog)
                if collector.is_measured(scheduled_at):
                    collector.results.waited += 1
            else:
                collector.record_dropped_iteration(scheduled_at)
    for scheduled_at in backlog:
        collector.record_dropped_iteration(scheduled_at)
    return ExecutionResult(load, collector.results)
