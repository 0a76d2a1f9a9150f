"""`CallResult`, and the detection of MCP-shaped values."""

import json

import pytest

from webmcp_runtime import CallResult
from webmcp_runtime.model.result import is_mcp_result

TEXT_BLOCK = {"type": "text", "text": "hello"}


@pytest.mark.parametrize(
    "value",
    [
        {"content": [], "total": 0},
        {"content": [{"type": "book", "title": "Dune"}]},
        {"content": [{"type": "image", "url": "a.png"}]},
        {"content": [TEXT_BLOCK | {"id": 1}], "total": 1},
        {"content": [TEXT_BLOCK, {"type": "table", "rows": [1]}]},
    ],
)
def test_text_of_site_data_named_content_is_its_json(value):
    assert json.loads(CallResult(value).text) == value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"content": []}, ""),
        ({"content": [], "structuredContent": {"total": 36}}, '{"total":36}'),
        ({"content": [TEXT_BLOCK], "structuredContent": {"total": 36}}, "hello"),
        (
            {"content": [TEXT_BLOCK, {"type": "image", "data": "", "mimeType": "image/png"}, TEXT_BLOCK]},
            "hello\nhello",
        ),
    ],
)
def test_text_of_mcp_result_is_its_text_parts_or_structured_content(value, expected):
    assert CallResult(value).text == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"content": []}, True),
        ({"content": [{"type": "unknown"}], "isError": True}, True),
        ({"content": [TEXT_BLOCK], "total": 1}, True),
        ({"content": [], "total": 0}, False),
        ({"content": [{"type": "book"}], "total": 1}, False),
        ({"content": "text"}, False),
        ([TEXT_BLOCK], False),
    ],
)
def test_mcp_result_has_only_mcp_keys_or_valid_text_blocks(value, expected):
    assert is_mcp_result(value) is expected


def test_result_without_tool_changes_has_empty_read_only_lists():
    result = CallResult(1)
    assert (result.tools_added, result.tools_changed, result.tools_removed, result.edited_input) == (
        [],
        [],
        [],
        {},
    )
    with pytest.raises(TypeError, match="read-only"):
        result.tools_added.append("name")
    assert json.loads(json.dumps(result.to_json()))["tools_added"] == []
