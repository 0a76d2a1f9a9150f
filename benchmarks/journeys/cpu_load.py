"""Keeps every core busy with child processes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# The loop also ends if this process is killed, because the child then has another parent.
_BUSY_LOOP = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): sum(range(100_000))"


@contextmanager
def occupy_cores() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(os.process_cpu_count() or 1):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-c", _BUSY_LOOP, str(os.getpid())])
            )
            stack.callback(process.kill)
        yield
