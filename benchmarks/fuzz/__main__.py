"""Send malformed messages to a service, and exit with status 1 if it exits, hangs or reports a defect."""

import argparse
import secrets
import sys

import trio

from benchmarks.arguments import parse_positive_integer
from benchmarks.fuzz.runner import run_fuzzer


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--messages", type=parse_positive_integer, default=100_000, help="default: 100000")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: random")
    options = parser.parse_args()
    print(f"--messages {options.messages} --seed {options.seed}", flush=True)
    results = trio.run(run_fuzzer, options.messages, options.seed)
    for status, count in sorted(results.status_counts.items()):
        print(f"{count:>12,}  {status}")
    for kind, example in results.failures.items():
        print(f"\nFAILURE: {kind!a}\n  {example!a}")
    summary = f"{results.message_counts.total():,} messages, {len(results.failures)} kinds of failure"
    print(f"\n{summary}, peak RSS {results.peak_rss_bytes / 2**20:.0f} MiB")
    return 1 if results.failures else 0


if __name__ == "__main__":
    sys.exit(main())
