"""Runs the command line as a subprocess."""

import os
import subprocess
import sys
from contextlib import contextmanager

from tests.site import BROWSER_ARGS

CLI_COMMAND = [sys.executable, "-m", "webmcp_runtime"]
BROWSER_FLAGS = [f"--browser-arg={argument}" for argument in BROWSER_ARGS]
# ANSI escapes, a bidi override, and rich's markup and emoji syntax. A terminal must interpret none of them.
TERMINAL_ESCAPE_TEXT = "\x1b[31m\x9b\u202e[bold]x[/nope]:smile:"


def run_cli(*arguments, flags=BROWSER_FLAGS, stdin="", **environment):
    """Run a command to completion, assert that it printed no traceback, and return the completed process."""
    process = subprocess.run(
        [*CLI_COMMAND, *arguments, *flags],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=50,
        env=os.environ | {"COLUMNS": "200"} | environment,
    )
    assert "Traceback" not in process.stderr, process.stderr
    return process


@contextmanager
def start_cli(*arguments):
    """Start a command with piped output, and kill it when the block exits."""
    command = [*CLI_COMMAND, *arguments, *BROWSER_FLAGS]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run_check(url, *arguments):
    return run_cli("check", url, "--watch=0", *map(str, arguments))
