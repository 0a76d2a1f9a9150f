"""Child processes that respond to each line of JSON on stdin with a line of JSON, and exit at EOF."""

import json
import os
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

BENCHMARKS_DIRECTORY = Path(__file__).parent
PROJECT_DIRECTORY = BENCHMARKS_DIRECTORY.parent
CLIENTS_DIRECTORY = BENCHMARKS_DIRECTORY / "clients"
NODE = "node"
TIMEOUT_SECONDS = 120  # Long enough that only a hung process reaches it.
_EXIT_TIMEOUT_SECONDS = 15


class WorkerError(Exception):
    """A child process exited, timed out or returned an error."""


@dataclass(frozen=True)
class WorkerProcess:
    name: str
    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]

    def send_request(self, request: Any, *, expected_seconds: float = 0) -> Any:
        """Send `request`, and return the response. The timeout is extended by `expected_seconds`."""
        with suppress(BrokenPipeError):  # read_response reports that the process has exited.
            self.stdin.write(json.dumps(request).encode() + b"\n")
            self.stdin.flush()
        return self.read_response(expected_seconds + TIMEOUT_SECONDS)

    def read_response(self, timeout: float = TIMEOUT_SECONDS) -> Any:
        if not select.select([self.stdout], [], [], timeout)[0]:
            raise WorkerError(f"{self.name} did not respond within {timeout:g} s.")
        if not (line := self.stdout.readline()):
            raise WorkerError(f"{self.name} exited. Its error is printed above.")
        return json.loads(line)


@contextmanager
def start_worker(
    name: str, command: Sequence[str | Path], directory: Path = PROJECT_DIRECTORY
) -> Iterator[WorkerProcess]:
    """Run `command` in `directory`, whose Python packages take precedence over installed ones."""
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(directory)},
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        yield WorkerProcess(name, process.pid, process.stdin, process.stdout)
    finally:
        with suppress(subprocess.TimeoutExpired, BrokenPipeError):
            # This closes stdin, which makes the worker close its browser and exit.
            process.communicate(timeout=_EXIT_TIMEOUT_SECONDS)
        kill_process_group(process)


def kill_process_group(leader: subprocess.Popen[bytes]) -> None:
    """Kill `leader`, which was started with `start_new_session`, and the other processes of its group."""
    with suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()
