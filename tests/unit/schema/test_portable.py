"""The conversion of a page's schema to a portable schema."""

import pytest

from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.portable import to_portable_input_schema, to_portable_output_schema

NODE_LIMIT = 1_000


def convert_input(schema):
    return to_portable_input_schema(schema, Dialect.UNDECLARED, NODE_LIMIT)


def test_input_schema_that_is_portable_is_unchanged():
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "properties": {
            "code": {
                "type": "string",
                "description": "d",
                "pattern": "^[a-z]+$",
                "default": "a",
                "format": "uri",
            },
            "address": {"$ref": "#/$defs/address"},
            "parent": {"$ref": "#"},
        },
        "required": ["code"],
        "additionalProperties": False,
        "$defs": {"address": {"title": "Address", "enum": ["home"]}},
    }
    assert convert_input(schema) == schema


def test_input_schema_with_root_combinators_lists_their_properties_and_describes_alternatives():
    branches = [{"properties": {"kind": {"const": kind}}, "required": [kind]} for kind in "ab"]
    portable = convert_input({"allOf": [{"required": ["kind"]}], "oneOf": branches})
    assert '"oneOf"' in portable.pop("description")
    expected_properties = {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}}
    assert portable == {"type": "object", "properties": expected_properties, "required": ["kind"]}


def test_input_schema_with_lookahead_pattern_moves_it_to_description():
    portable = convert_input({"properties": {"a": {"description": "Text.", "pattern": "(?=x)"}}})
    assert portable["properties"]["a"] == {"description": 'Text. Must also match: {"pattern":"(?=x)"}'}


@pytest.mark.parametrize("schema", [None, False, 5, [], {"type": "string"}, {"properties": 5, "required": 5}])
def test_input_schema_that_is_malformed_becomes_object_schema(schema):
    assert convert_input(schema) == {"type": "object"}


def test_output_schema_with_omitted_keyword_under_one_of_accepts_every_branch():
    schema = {"type": "object", "properties": {"a": {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]}}}
    assert to_portable_output_schema(schema, NODE_LIMIT)["properties"]["a"] == {
        "allOf": [{"anyOf": [{}, {}]}]
    }
