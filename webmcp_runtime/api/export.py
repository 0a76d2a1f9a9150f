"""Conversion of a tool to the definition format of MCP or of a model's API."""

import hashlib
import re
from typing import Any, Literal

from webmcp_runtime.api.web_tool import WebTool
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.model.options import validate_choice
from webmcp_runtime.model.signature import parse_signature

_MAX_NAME_LENGTH = 64


def portable_name(name: str) -> str:
    """Return a form of the tool name ``name`` that every model's API accepts.

    A name that has to change gets a hash suffix, so that distinct names stay distinct.
    """
    sanitized = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if sanitized == name and len(name) <= _MAX_NAME_LENGTH:
        return name
    return f"{sanitized[: _MAX_NAME_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def export_tool(
    tool: Tool | WebTool[Any, Any], format: Literal["mcp", "openai", "anthropic"]
) -> dict[str, Any]:
    """Convert a tool to another API's tool definition.

    Args:
        tool: A tool from `Tab.tools`, or a defined tool.
        format: ``mcp``, ``openai`` (Chat Completions) or ``anthropic``. The last two use `portable_name`.

    Returns:
        The definition, as JSON data.

    Raises:
        ValueError: ``format`` is unknown.
    """
    validate_choice("format", format, "mcp", "openai", "anthropic")
    fields = parse_signature(tool.signature)
    if isinstance(tool, Tool) and tool.problem is not None:
        # One invalid schema would make the API reject every tool in the request.
        fields = fields._replace(input_schema={"type": "object"})
    if format == "mcp":
        output = tool.output_schema if isinstance(tool, Tool) else tool.output_json_schema
        is_object = isinstance(output, dict) and output.get("type") == "object"
        return fields.to_mcp_tool(output if is_object else None)
    members = {"name": portable_name(fields.name), "description": fields.description}
    if format == "anthropic":
        return members | {"input_schema": fields.input_schema}
    return {"type": "function", "function": members | {"parameters": fields.input_schema}}
