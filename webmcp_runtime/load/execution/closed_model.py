"""The executor for constant and ramping users: a user's next iteration starts when its previous one ends."""

import trio

from webmcp_runtime.load.execution.executor import ExecutionResult, LoadTestContext
from webmcp_runtime.load.execution.user import User
from webmcp_runtime.load.scenario.model import Load
from webmcp_runtime.load.scenario.profile import LoadProfile


async def run_closed_model(context: LoadTestContext, load: Load) -> ExecutionResult:
    """Run each user continuously during the intervals in which the load profile makes it active."""
    profile = LoadProfile(load)

    async def run_user(user: User) -> None:
        for start_offset, end_offset in profile.iter_active_intervals(user.number):
            with trio.move_on_at(collector.start_time + start_offset):
                await collector.stop_event.wait()
            end_time = collector.start_time + end_offset
            while (now := trio.current_time()) < end_time and not collector.stop_event.is_set():
                await context.pool.run_iteration(user, collector, now)

    async with context.measure_load(load) as collector, trio.open_nursery() as nursery:
        for user in context.pool.users:
            nursery.start_soon(run_user, user)
    return ExecutionResult(load, collector.results)
