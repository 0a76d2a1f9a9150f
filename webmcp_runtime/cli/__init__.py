"""The command line. Each command is a module in ``commands`` and an entry in `COMMANDS`."""

import gc
import io
import os
import sys
from typing import NoReturn
lazy from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from webmcp_runtime.cli.errors import CommandError, UsageError
from webmcp_runtime.cli.output import print_status
from webmcp_runtime.errors import BrowserError, CdpError, NavigationError, WebToolError

# The command "a-b" is the function run_command in commands/a_b.py, which is imported only when it runs.
COMMANDS = {
    "demo": "Run a demonstration on a bundled site.",
    "tools": "List a page's tools.",
    "call": "Call a tool and print its result.",
    "watch": "Print a page's tool changes and other events.",
    "serve": "Run the service: HTTP, WebSocket, MCP and a console.",
    "mcp": "Serve the tools of any site to an MCP client on stdio.",
    "check": "Lint a page's tools, and compare them with a snapshot.",
    "load": "Load test a page's tools.",
    "doctor": "Diagnose the installation, and suggest fixes.",
    "install-browser": "Install a browser that supports WebMCP.",
}

# The exit statuses that a shell reports for a process that SIGINT or SIGPIPE terminated.
_SIGINT_EXIT_STATUS = 130
_SIGPIPE_EXIT_STATUS = 141
_GC_THRESHOLD = 20_000


def main() -> NoReturn:
    """Run the command in ``sys.argv``, and exit. An expected error prints a message without a traceback."""
    gc.set_threshold(_GC_THRESHOLD)  # Imports and calls allocate many objects, but few reference cycles.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    exit_status = 0
    try:
        _build_app()(sys.argv[1:])
    except* KeyboardInterrupt:
        exit_status = _SIGINT_EXIT_STATUS
    except* BrokenPipeError:
        # Without this, Python flushes stdout again at exit and prints a second BrokenPipeError.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        exit_status = _SIGPIPE_EXIT_STATUS
    except* CycloptsError as group:
        command = "".join(f" {argument}" for argument in sys.argv[1:2] if argument in COMMANDS)
        print_status(f"error: {_get_first_exception(group)} See `webmcp-runtime{command} --help`.")
        exit_status = UsageError.exit_status
    except* (CommandError, WebToolError, BrowserError, NavigationError, CdpError) as group:
        error = _get_first_exception(group)
        print_status(f"error: {error}")
        exit_status = error.exit_status if isinstance(error, CommandError) else CommandError.exit_status
    gc.freeze()  # Skips the garbage collector's traversal of all objects at interpreter shutdown.
    sys.exit(exit_status)


def _build_app() -> App:
    app = App(
        name="webmcp-runtime",
        help="List and call web pages' WebMCP tools. Start with `webmcp-runtime demo`.",
        version=lambda: version("webmcp-runtime"),
        backend="trio",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        print_error=False,
        exit_on_error=False,
    )
    for index, (name, summary) in enumerate(COMMANDS.items()):
        module = name.replace("-", "_")
        app.command(f"{__name__}.commands.{module}:run_command", name=name, help=summary, sort_key=index)
    return app


def _get_first_exception(error: BaseException) -> BaseException:
    return _get_first_exception(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
