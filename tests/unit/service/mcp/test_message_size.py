"""The size limit of responses on stdio."""

import pytest

from webmcp_runtime.service.mcp.message_size import find_request_id, fit_result, paginate_tools
from webmcp_runtime.service.mcp.results import UNTRUSTED_WARNING, build_text_block, mark_untrusted


def test_paginate_tools_over_limit_returns_each_tool_once():
    tools = [{"name": "x" * length} for length in (10, 10, 500, 10)]
    pages = [paginate_tools(tools, 0, 100)]
    while "nextCursor" in pages[-1]:
        pages.append(paginate_tools(tools, int(pages[-1]["nextCursor"]), 100))
    assert [page["tools"] for page in pages] == [tools[:2], tools[2:3], tools[3:]]


@pytest.mark.parametrize(
    ("message", "expected_id"),
    [
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"a":1,"id":8}}', 7),
        (b'{"method":"tools/call","params":{"id":8},"jsonrpc":"2.0","id":"a-1"}\r', "a-1"),
        (b'{"method":"tools/call","params":{"id":8,"a":1,"id":9}}', None),
    ],
)
def test_find_request_id_ignores_ids_in_params(message, expected_id):
    assert find_request_id(message, message) == expected_id


def test_fit_result_with_untrusted_typed_result_keeps_warning():
    text = "x" * 600_000
    result = mark_untrusted({"content": [build_text_block(text)], "structuredContent": {"text": text}})
    fitted = fit_result(result, 1_000_000, is_typed=True)
    assert fitted["content"][0]["text"] == UNTRUSTED_WARNING and fitted["structuredContent"] == {"text": text}
