"""Handles stdio messages that are too large for the official TypeScript client or for the server."""

import re
from typing import Any

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.mcp import results
from webmcp_runtime.service.mcp.index import META_PREFIX
from webmcp_runtime.service.mcp.results import ToolResult
from webmcp_runtime.util.json import decode_json, encode_json

MAX_STDIO_RESULT_BYTES = 10 * 2**20 - 2**17
"""The client buffers 10 MiB, which must also hold the envelope and the start of the next message."""
ID_SEARCH_BYTES = 256

_ID_MEMBER = rb'"id"\s*:\s*(-?(?:0|[1-9][0-9]{0,17})|"[\w.:-]*")\s*'
_STRING_MEMBER = rb'"(?:jsonrpc|method)"\s*:\s*"[\w./]*"\s*'
_LEADING_ID = re.compile(rb"\s*\{\s*(?:%b,\s*)*%b," % (_STRING_MEMBER, _ID_MEMBER))
_TRAILING_ID = re.compile(rb",\s*%b(?:,\s*%b)*\}\s*\Z" % (_ID_MEMBER, _STRING_MEMBER))
_STRUCTURED_ONLY_NOTE = "The result is too large to send twice, so it is only in structuredContent."
_CONTENT_ONLY_NOTE = "The result is too large to send twice, so structuredContent is omitted."


def fit_result(result: ToolResult, max_bytes: int, *, is_typed: bool) -> ToolResult:
    """Return ``result``, or else one of its two representations, or else an error, within ``max_bytes``.

    Args:
        is_typed: The client requires ``structuredContent``, because the tool has an output schema.
    """
    if (byte_count := len(encode_json(result))) <= max_bytes:
        return result
    if "structuredContent" in result:
        content_only = result | {
            "content": [*result["content"], results.build_text_block(_CONTENT_ONLY_NOTE)]
        }
        del content_only["structuredContent"]
        # Short parts are kept, such as the warning about untrusted content and the list of changed tools.
        short_parts = [part for part in result["content"] if len(encode_json(part)) <= max_bytes // 1_000]
        structured_only = result | {
            "content": [*short_parts, results.build_text_block(_STRUCTURED_ONLY_NOTE)]
        }
        for candidate in [structured_only] if is_typed else [content_only, structured_only]:
            if len(encode_json(candidate)) <= max_bytes:
                return candidate
    original_error = result.get("_meta", {}).get(f"{META_PREFIX}error", {})
    message = (
        f"The result has {byte_count:,} bytes, which exceeds the limit of {max_bytes:,} on stdio. "
        "Request less data, or connect over HTTP."
    )
    error = WebToolError("failed", message, may_have_run=original_error.get("may_have_run", True))
    return results.build_error_result(error, is_structured=False)


def find_request_id(head: bytes, tail: bytes) -> int | str | None:
    """Return the id before or after the ``params`` of a request that is too large to parse, if it has one."""
    match = _LEADING_ID.match(head) or _TRAILING_ID.search(tail[-ID_SEARCH_BYTES:])
    id: int | str | None = decode_json(match[1]) if match else None
    return id


def paginate_tools(tools: list[dict[str, Any]], start_index: int, max_bytes: int) -> dict[str, Any]:
    """Return the page of ``tools/list`` that starts at ``start_index``. It has at least one tool."""
    byte_count = 0
    for index in range(start_index, len(tools)):
        byte_count += len(encode_json(tools[index])) + len(",")
        if byte_count > max_bytes and index > start_index:
            return {"tools": tools[start_index:index], "nextCursor": str(index)}
    return {"tools": tools[start_index:]}
