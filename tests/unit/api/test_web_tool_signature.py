"""The effect of each option of a defined tool on its signature."""

import json
import re

import pytest

from tests.support.defined_tools import (
    Query,
    define_tool,
)
from webmcp_runtime import Locator, Script, web_tool_signature


def get_signature(**options):
    return web_tool_signature(define_tool(**options))


def test_signature_without_options_has_default_elements():
    assert get_signature() == '["ping",null,"d",{"type":"object","properties":{}},null,false,null]'


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"input_schema": {"$schema": "x", "properties": {}}}, ',{"properties":{},"type":"object"},'),
        ({"safe_response": True}, ',{"untrustedContentHint":false},'),
        (
            {"annotations": {"openWorldHint": False, "tier": 2}, "external": True, "read_only": False},
            ',{"openWorldHint":true,"tier":2,"readOnlyHint":false},',
        ),
        (
            dict.fromkeys(
                ["consequential", "safe_response", "external", "repeatable", "destructive", "read_only"], True
            ),
            '{"readOnlyHint":true,"destructiveHint":true,"idempotentHint":true,"openWorldHint":true,'
            '"untrustedContentHint":false,"consequentialHint":true}',
        ),
        ({"annotations": {}}, "},null,false,"),
        ({"title": "T\ud83c"}, '"ping","T\\ud83c",'),
        ({"require_confirmation": True, "target": "#buy"}, ',true,"#buy"]'),
        (
            {"target": Locator(within=Locator("form"), name=re.compile("x"))},
            ',{"name":{},"within":{"role":"form"}}]',
        ),
    ],
)
def test_signature_encodes_each_observable_option(options, expected):
    assert expected in get_signature(**options)


@pytest.mark.parametrize(
    ("options", "index", "expected"),
    [
        ({"id": "a-Z_0.9"}, 0, "a-Z_0.9"),
        ({"safe_response": False}, 4, {"untrustedContentHint": True}),
        ({"destructive": False}, 4, {"destructiveHint": False}),
        ({"annotations": {"readOnlyHint": True}}, 4, {"readOnlyHint": True}),
        ({"annotations": {"readOnlyHint": True}, "read_only": False}, 4, {"readOnlyHint": False}),
        ({"target": Locator("link", "Go", "nav")}, 6, {"role": "link", "name": "Go", "within": "nav"}),
    ],
)
def test_option_changes_only_its_signature_element(options, index, expected):
    elements = json.loads(get_signature())
    elements[index] = expected
    assert get_signature(**options) == json.dumps(elements, separators=(",", ":"))


@pytest.mark.parametrize(
    "options",
    [
        {"execute": Script("() => 1")},
        {"match": "/a"},
        {"fields": {"a": False}},
        {"fill": print},
        {"target": lambda input: "#a"},
        {"target": Script("() => null")},
        {"output_schema": Query},
        {"exposed_to": ["https://a.example"]},
    ],
)
def test_signature_ignores_unobservable_options(options):
    assert get_signature(**options) == get_signature()
