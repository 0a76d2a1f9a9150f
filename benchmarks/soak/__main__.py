"""Run logged-in sessions under faults. Exit with status 1 on a lost call, a repeated call or a leak."""

import argparse
import secrets
import sys
import tempfile

import trio

from benchmarks.arguments import parse_positive_float
from benchmarks.process import start_worker
from benchmarks.soak.calls import DEADLINE_TOLERANCE_SECONDS
from benchmarks.soak.faults import FAULT_KIND_COUNT
from benchmarks.soak.gauges import EARLY_WINDOW, LATE_WINDOW, ResourceGauges
from benchmarks.soak.results import SoakResults
from benchmarks.soak.runner import SoakOptions, check_coverage, run_soak_test
from webmcp_runtime import Pool

_CRASH_WINDOW_MINUTES = 5  # The period in which the runtime counts the crashes of a tab.


def parse_arguments() -> SoakOptions:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=parse_positive_float, default=30, help="duration (default: 30)")
    add("--faults", type=int, default=500, help="number of faults to inject (default: 500)")
    add("--tabs", type=int, default=200, help="number of long-lived tabs (default: 200)")
    add("--browsers", type=int, default=8, help="number of browsers (default: 8)")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="default: random")
    options = SoakOptions(**vars(parser.parse_args()))
    if options.faults < FAULT_KIND_COUNT:
        parser.error(f"--faults must be at least {FAULT_KIND_COUNT} (one per kind), got {options.faults}.")
    if not 2 <= options.browsers <= options.tabs:
        parser.error(f"--browsers must be from 2 to --tabs ({options.tabs}), got {options.browsers}.")
    faults_per_window = options.faults * min(1, _CRASH_WINDOW_MINUTES / options.minutes)
    if faults_per_window > options.tabs * (Pool().max_crashes - 1):
        parser.error("tabs would exceed Pool.max_crashes. Increase --tabs or decrease --faults.")
    return options


def main() -> int:
    options = parse_arguments()
    results = SoakResults()
    print(*(f"--{name} {value}" for name, value in vars(options).items()), flush=True)
    with (
        start_worker("The backend", [sys.executable, "-m", "benchmarks.soak.backend"]) as backend,
        # With a private temporary directory, every file in it belongs to the runtime.
        tempfile.TemporaryDirectory(prefix="soak") as tempfile.tempdir,
    ):
        origin = f"http://127.0.0.1:{backend.send_request(None)['port']}"
        gauges = ResourceGauges()
        trio.run(run_soak_test, options, origin, results, gauges)
        request_log = backend.send_request(None)
    results.check_request_log(request_log["action_ids"], request_log["wrong_cookie_ids"])
    check_coverage(results)
    gauge_table = gauges.check_growth(results)
    print("", *(f"{count:>9,}  {name}" for name, count in sorted(results.counts.items())), sep="\n")
    print("", *gauge_table, "", sep="\n")
    windows = "{:.0%} to {:.0%} of the run (early), and {:.0%} to {:.0%} (late)"
    print(f"The values are medians over {windows.format(*EARLY_WINDOW, *LATE_WINDOW)}.")
    print(f"A call may exceed its deadline by {DEADLINE_TOLERANCE_SECONDS:g} s.\n")
    for name, count in results.violation_counts.items():
        print(f"VIOLATION: {name} ({count:,})")
    print(f"{results.counts['calls']:,} calls, {results.violation_counts.total():,} violations")
    return 1 if results.violation_counts else 0


if __name__ == "__main__":
    sys.exit(main())
