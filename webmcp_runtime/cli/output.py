"""Prints text and JSON with control characters escaped, so that a page cannot control the terminal."""

import re
import sys
from typing import Annotated

import msgspec
from cyclopts import Parameter

JsonFlag = Annotated[bool, Parameter(help="Print machine-readable JSON.")]

# Control characters except newline, bidi controls and Unicode line separators. Zero-width joiners are
# allowed, because emoji and many writing systems need them.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace each control character except newline with its JSON escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def to_single_line(text: str) -> str:
    return escape_control_characters(" ".join(text.split()))


def format_json(value: object, *, indent: int = 0) -> str:
    # Control characters occur only inside JSON strings, where the escape sequence is equivalent.
    return escape_control_characters(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode())


def print_json(value: object, *, single_line: bool = False) -> None:
    """Print UTF-8 JSON, indented if stdout is a terminal and ``single_line`` is false."""
    text = format_json(value, indent=2 if sys.stdout.isatty() and not single_line else 0)
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.buffer.flush()


def print_status(message: str) -> None:
    """Print to stderr. Continuation lines are indented, so that page text cannot imitate another message."""
    print(escape_control_characters("\n  ".join(message.splitlines())), file=sys.stderr, flush=True)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
