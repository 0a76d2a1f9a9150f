"""Reads a tool's input from an argument, a file or stdin."""

import json
import sys
from pathlib import Path
from typing import NoReturn

from webmcp_runtime import Limits
from webmcp_runtime.cli.errors import UsageError

# Limits.input_bytes applies to compact UTF-8. The factor allows for indentation and wider encodings.
_MAX_INPUT_BYTES = 8 * Limits().input_bytes


def read_input(argument: str) -> object:
    """Parse JSON from ``argument``, a file (``@path``) or stdin (``-``). Raise ``UsageError`` on failure."""
    if argument == "-":
        return _parse_json(_read_bytes(None, "Standard input"), "Standard input")
    if argument.startswith("@"):
        source = f"The input file {argument[1:]!r}"
        return _parse_json(_read_bytes(argument[1:], source), source)
    return _parse_json(argument, "The input", """ Quote it as in '{"name": "value"}', or use @file.""")


def _read_bytes(path: str | None, source: str) -> bytes:
    # The file can be a pipe, whose size is unknown until it has been read.
    try:
        with sys.stdin.buffer if path is None else Path(path).open("rb") as stream:
            content = stream.read(_MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{source} cannot be read: {error.strerror}.") from None
    if len(content) > _MAX_INPUT_BYTES:
        raise UsageError(f"{source} exceeds the limit of {_MAX_INPUT_BYTES:,} bytes. Reduce its size.")
    return content


def _parse_json(text: str | bytes, source: str, advice: str = "") -> object:
    try:
        return json.loads(text, parse_constant=_reject_constant)
    except UnicodeDecodeError:
        raise UsageError(f"{source} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{source} is nested too deeply. Reduce its depth.") from None
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {error}.{advice}") from None


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")
