"""Call tools under faults, and exit with status 1 if a call guarantee is violated."""

import argparse
import secrets
import sys

import trio

from benchmarks.arguments import parse_positive_integer
from benchmarks.stress.check import REQUIRED_EVENTS, StressResults
from benchmarks.stress.runner import run_stress_test


def report_results(results: StressResults) -> int:
    """Print the event counts and the violations, and return the exit status."""
    for event in dict.fromkeys([*REQUIRED_EVENTS, *sorted(results.event_counts)]):
        print(f"{results.event_counts[event]:>12,}  {event}")
    for kind, count in results.violation_counts.items():
        print(f"\nVIOLATION: {kind} ({count:,})", *results.violation_examples[kind], sep="\n  ")
    print(f"\n{results.call_count:,} calls, {results.violation_counts.total():,} violations")
    return 1 if results.violation_counts else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stress", description=__doc__)
    add = parser.add_argument
    add("--calls", type=parse_positive_integer, default=1_000_000, help="minimum total (default: 1000000)")
    add("--tabs", type=parse_positive_integer, default=16, help="concurrent tabs (default: 16)")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="default: random")
    add("--dispatch", choices=["auto", "native"], default="auto", help="default: auto")
    options = parser.parse_args()
    print(*(f"--{name} {value}" for name, value in vars(options).items()), flush=True)
    results = trio.run(run_stress_test, options.calls, options.tabs, options.seed, options.dispatch)
    return report_results(results)


if __name__ == "__main__":
    sys.exit(main())
