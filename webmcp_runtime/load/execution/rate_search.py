"""The executor that searches for the highest arrival rate that meets the thresholds."""

import msgspec

from webmcp_runtime.load.execution.executor import ExecutionResult, LoadTestContext
from webmcp_runtime.load.execution.open_model import run_open_model
from webmcp_runtime.load.metrics.results import Results, sum_statistics
from webmcp_runtime.load.metrics.saturation import find_bottlenecks
from webmcp_runtime.load.report.model import SearchOutcome, Trial
from webmcp_runtime.load.scenario.model import Load, Search
from webmcp_runtime.load.scenario.profile import LoadProfile

_DEFAULT_INITIAL_RATE = 10.0
# A trial did not sustain its rate if its last iteration started after this multiple of its duration.
_MAX_DURATION_FACTOR = 1.05


async def run_rate_search(context: LoadTestContext, load: Load) -> ExecutionResult:
    """Double the rate until a trial fails, then bisect. Return the best passing trial, or else the last."""
    search, trial_seconds = load.search or Search(), LoadProfile(load).measured_seconds
    rate = min(load.rate or _DEFAULT_INITIAL_RATE, search.max_rate)
    passing_rate: float | None = None
    failing_rate: float | None = None
    trials = []
    while True:
        execution = await run_open_model(context, msgspec.structs.replace(load, rate=rate))
        trials.append(trial := _evaluate_trial(context, execution.results, rate, trial_seconds))
        if trial.passed or passing_rate is None:
            reported = execution
        if context.interrupt_event.is_set():
            break
        passing_rate, failing_rate = (rate, failing_rate) if trial.passed else (passing_rate, rate)
        if failing_rate is None:
            if rate >= search.max_rate:
                break
            rate = min(2 * rate, search.max_rate)
        else:
            rate = ((passing_rate or 0) + failing_rate) / 2
            is_precise = passing_rate and failing_rate - passing_rate <= passing_rate * search.precision
            if is_precise or rate < 1 / trial_seconds:
                break
    return reported._replace(search=SearchOutcome(passing_rate, trials))


def _evaluate_trial(context: LoadTestContext, results: Results, rate: float, trial_seconds: float) -> Trial:
    outcomes = [threshold.evaluate(results, context.baseline) for threshold in context.plan.thresholds]
    failures = [f"{outcome.threshold} ({outcome.found})" for outcome in outcomes if not outcome.passed]
    if results.dropped or results.seconds > trial_seconds * _MAX_DURATION_FACTOR:
        failures.append("the rate was not sustained")
    if context.interrupt_event.is_set():
        failures = ["stopped"]
    calls = sum_statistics(results.tools)
    p95_ms = calls.latency.compute_percentile(95)
    return Trial(rate, not failures, calls.count, p95_ms, failures, list(find_bottlenecks(results)))
