"""Runtime options, their defaults, and the resource limits."""

from collections.abc import Callable
from typing import Literal

import msgspec

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.util.json import exceeds_depth

MIB = 2**20
DEFAULT_TIMEOUT = 30.0
DEFAULT_SETTLE_TIMEOUT = 2.0

Dispatch = Literal["auto", "native"]
Ordering = Literal["tool", "tab"]


class Dialog(msgspec.Struct, frozen=True):
    """A JavaScript dialog that a page opened.

    Attributes:
        kind: ``alert``, ``confirm``, ``prompt`` or ``beforeunload``.
        message: The text that the dialog shows.
        url: The URL of the frame that opened it.
    """

    kind: str
    message: str
    url: str


DialogPolicy = Literal["dismiss", "accept"] | Callable[[Dialog], bool | str]
"""A function returns False to dismiss the dialog, True to accept it, or the text to enter in a prompt."""

# Chromium closes the connection on a command above 100 MiB or 300 levels, or a message above 256 MiB.
# Escaping can double the size of an input, and multiply the size of a result by six.
_MAX_LIMITS = {"input_bytes": 48 * MIB, "result_bytes": 40 * MIB, "json_depth": 250}


class Limits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Upper bounds on the resources that callers and pages can use.

    Attributes:
        input_bytes: The size of one call's input, as JSON.
        result_bytes: The size of one call's result, as JSON.
        json_depth: The nesting depth of an input, a result or a tool definition.
        tools_per_frame: The number of tools in one frame.
        definition_bytes: The size of one tool's signature.
        schema_nodes: The number of subschemas in one schema.
        queued_calls: The number of calls in one queue.
        tabs_per_session: The number of tabs in one session.
        buffered_events: The number of unread events for one subscriber.

    Raises:
        ValueError: A limit is less than 1, or greater than Chromium supports.
    """

    input_bytes: int = 8 * MIB
    result_bytes: int = 32 * MIB
    json_depth: int = 200
    tools_per_frame: int = 2_000
    definition_bytes: int = 256 * 1024
    schema_nodes: int = 50_000
    queued_calls: int = 10_000
    tabs_per_session: int = 1_000
    buffered_events: int = 10_000

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if value < 1:
                raise ValueError(f"Limits.{name} must be at least 1, got {value}.")
            if value > (maximum := _MAX_LIMITS.get(name, value)):
                raise ValueError(f"Limits.{name} must be at most {maximum} for Chromium, got {value}.")

    def check_input(self, tool_name: str, text: bytes) -> None:
        """Check the JSON ``text`` of an input for the tool ``tool_name``.

        Raises:
            WebToolError: With the code ``too_large``, if ``text`` exceeds ``input_bytes`` or ``json_depth``.
        """
        if len(text) > self.input_bytes:
            excess = f"is {len(text):,} bytes, which exceeds input_bytes={self.input_bytes}"
        # A level takes two bytes, so the length test saves a function call for a short input.
        elif len(text) > 2 * self.json_depth and exceeds_depth(text, self.json_depth):
            excess = f"is nested deeper than json_depth={self.json_depth}"
        else:
            return
        raise WebToolError("too_large", f"The input for {tool_name} {excess}. Reduce it, or raise the limit.")

    def check_result(self, text: bytes) -> bool:
        """Return True if the JSON ``text`` of a result is within ``result_bytes`` and ``json_depth``."""
        is_too_deep = len(text) > 2 * self.json_depth and exceeds_depth(text, self.json_depth)
        return len(text) <= self.result_bytes and not is_too_deep


def validate_choice(option: str, value: object, *choices: str) -> None:
    """Raise ``ValueError`` unless the ``value`` of ``option`` is one of ``choices``."""
    if value not in choices:
        raise ValueError(f"{option} must be {' or '.join(map(repr, choices))}, got {value!r}.")
