"""Runs a load test: opens the users, runs the executor and builds the report."""

from collections.abc import Callable
from datetime import UTC, datetime

import trio

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.load.execution.closed_model import run_closed_model
from webmcp_runtime.load.execution.executor import Executor, LoadTestContext
from webmcp_runtime.load.execution.nodes import NodeTracker
from webmcp_runtime.load.execution.open_model import run_open_model
from webmcp_runtime.load.execution.rate_search import run_rate_search
from webmcp_runtime.load.execution.user_pool import UserPool
from webmcp_runtime.load.metrics.collector import MetricsCollector
from webmcp_runtime.load.metrics.saturation import CpuSampler
from webmcp_runtime.load.report.model import Report, build_report
from webmcp_runtime.load.scenario.model import Load, Scenario
from webmcp_runtime.load.scenario.plan import Plan, prepare
from webmcp_runtime.load.scenario.profile import LoadProfile, is_open_model


async def run_load(
    runtime: Runtime,
    scenario: Scenario | Plan,
    *,
    baseline: Report | None = None,
    stop: trio.Event | None = None,
    ready: Callable[[dict[str, str]], None] = lambda skipped_tools: None,
    progress: Callable[[MetricsCollector], None] = lambda collector: None,
) -> Report:
    """Run a load test. Each user gets a new session, which is closed when the test ends.

    Args:
        runtime: A runtime from `open_runtime` or `connect_runtime`.
        scenario: A scenario, or a plan from `prepare` or `read_scenario`.
        baseline: An earlier report, for the comparison and for thresholds that refer to ``baseline``.
        stop: Set this event to end the test early. The report then covers the completed part.
        ready: Called when all users are open, with the reason why each skipped tool is not called.
        progress: Called about twice per second with the collector, whose ``results`` grow during the run.

    Returns:
        The report. A failed threshold sets its ``passed`` to false, and raises no exception.

    Raises:
        ScenarioError: ``scenario`` is invalid.
        LoadError: The setup of a user failed, or the page has no tool to call.
        NavigationError: The scenario's ``url`` did not load.
    """
    plan = scenario if isinstance(scenario, Plan) else prepare(scenario)
    pool, nodes = UserPool(plan), NodeTracker(runtime)
    stop = trio.Event() if stop is None else stop
    baseline_results = None if baseline is None else baseline.raw
    context = LoadTestContext(plan, pool, baseline_results, stop, CpuSampler(runtime), progress)
    async with pool.open_users(runtime), nodes.track_users(pool.users):
        setup_call_count = sum(user.collector.results.unmeasured_calls for user in pool.users)
        ready(pool.skipped_tools)
        started_at = datetime.now(UTC)
        execute = _select_executor(plan.scenario.load)
        load, results, search = await execute(context, plan.scenario.load)
    results.unmeasured_calls += setup_call_count
    results.nodes = nodes.group_by_node(results.nodes)
    return build_report(
        results,
        plan.thresholds,
        baseline_results,
        url=plan.scenario.url,
        started=started_at,
        load=_describe_load(load, len(pool.users)),
        interrupted=stop.is_set(),
        left_out=pool.skipped_tools,
        search=search,
        user_counts=nodes.user_counts,
        lost_nodes=nodes.lost_nodes,
        disconnected=nodes.is_disconnected,
    )


def _select_executor(load: Load) -> Executor:
    if load.search is not None:
        return run_rate_search
    return run_open_model if is_open_model(load) else run_closed_model


def _describe_load(load: Load, user_count: int) -> str:
    parts = [LoadProfile(load).describe_level()]
    if load.arrivals == "poisson":
        parts.append("Poisson")
    if is_open_model(load):
        parts.append(f"on {user_count} tabs" if user_count > 1 else "on 1 tab")
    return ", ".join(parts)
