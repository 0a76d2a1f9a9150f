"""The cases of the survey, and their pages."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.fixtures import data
from tests.site import Site

_LARGE_TOOL_COUNT = 2_000
_SCHEMA_DEPTH = 60

_TOOLS_SCRIPT = """
register("echo", input => input, {inputSchema: {type: "object", properties: {query: {type: "string"}}}});
register("count_rows", ({rows}) => rows.length, {inputSchema: %(rows)s});
register("echo_nested", input => input, {inputSchema: %(nested)s});
register("wait_long", () => sleep(20000));
const payloads = {};
const loadPayload = name => payloads[name] ??= fetch(`/${name}`).then(response => response.json());
register("get_prose", () => loadPayload("prose"));
register("get_rows", () => loadPayload("rows"));
"""
_MANY_TOOLS_SCRIPT = """
for (const [name, , description, inputSchema] of %s.map(text => JSON.parse(text))) {
  register(name, () => 0, {description, inputSchema});
}
register("echo", input => input);
"""


@dataclass(frozen=True)
class SurveyCase:
    """One timed operation.

    Attributes:
        operation: ``call`` calls a tool, and ``list`` counts the page's tools. ``open`` opens the page and
            calls a tool. ``start`` is like ``open``, but also starts the interface and the browser.
        tab_count: The number of open tabs during the measurement.
        concurrent_tool: A tool of the same tab that runs during the measurement.
        is_remote: Whether the browser is behind the latency proxy.
    """

    name: str
    url: str
    operation: Literal["call", "open", "start", "list"] = "call"
    tool: str = "echo"
    input: dict[str, Any] = field(default_factory=lambda: {"query": "x" * 88})
    expected: Any = field(default_factory=lambda: {"query": "x" * 88})
    tab_count: int = 1
    concurrent_tool: str | None = None
    is_remote: bool = False


def create_cases(site: Site) -> list[SurveyCase]:
    """Add the pages to `site`, and return the cases."""
    prose = data.generate_payload("prose", 10**7)
    output_rows = data.generate_payload("rows", 10**7)
    input_rows = data.generate_payload("rows", 8 * 10**6)
    for name, value in (("prose", prose), ("rows", output_rows)):
        body = json.dumps(value)
        site.routes[f"/{name}"] = lambda _, body=body: (200, {}, body)
    nested_schema: Any = {"type": "integer"}
    nested_value: Any = 1
    for _ in range(_SCHEMA_DEPTH):
        nested_schema = _create_object_schema(inner=nested_schema)
        nested_value = {"inner": nested_value}
    row_schema = _create_object_schema(
        id={"type": "integer"}, sku={"type": "string"}, price={"type": "number", "minimum": 0}
    )
    rows_schema = _create_object_schema(rows={"type": "array", "items": row_schema})
    url = site.page(_TOOLS_SCRIPT % {"rows": json.dumps(rows_schema), "nested": json.dumps(nested_schema)})
    many_tools_url = site.page(
        _MANY_TOOLS_SCRIPT % json.dumps(data.generate_signatures(_LARGE_TOOL_COUNT - 1))
    )
    return [
        SurveyCase("A call of 100 bytes", url),
        SurveyCase(
            f"A schema {_SCHEMA_DEPTH} levels deep",
            url,
            tool="echo_nested",
            input=nested_value,
            expected=nested_value,
        ),
        SurveyCase("Beside a slow tool", url, concurrent_tool="wait_long"),
        SurveyCase(
            "8 MB of rows in", url, tool="count_rows", input={"rows": input_rows}, expected=len(input_rows)
        ),
        SurveyCase("10 MB of rows out", url, tool="get_rows", expected=output_rows),
        SurveyCase("10 MB of text out", url, tool="get_prose", expected=prose),
        SurveyCase("New session, first result", url, "open"),
        SurveyCase(f"The same with {_LARGE_TOOL_COUNT:,} tools", many_tools_url, "open"),
        SurveyCase(
            f"Listing {_LARGE_TOOL_COUNT:,} tools", many_tools_url, "list", expected=_LARGE_TOOL_COUNT
        ),
        SurveyCase(f"A call among {_LARGE_TOOL_COUNT:,} tools", many_tools_url),
        SurveyCase("A call among 200 tabs", url, tab_count=200),
        SurveyCase("Cold start, first result", url, "start"),
        SurveyCase("A call, browser 20 ms away", url, is_remote=True),
        SurveyCase("New session, 20 ms away", url, "open", is_remote=True),
    ]


def _create_object_schema(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}
