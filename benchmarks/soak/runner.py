"""Runs one soak test, from the first login to the final check for leaked resources."""

from dataclasses import dataclass
from random import Random

import psutil
import trio

from benchmarks.fixtures.browser import BROWSER_ARGS
from benchmarks.soak.calls import CallGenerator
from benchmarks.soak.faults import FaultInjector
from benchmarks.soak.gauges import ResourceGauges, filter_running, list_temporary_files
from benchmarks.soak.remote import RemoteBrowser
from benchmarks.soak.results import SoakResults
from webmcp_runtime import Pool, Runtime, open_runtime
from webmcp_runtime.util.tasks import open_background_nursery

_RECOVERY_TIMEOUT_SECONDS = 60
_PROCESS_EXIT_TIMEOUT_SECONDS = 5
_MIN_SUCCESS_RATIO = 0.5
_REQUIRED_EVENTS = (
    "short sessions",
    "successes: render_frame",
    "errors: throw_error, failed",
    "actions: ran, logged",
    "actions: navigated, logged",
)
_REPORTED_STATISTICS = (
    "browsers_lost",
    "browsers_retired",
    "sessions_recovered",
    "sessions_moved",
    "tabs_recovered",
)


@dataclass(frozen=True)
class SoakOptions:
    """The values of the command-line flags of the same names."""

    minutes: float
    faults: int
    tabs: int
    browsers: int
    seed: int


async def run_soak_test(
    options: SoakOptions, origin: str, results: SoakResults, gauges: ResourceGauges
) -> None:
    initial_descriptor_count = psutil.Process().num_fds()
    remote_browsers = [RemoteBrowser() for _ in range(max(1, options.browsers * 3 // 8))]
    async with open_background_nursery() as background_nursery:
        for browser in remote_browsers:
            await background_nursery.start(browser.serve_forever)
        pool = Pool(browsers=options.browsers - len(remote_browsers))
        endpoints = [browser.endpoint for browser in remote_browsers]
        async with open_runtime(browser_args=BROWSER_ARGS, connect=endpoints, pool=pool) as runtime:
            generator = CallGenerator(runtime, origin, results, Random(options.seed))
            for index in range(options.tabs):
                await generator.log_in_user(f"u{index}")
            initial_ids = _collect_ids(runtime)
            injector = FaultInjector(runtime, remote_browsers, generator, results, Random(options.seed))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(generator.generate_calls, options.minutes * 60)
                nursery.start_soon(injector.inject_faults, options.faults, options.minutes * 60)
                nursery.start_soon(_sample_gauges, options, runtime, generator, results, gauges)
            await _check_recovery(options, runtime, generator, injector, results)
            changed_ids = _collect_ids(runtime) ^ initial_ids
            results.check_condition(not changed_ids, "session or tab ids changed", changed_ids)
            gauges.refresh_processes()
    await _check_leaks(initial_descriptor_count, results, gauges)
    for kind in injector.faults:
        results.check_condition(results.counts[f"faults: {kind}"], "a fault kind was not injected", kind)


def check_coverage(results: SoakResults) -> None:
    """Fail a run in which too few calls succeeded for the other checks to be meaningful."""
    counts = results.counts
    for event in _REQUIRED_EVENTS:
        results.check_condition(counts[event], "a required event did not occur", event)
    results.check_condition(counts["successes"] >= _MIN_SUCCESS_RATIO * counts["calls"], "most calls failed")


def _collect_ids(runtime: Runtime) -> set[tuple[str, ...]]:
    return {(session.id, *(tab.id for tab in session.tabs)) for session in runtime.sessions}


async def _sample_gauges(
    options: SoakOptions,
    runtime: Runtime,
    generator: CallGenerator,
    results: SoakResults,
    gauges: ResourceGauges,
) -> None:
    """Sample `gauges` at a fixed interval, and print the progress once per minute."""
    start_time = trio.current_time()
    sample_count = max(10, round(options.minutes * 3))
    printed_minute = 0
    for sample_number in range(1, sample_count + 1):
        elapsed_minutes = options.minutes * sample_number / sample_count
        await trio.sleep_until(start_time + elapsed_minutes * 60)
        await gauges.record_sample(runtime, generator.pending_count)
        if int(elapsed_minutes) > printed_minute:
            printed_minute = int(elapsed_minutes)
            metrics = {name: results.counts[name] for name in ("calls", "short sessions", "faults")}
            metrics |= runtime.statistics().tab_states | gauges.samples[-1]
            metrics["violations"] = results.violation_counts.total()
            progress = "; ".join(f"{name} {value:,.0f}" for name, value in metrics.items())
            print(f"{printed_minute} min: {progress}", flush=True)


async def _check_recovery(
    options: SoakOptions,
    runtime: Runtime,
    generator: CallGenerator,
    injector: FaultInjector,
    results: SoakResults,
) -> None:
    def list_unrecovered() -> list[object]:
        unrecovered: list[object] = [
            (tab, tab.state) for tab in generator.users_by_tab if tab.state != "ready"
        ]
        unrecovered += filter_running(injector.stopped_processes)
        if len(browsers := runtime.statistics().browsers) != options.browsers:
            unrecovered.append({"browsers": browsers})
        return unrecovered

    # The runtime detects a hang only after Pool.hung_after, so it must stay healthy for that long.
    with trio.move_on_after(_RECOVERY_TIMEOUT_SECONDS):
        healthy_seconds = 0
        while healthy_seconds < Pool().hung_after:
            await trio.sleep(1)
            healthy_seconds = 0 if list_unrecovered() else healthy_seconds + 1
    results.check_condition(not list_unrecovered(), "the runtime did not recover", list_unrecovered())
    for tab, user in generator.users_by_tab.items():
        has_responded = await generator.check_login(tab, user)
        results.check_condition(has_responded, "a tab does not respond", (tab, tab.state))
    statistics = runtime.statistics()
    call_counts = (statistics.calls_pending, statistics.calls_succeeded)
    results.check_condition(
        call_counts == (0, results.counts["successes"]), "wrong completion count", call_counts
    )
    for name in _REPORTED_STATISTICS:
        results.counts[f"runtime: {name}"] = getattr(statistics, name)


async def _check_leaks(initial_descriptor_count: int, results: SoakResults, gauges: ResourceGauges) -> None:
    with trio.move_on_after(_PROCESS_EXIT_TIMEOUT_SECONDS):
        while gauges.refresh_processes():  # noqa: ASYNC110  # A killed process does not exit immediately.
            await trio.sleep(0.1)
    results.check_condition(not gauges.processes, "processes leaked", gauges.processes)
    results.check_condition(not list_temporary_files(), "temporary files leaked", list_temporary_files())
    results.check_condition(psutil.Process().num_fds() <= initial_descriptor_count, "file descriptors leaked")
