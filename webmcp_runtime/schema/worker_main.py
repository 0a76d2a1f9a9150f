"""The program of a worker process. Importing the package would make it ten times slower to start.

It reads one line of JSON and then a payload from standard input, passes both to ``run_job`` in the file
that the line names, and prints each result as a line of JSON.
"""

import faulthandler
import json
import runpy
import sys
lazy import resource

_MAX_MEMORY_BYTES = 2 * 2**30


def _limit_resources(timeout: float) -> None:
    if sys.platform == "linux":
        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if hard_limit == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES, hard_limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would hold the input.
    # This timer needs no GIL, so it ends the process inside native code, even if the parent is gone.
    faulthandler.dump_traceback_later(timeout, exit=True)


def main() -> None:
    job = json.loads(sys.stdin.buffer.readline())
    payload = sys.stdin.buffer.read()
    run_job = runpy.run_path(job["path"])["run_job"]
    _limit_resources(job["timeout"])
    for result in run_job(job, payload):
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
