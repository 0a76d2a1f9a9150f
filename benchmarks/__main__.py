"""Compare the runtime with its peers, and print ratios that are measured within one run."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from benchmarks import chart, compare, report
from benchmarks.arguments import parse_positive_float, parse_positive_integer
from benchmarks.cases import CASES, BenchmarkCase
from benchmarks.process import BENCHMARKS_DIRECTORY, WorkerError
from benchmarks.revision import (
    DEFAULT_CASE_NAMES,
    DEFAULT_TARGET_RATIO,
    Revision,
    RevisionError,
    export_revision,
)


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", choices=CASES, help=f"{', '.join(CASES)} (default: all)")
    add("--seconds", type=parse_positive_float, default=2, help="duration of each trial (default: 2)")
    add(
        "--rounds",
        type=parse_positive_integer,
        default=5,
        help="number of trials per client, after one warm-up trial (default: 5)",
    )
    add("--chart", type=Path, metavar="FILE", help="write an SVG chart of the cases that have a target")
    add(
        "--against",
        metavar="REVISION",
        help="use this git revision as the only peer. It uses the Python packages and node_modules of "
        f"this checkout (default cases: {', '.join(DEFAULT_CASE_NAMES)})",
    )
    add("--all", action="store_true", help="with --against, run every case that the revision supports")
    add(
        "--target",
        type=parse_positive_float,
        metavar="RATIO",
        help=f"with --against, the minimum ratio to the revision (default: {DEFAULT_TARGET_RATIO})",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", type=Path, metavar="FILE", help="also write every sample to FILE")
    output.add_argument(
        "--alone", action="store_true", help="run only the runtime's client, in this process, for profiling"
    )
    options = parser.parse_args(arguments)
    if options.all and options.cases:
        parser.error("--all cannot be combined with CASE.")
    if options.against:
        if options.alone:
            parser.error("--against cannot be combined with --alone.")
    elif options.target is not None:
        parser.error("--target requires --against.")
    elif not options.alone and not (BENCHMARKS_DIRECTORY / "node_modules").exists():
        parser.error("the peers are not installed. Run `npm install --no-package-lock --prefix benchmarks`.")
    return options


def select_cases(options: argparse.Namespace, revision: Revision | None) -> list[BenchmarkCase]:
    """Return the cases to run. With a `revision`, each has that revision as its only peer.

    Raises:
        RevisionError: A case that was requested by name has a workload that `revision` lacks.
    """
    if revision is None:
        return [CASES[name] for name in options.cases or CASES]
    supported_workloads = revision.list_workloads()
    cases = []
    for name in options.cases or (CASES if options.all else DEFAULT_CASE_NAMES):
        case = CASES[name]
        if case.workload in supported_workloads:
            cases.append(case.with_peer(revision.peer_name, options.target or DEFAULT_TARGET_RATIO))
        elif options.cases:
            raise RevisionError(
                f"{revision.peer_name} cannot run {name}: it has no {case.workload} workload."
            )
        else:
            print(f"Skipping {name}: {revision.peer_name} has no {case.workload} workload.", file=sys.stderr)
    return cases


def run_cases(options: argparse.Namespace, revision: Revision | None) -> int:
    """Run the selected cases, print their results, and return the exit status."""
    comparisons: list[compare.Comparison] = []
    limit_checks: list[compare.LimitCheck] = []
    failures: dict[str, str] = {}
    for case in select_cases(options, revision):
        print(f"Running {case.name}", file=sys.stderr)
        if options.alone:
            compare.run_case_in_process(case, options.seconds, options.rounds)
            continue
        try:
            case_comparisons, case_checks = compare.run_case(case, options.seconds, options.rounds, revision)
        except WorkerError as error:
            failures[case.name] = str(error)
        else:
            comparisons += case_comparisons
            limit_checks += case_checks
    if comparisons or limit_checks:
        report.print_table(comparisons, limit_checks)
    if options.json:
        report.write_json(options.json, comparisons, limit_checks, failures, options.seconds)
    if options.chart:
        with_target = [comparison for comparison in comparisons if comparison.target]
        options.chart.write_text(chart.render_svg(with_target), "utf-8")
    for name, reason in failures.items():
        print(f"FAILED {name}: {reason}", file=sys.stderr)
    # A busy machine can miss a target, so only a case without a result fails the run.
    return 1 if failures else 0


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    try:
        with export_revision(options.against) if options.against else nullcontext() as revision:
            return run_cases(options, revision)
    except RevisionError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
