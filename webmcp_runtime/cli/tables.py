"""Tables and colored output. This module imports rich, which is slow, so `call` does not import it."""

from collections.abc import Sequence
from typing import Any, override

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from webmcp_runtime import Tool
from webmcp_runtime.cli.output import format_count, to_single_line
from webmcp_runtime.schema.traversal import get_list, get_properties, get_types

_HINT_LABELS = frozendict(
    readOnlyHint="read-only",
    idempotentHint="idempotent",
    destructiveHint="destructive",
    consequentialHint="consequential",
    untrustedContentHint="untrusted content",
)


class _Console(Console):
    @override
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # By default, rich exits with status 1 from inside the task.


console = _Console(markup=False, emoji=False, highlight=False)


def render_text(text: str, style: str = "") -> Text:
    """Render untrusted ``text`` on one line, without interpreting markup or control characters."""
    return Text(to_single_line(text), style)


def render_status(*, ok: bool) -> Text:
    return Text("ok  ", "green") if ok else Text("FAIL", "bold red")


def print_grid(rows: Sequence[Sequence[Text]], widths: Sequence[int]) -> None:
    """Print columns of fixed ``widths`` and one flexible column, so that separately printed rows align."""
    table = Table.grid(padding=(0, 1))
    for width in (*widths, None):
        table.add_column(width=width, overflow="fold")
    for row in rows:
        table.add_row(*row)
    console.print(table)


def print_tools_heading(tool_count: int, url: str) -> None:
    console.print(render_text(f"{format_count(tool_count, 'tool')} at {url}", "bold"), soft_wrap=True)


def list_hint_labels(tool: Tool) -> list[str]:
    labels = [label for hint, label in _HINT_LABELS.items() if tool.annotations.get(hint) is True]
    return ["form", *labels] if tool.kind == "form" else labels


def render_tool_table(tools: Sequence[Tool]) -> Table:
    table = Table(box=box.HORIZONTALS, show_lines=True, show_edge=False, pad_edge=False, border_style="dim")
    for heading in ("Tool", "Input (* required)", "Description"):
        table.add_column(heading, overflow="fold")
    for tool in tools:
        name = [render_text(tool.name, "bold cyan")]
        name += [Text(label, "yellow") for label in list_hint_labels(tool)]
        description = [render_text(tool.description)]
        if tool.frame != tools[0].frame:
            description.append(render_text(f"In a frame from {tool.origin}", "dim"))
        if tool.problem:
            description.append(render_text(tool.problem, "red"))
        cells = name, _render_properties(tool.input_schema), description
        table.add_row(*map(Text("\n").join, cells))
    return table


def _render_properties(schema: Any) -> list[Text]:
    """Render the top-level properties of ``schema``, which comes from a page and can be any JSON value."""
    lines = []
    for name, field in get_properties(schema).items() if isinstance(schema, dict) else ():
        label = f"{name}*" if name in get_list(schema, "required") else name
        lines.append(render_text(label) + Text(" ") + render_text(_format_type(field), "dim"))
    return lines


def _format_type(schema: Any) -> str:
    match schema:
        case {"enum": list(choices)} if len(choices) <= 6:
            return " | ".join(map(str, choices))
    return " | ".join(get_types(schema)) if isinstance(schema, dict) else ""
