"""Run five-step journeys through each test app. Exit with status 1 on a wrong result or spurious error."""

import argparse
import secrets
import sys
from collections import Counter, defaultdict
from contextlib import nullcontext

import trio

from benchmarks.arguments import parse_positive_integer
from benchmarks.fixtures.browser import BROWSER_ARGS
from benchmarks.journeys.cpu_load import occupy_cores
from benchmarks.journeys.plan import plan_visits
from benchmarks.journeys.runner import JourneyFailure, JourneyRunner, JourneySummary
from tests.apps import APP_NAMES, serve_app
from webmcp_runtime import open_runtime

MAX_EXAMPLES_PER_KIND = 3


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.journeys", description=__doc__)
    add = parser.add_argument
    add("apps", nargs="*", choices=APP_NAMES, help="default: all")
    add("--journeys", type=parse_positive_integer, default=1000, help="for each app (default: 1000)")
    add("--tabs", type=parse_positive_integer, default=4, help="concurrent tabs (default: 4)")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="default: random")
    add("--visit", type=int, metavar="INDEX", help="run only this visit, to reproduce a failure")
    add("--latency", type=float, default=0, help="minimum backend delay in seconds (default: 0)")
    add("--jitter", type=float, default=0.04, help="maximum additional delay in seconds (default: 0.04)")
    add("--dispatch", choices=["auto", "native"], default="auto")
    add("--busy", action="store_true", help="run a busy loop on every core during the run")
    add("--production", action="store_true", help="use production builds, where StrictMode has no effect")
    add("--no-settle", dest="settle", action="store_false", help="call with settle=False, which should fail")
    options = parser.parse_args(arguments)
    if options.visit is not None and options.visit < 0:
        parser.error(f"--visit must be 0 or more, got {options.visit}.")
    return options


async def run_app(name: str, options: argparse.Namespace) -> JourneySummary:
    visits = list(plan_visits(name, options.seed, options.journeys))
    if options.visit is not None:
        if options.visit >= len(visits):
            sys.exit(f"--visit must be less than {len(visits)} for {name}, got {options.visit}.")
        visits = [visits[options.visit]]
    delays = {"latency": options.latency, "jitter": options.jitter, "seed": options.seed}
    with serve_app(name, production=options.production, **delays) as app:
        async with open_runtime(dispatch=options.dispatch, browser_args=BROWSER_ARGS) as runtime:
            return await JourneyRunner(runtime, app, settle=options.settle).run_visits(visits, options.tabs)


def format_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.most_common())


def print_summary(name: str, summary: JourneySummary) -> None:
    print(
        f"{name}: {summary.passed_count:,} journeys passed, {len(summary.failures):,} failed, "
        f"{summary.skipped_count:,} skipped; {summary.call_counts.total():,} calls, "
        f"{summary.unsettled_counts.total():,} unsettled"
    )
    if summary.unsettled_counts:
        print(f"  Unsettled: {format_counts(summary.unsettled_counts)}")
    failures_by_kind: dict[str, list[JourneyFailure]] = defaultdict(list)
    for failure in summary.failures:
        failures_by_kind[failure.kind].append(failure)
    for kind, failures in failures_by_kind.items():
        print(f"  FAILED, {kind}: {format_counts(Counter(failure.called_tools[-1] for failure in failures))}")
        for failure in failures[:MAX_EXAMPLES_PER_KIND]:
            tools = " > ".join(failure.called_tools[-3:])
            step_number = len(failure.called_tools)
            print(f"    --visit {failure.visit_index}, step {step_number} ({tools}): {failure.message}")
    sys.stdout.flush()


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    print(f"--seed {options.seed}", flush=True)
    failure_count = 0
    with occupy_cores() if options.busy else nullcontext():
        for name in options.apps or APP_NAMES:
            summary = trio.run(run_app, name, options)
            print_summary(name, summary)
            failure_count += len(summary.failures)
    return 1 if failure_count else 0


if __name__ == "__main__":
    sys.exit(main())
