"""Compares two snapshots, and classifies each change as breaking or compatible."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from webmcp_runtime.check.snapshot import SAME_ORIGIN_FRAME, TOP_FRAME, ToolRecord, ToolSnapshot
from webmcp_runtime.schema.compare import Effect, compare_schemas, format_value

# The value of each hint that callers may depend on: to retry a call, skip an approval or distrust a result.
_RELIED_UPON_HINTS = frozendict(
    readOnlyHint=True,
    idempotentHint=True,
    destructiveHint=False,
    consequentialHint=False,
    untrustedContentHint=True,
)


class ToolChange(msgspec.Struct, frozen=True):
    tool: str
    path: str
    breaking: bool
    message: str


def diff_snapshots(old: ToolSnapshot, new: ToolSnapshot) -> list[ToolChange]:
    """Return the breaking changes and then the compatible ones, each sorted by tool name."""
    by_name: defaultdict[str, tuple[list[ToolRecord], list[ToolRecord]]] = defaultdict(lambda: ([], []))
    for index, snapshot in enumerate((old, new)):
        for tool in snapshot.tools:
            by_name[tool.name][index].append(tool)
    changes = [change for name in sorted(by_name) for change in _diff_same_name(name, *by_name[name])]
    return sorted(changes, key=lambda change: not change.breaking)


def _diff_same_name(
    name: str, old_tools: list[ToolRecord], new_tools: list[ToolRecord]
) -> Iterator[ToolChange]:
    was_unique = len(old_tools) == 1
    # Pair equal tools first, then tools in the same frame, then any that remain.
    for get_key in (lambda tool: tool, lambda tool: tool.frame, lambda _: None):
        for old in list(old_tools):
            if new := next((new for new in new_tools if get_key(new) == get_key(old)), None):
                old_tools.remove(old)
                new_tools.remove(new)
                yield from (ToolChange(name, *change) for change in _diff_tool(old, new))
    for old in old_tools:
        message = "removed" if old.frame == TOP_FRAME else f"removed from a {old.frame} frame"
        yield ToolChange(name, "", True, message)
    for new in new_tools:
        message = f"now also in a {new.frame} frame, so a call by name alone is ambiguous"
        yield ToolChange(name, "", was_unique, message if was_unique else "added")


def _diff_tool(old: ToolRecord, new: ToolRecord) -> Iterator[tuple[str, bool, str]]:
    """Yield ``(path, is_breaking, message)`` for each difference."""
    for field in ("frame", "kind", "title", "description"):
        if (before := getattr(old, field)) != (after := getattr(new, field)):
            is_breaking = field == "frame" and {before, after} != {TOP_FRAME, SAME_ORIGIN_FRAME}
            yield field, is_breaking, f"was {format_value(before)}, now {format_value(after)}"
    for hint in sorted({*old.annotations, *new.annotations}):
        if (before := old.annotations.get(hint)) != (after := new.annotations.get(hint)):
            is_breaking = (before is True) == _RELIED_UPON_HINTS.get(hint) != (after is True)
            if hint == "idempotentHint" and new.annotations.get("readOnlyHint") is True:
                is_breaking = False
            yield f"annotations.{hint}", is_breaking, f"was {format_value(before)}, now {format_value(after)}"
    for path, effect, message in compare_schemas(old.input_schema, new.input_schema):
        yield f"input{path}", Effect.NARROWER in effect, message
    if (old.output_schema is None) != (new.output_schema is None):
        is_removed = new.output_schema is None
        yield "output", is_removed, "schema removed" if is_removed else "schema added"
    # Callers produce the input and consume the output, so a wider output schema is the breaking change.
    elif old.output_schema is not None:
        for path, effect, message in compare_schemas(old.output_schema, new.output_schema):
            yield f"output{path}", Effect.WIDER in effect, message
