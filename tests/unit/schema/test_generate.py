"""Input generation from a schema, in the minimal and the random mode."""

import jsonschema_rs
import pytest

from webmcp_runtime.schema.generate import generate_minimal_input, generate_random_inputs

NODE_LIMIT = 50_000


def require_property(subschema, **root):
    return {"properties": {"a": subschema}, "required": ["a"], **root}


def test_random_inputs_are_valid_and_depend_on_the_seed():
    properties = {
        "n": {"type": "integer", "minimum": 50, "multipleOf": 5},
        "tags": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/tag"}},
        "day": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
    }
    schema = {"properties": properties, "required": ["n", "tags"], "$defs": {"tag": {"enum": ["a", "b"]}}}
    inputs, repeated, reseeded = (generate_random_inputs(schema, seed, NODE_LIMIT) for seed in "112")
    assert len(inputs) == 64 and all(jsonschema_rs.is_valid(schema, input) for input in inputs)
    assert inputs == repeated != reseeded


@pytest.mark.parametrize(
    "subschema",
    [
        {"$ref": "#"},
        {"type": "array", "minItems": 10**9},
        {"type": "string", "pattern": "^Z{9}$"},
        {"type": 3},
    ],
)
def test_random_inputs_for_unsatisfiable_schema_are_empty(subschema):
    assert generate_random_inputs(require_property(subschema), "1", NODE_LIMIT) == []


def test_random_inputs_for_schema_above_node_limit_are_empty():
    assert generate_random_inputs(require_property({"type": "null"}), "1", node_limit=1) == []


@pytest.mark.parametrize("reference", ["#/$defs/a%20b", "#/$defs/c~1d", "#/$defs/list/anyOf/1"])
def test_reference_with_escape_or_array_index_is_resolved(reference):
    definitions = {"a b": {"const": 7}, "c/d": {"const": 7}, "list": {"anyOf": [{"const": 6}, {"const": 7}]}}
    schema = require_property({"$ref": reference}, **{"$defs": definitions})
    assert generate_random_inputs(schema, "1", NODE_LIMIT) == [{"a": 7}] * 64
    assert generate_minimal_input(schema) == {"a": 7}


@pytest.mark.parametrize(
    ("subschema", "expected"),
    [
        ({"enum": ["x", "y", "z"], "default": "y", "examples": ["z"]}, "z"),
        ({"enum": ["x", "y"], "default": "y"}, "y"),
        ({"enum": ["x", "y"]}, "x"),
        ({"type": "string", "minLength": 3}, "aaa"),
        ({"type": "integer", "exclusiveMinimum": 4}, 5),
        ({"type": "number", "maximum": -2}, -2),
        ({"type": ["boolean", "null"]}, False),
        ({"type": "array", "items": {"type": "null"}}, []),
        ({"type": "array", "minItems": 2, "items": {"type": "null"}}, [None, None]),
        ({"anyOf": [{"type": "null"}, {"type": "string"}]}, None),
        ({"type": "object", "properties": {"optional": {}}}, {}),
    ],
)
def test_minimal_input_uses_the_first_or_smallest_option(subschema, expected):
    assert generate_minimal_input(require_property(subschema)) == {"a": expected}


def test_minimal_input_for_schema_that_requires_itself_is_none():
    assert generate_minimal_input(require_property({"$ref": "#"})) is None
