"""References in step values, and assertions on results."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webmcp_runtime.load import Expect
from webmcp_runtime.load.scenario.assertions import check_expectation
from webmcp_runtime.load.scenario.cells import Cell
from webmcp_runtime.load.scenario.templates import escape_template, render_template


@pytest.mark.parametrize(
    ("fields", "should_pass"),
    [
        ({"path": "items.0.id", "equals": 7}, True),
        ({"path": "items.0.id", "equals": "${cell}"}, True),
        ({"path": "items.0.id", "not_equals": 7}, False),
        ({"path": "ok", "equals": 1}, False),
        ({"path": "items.length", "min": 2}, False),
        ({"path": "items.-1.id", "max": 7}, True),
        ({"path": "error", "exists": False}, True),
        ({"path": "error"}, False),
        ({"contains": "items"}, True),
        ({"not_contains": "items"}, False),
        ({"matches": "^Error"}, False),
    ],
)
def test_expectation_applies_to_values_and_json_inside_text(fields, should_pass):
    value = {"ok": True, "items": [{"id": 7}]}
    for result in (value, json.dumps(value), {"content": [{"type": "text", "text": json.dumps(value)}]}):
        assert (
            check_expectation(Expect(**fields), result, {"cell": Cell.from_text("7", "", ".")}) is None
        ) == should_pass


@given(st.text("${}a"))
def test_render_template_after_escape_returns_original(text):
    assert render_template(escape_template({"a": [text]}), {}) == {"a": [text]}
