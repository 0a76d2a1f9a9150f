"""`export_tool`."""

import re

from tests.support.defined_tools import define_tool
from webmcp_runtime import export_tool


def test_export_produces_each_format_with_distinct_portable_names():
    tool = define_tool(title="T", read_only=True, output_schema={"type": "object"})
    schema = {"type": "object", "properties": {}}
    assert export_tool(tool, "mcp") == {
        "name": "ping",
        "title": "T",
        "description": "d",
        "inputSchema": schema,
        "outputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    }
    assert export_tool(tool, "anthropic") == {"name": "ping", "description": "d", "input_schema": schema}
    function = {"name": "ping", "description": "d", "parameters": schema}
    assert export_tool(tool, "openai") == {"type": "function", "function": function}
    exported = [
        export_tool(define_tool(id=id), "anthropic")["name"] for id in ("a.b", "a_b", "x" * 100, "x" * 101)
    ]
    assert len(set(exported)) == 4 and all(re.fullmatch(r"[\w-]{1,64}", name) for name in exported)
