"""Classification of the changes between two snapshots."""

import pytest

from webmcp_runtime.check.diff import diff_snapshots
from webmcp_runtime.check.snapshot import ToolRecord, ToolSnapshot

STRING_SCHEMA, NULL_SCHEMA = {"type": "string"}, {"type": "null"}


def create_tool(**fields):
    defaults = {"name": "t", "frame": "top", "kind": "imperative", "title": None, "description": "d"}
    return ToolRecord(**defaults | {"annotations": {}, "input_schema": {}, "output_schema": None} | fields)


def list_changes(old_tools, new_tools):
    old, new = (ToolSnapshot(version=1, dispatch="auto", tools=tools) for tools in (old_tools, new_tools))
    return [(change.path, change.breaking) for change in diff_snapshots(old, new)]


@pytest.mark.parametrize(
    ("wide", "narrow", "path"),
    [
        ({"type": "number"}, {"type": "integer"}, ""),
        ({"type": ["string", "null"]}, STRING_SCHEMA, ""),
        ({"anyOf": [STRING_SCHEMA, NULL_SCHEMA]}, STRING_SCHEMA, ""),
        ({"enum": [1, True]}, {"const": 1}, ""),
        ({}, {"enum": ["a"]}, ""),
        ({"minimum": 1}, {"exclusiveMinimum": 1}, ""),
        ({"maxLength": 9}, {"maxLength": 8}, ""),
        ({"multipleOf": 0.1}, {"multipleOf": 0.3}, ""),
        ({}, {"pattern": "a"}, ""),
        ({}, {"additionalProperties": False}, ".*"),
        ({"properties": {"a": {}}}, {"properties": {"a": {}}, "required": ["a"]}, ".a"),
        ({"items": {"properties": {"a": {}}}}, {"items": {"properties": {"a": STRING_SCHEMA}}}, "[].a"),
    ],
)
def test_diff_with_narrower_input_or_wider_output_is_breaking(wide, narrow, path):
    for side, before, after in (("input", wide, narrow), ("output", narrow, wide)):
        before, after = ([create_tool(**{f"{side}_schema": schema})] for schema in (before, after))
        assert list_changes(before, after) == [(side + path, True)]
        assert list_changes(after, before) == [(side + path, False)]


@pytest.mark.parametrize(
    ("old", "new", "path"),
    [
        ([create_tool()], [], ""),
        ([create_tool()], [create_tool(), create_tool(frame="same-origin")], ""),
        ([create_tool(annotations={"readOnlyHint": True})], [create_tool()], "annotations.readOnlyHint"),
        (
            [create_tool()],
            [create_tool(annotations={"consequentialHint": True})],
            "annotations.consequentialHint",
        ),
        ([create_tool(input_schema={"properties": {"a": {}}})], [create_tool()], "input.a"),
        ([create_tool(output_schema=STRING_SCHEMA)], [create_tool()], "output"),
    ],
)
def test_diff_with_removed_guarantee_is_breaking(old, new, path):
    assert list_changes(old, new) == [(path, True)]
    assert list_changes(new, old) == [(path, len(new) == 2)]
