"""Validation under each draft, unusable keywords and error messages."""

import json
import random

import pytest

from tests.support.schema_builders import NOT_X, compile_schema, find_errors, nest_value, wrap_property
from webmcp_runtime.util.json import encode_json

DRAFT_4, DRAFT_6, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{n}/schema#"} for n in (4, 6, 7))
SECRET = "hunter2"
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
INVALID_PATTERN = {"pattern": "("}
STRING_REFERENCE = {"$ref": "#/definitions/text", "maxLength": 1}
STRING_DEFINITION = {"definitions": {"text": {"type": "string"}}}
DYNAMIC_LIST = {
    "$id": "nulls",
    "$ref": "list",
    "$defs": {
        "item": {"$dynamicAnchor": "item", "type": "null"},
        "list": {
            "$id": "list",
            "items": {"$dynamicRef": "#item"},
            "$defs": {"any": {"$dynamicAnchor": "item"}},
        },
    },
}
RECURSIVE_LIST = {
    "$id": "short",
    "$recursiveAnchor": True,
    "$ref": "list",
    "maxItems": 1,
    "$defs": {"list": {"$id": "list", "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}}},
}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (wrap_property({"minimum": 1, "exclusiveMinimum": True}), 2, 1),
        (wrap_property({"items": [{"type": "string"}], "additionalItems": False}), ["x"], ["x", "y"]),
        (wrap_property({"prefixItems": [{"type": "string"}], "items": False}), ["x"], ["x", "y"]),
        (wrap_property({"$ref": "#/definitions/n"}, definitions={"n": {"type": "integer"}}), 1.0, 1.5),
        (wrap_property({"$ref": "#n"}, definitions={"x": {"$id": "#n", "type": "null"}}), None, 1),
        (wrap_property({"$ref": "#n"}, definitions={"x": {"id": "#n", "type": "null"}}), None, 1),
        (wrap_property({"$ref": "#n"}, **{"$defs": {"x": {"$anchor": "n", "type": "null"}}}), None, 1),
        (wrap_property({"$ref": "#/$defs/a~1b%20c"}, **{"$defs": {"a/b c": {"type": "null"}}}), None, 1),
        (wrap_property({"type": "string", "format": "email"}), "no address", 1),
        (wrap_property({"type": "string", "format": "unheard-of"}), "x", 1),
        (wrap_property({"pattern": "^(?!x)"}), "y", "x"),
        (wrap_property({"multipleOf": 0.01}), 19.99, 19.999),
        (wrap_property({"$ref": "Null"}, **{"$defs": {"x": {"$id": "Null", "type": "null"}}}), None, 1),
        (
            wrap_property(
                {"$id": "urn:a", "$ref": "#/$defs/x", "$defs": {"x": {"type": "null"}}},
                **{"$defs": {"x": {}}},
            ),
            None,
            1,
        ),
        (
            wrap_property(
                {"$id": "v1/a", "items": {"$ref": "b"}}, **{"$defs": {"x": {"$id": "v1/b", "type": "null"}}}
            ),
            [None],
            [1],
        ),
        (wrap_property({"$ref": "b"}, definitions={"x": {"id": "b", "type": "null"}}, **DRAFT_4), None, 1),
        (wrap_property({"$ref": "#/components/x"}, components={"x": {"pattern": r"^\<$"}}), "<", "x"),
        (wrap_property({"$ref": DRAFT_7["$schema"]}), {"type": "null"}, {"type": 1}),
        (wrap_property({"$ref": DRAFT_2020["$schema"]}), {"items": {}}, {"items": {"type": 1}}),
        *(
            (wrap_property(STRING_REFERENCE, **STRING_DEFINITION, **draft), "abc", 1)
            for draft in (DRAFT_4, DRAFT_6, DRAFT_7)
        ),
        *(
            (wrap_property(STRING_REFERENCE, **STRING_DEFINITION, **draft), "a", "abc")
            for draft in (DRAFT_2019, DRAFT_2020, {})
        ),
        (wrap_property({"prefixItems": [{"type": "null"}], "maxItems": 1}, **DRAFT_7), [1], [1, 2]),
        (
            wrap_property({"dependencies": {"x": ["y"], "y": {"required": ["z"]}}}, **DRAFT_7),
            {"z": 1},
            {"x": 1, "y": 1},
        ),
        (
            wrap_property(
                {"contains": {"type": "null"}, "unevaluatedItems": {"type": "number"}}, **DRAFT_2020
            ),
            [None],
            [1],
        ),
        (
            wrap_property({"contains": {"minimum": 5}, "unevaluatedItems": {"maximum": 6}}, **DRAFT_2019),
            [5],
            [7],
        ),
        (wrap_property(DYNAMIC_LIST), [None], [1]),
        (wrap_property(RECURSIVE_LIST, **DRAFT_2019), [[[]]], [[[], []]]),
        (wrap_property({"not": {"pattern": NOT_X}}), "x", "y"),
        (
            wrap_property({"items": {"oneOf": [{"pattern": NOT_X}, {"pattern": "(?<=y)$"}]}}),
            ["a", "xy"],
            ["a", "y"],
        ),
        (wrap_property({"if": {"pattern": NOT_X}, "else": {"pattern": r"(.)\1"}}), "xx", "xy"),
        (
            wrap_property({"contains": {"pattern": NOT_X}, "unevaluatedItems": {"pattern": r"\p{Lu}"}}),
            ["a", "xÉ"],
            ["a", "x"],
        ),
        (wrap_property({"propertyNames": {"pattern": NOT_X}}), {"y": 1}, {"y": 1, "x": 1}),
        (
            wrap_property({"patternProperties": {NOT_X: {"pattern": "(?=1)"}}}),
            {"x": "2", "y.": "1"},
            {"y.": "2"},
        ),
        (
            wrap_property({"patternProperties": {NOT_X: {}}, "additionalProperties": False}),
            {"": 1, "é": 1},
            {"x": 1},
        ),
        (
            wrap_property({"allOf": [{"patternProperties": {NOT_X: {}}}], "unevaluatedProperties": False}),
            {"y": 1},
            {"x": 1},
        ),
        (
            wrap_property({"patternProperties": {r"\d": {"minimum": 1}, "[0-9]": {"maximum": 1}}}),
            {"1": 1},
            {"1": 0},
        ),
        (
            wrap_property(
                {"$ref": "#/patternProperties/^[\\w-.]{9}"},
                patternProperties={r"^[\w-.]{9}": {"type": "null"}},
            ),
            None,
            1,
        ),
    ],
)
async def test_schema_of_each_draft_is_enforced(schema, valid, invalid):
    assert compile_schema(schema).problem is None
    assert await find_errors(schema, {"a": valid}) is None
    assert (await find_errors(schema, {"a": invalid})).startswith("a")


async def test_recursive_schema_validates_deep_input():
    assert await find_errors(wrap_property({"$ref": "#"}), nest_value(190, {})) is None
    assert "object" in await find_errors(wrap_property({"$ref": "#"}), nest_value(190, 1))


@pytest.mark.parametrize(
    ("schema", "path"),
    [
        (wrap_property(INVALID_PATTERN), "properties.a.pattern"),
        (wrap_property({"pattern": 1}), "properties.a.pattern"),
        (wrap_property({"type": "text"}), "properties.a.type"),
        (wrap_property({"required": True}), "properties.a.required"),
        (wrap_property({"minLength": -1}), "properties.a.minLength"),
        (wrap_property({"anyOf": []}), "properties.a.anyOf"),
        (wrap_property({"description": 1}), "properties.a.description"),
        (wrap_property("string"), "properties.a"),
        (wrap_property({"$ref": "#/nowhere"}), "properties.a.$ref"),
        (wrap_property({"$ref": "#/required"}), "properties.a.$ref"),
        ({"$ref": "#"}, "$ref"),
        ({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"not": {"$ref": "#"}}}}, "$defs.a.not.$ref"),
        (wrap_property({"not": INVALID_PATTERN}), "properties.a.not.pattern"),
        (
            wrap_property({"not": {"$ref": "#/$defs/x"}}, **{"$defs": {"x": INVALID_PATTERN}}),
            "$defs.x.pattern",
        ),
        (wrap_property({"oneOf": [INVALID_PATTERN, {"type": "string"}]}), "properties.a.oneOf.0.pattern"),
        (wrap_property({"if": INVALID_PATTERN, "then": False}), "properties.a.if.pattern"),
        ({"patternProperties": {"(": {}}, "additionalProperties": False}, "patternProperties.("),
        ({"allOf": [{"$ref": "#/nowhere"}], "unevaluatedProperties": False}, "allOf.0.$ref"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_unusable_keyword_is_named_and_disables_only_itself(schema, path):
    schema = schema | {"required": ["a"]}
    assert compile_schema(schema).problem.startswith(f"{path}: ")
    assert await find_errors(schema, {"a": "x"}) is None
    assert await find_errors(schema, {}) == "a: is required"


async def test_unusable_keyword_leaves_its_siblings_enforced():
    schema = wrap_property({"pattern": "(", "maxLength": 1, "contains": INVALID_PATTERN, "maxContains": 1})
    assert await find_errors(schema, {"a": ["x", "y"]}) is None
    assert await find_errors(schema, {"a": "xy"}) and await find_errors(schema, {"a": []})


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef", "$schema"])
async def test_reference_outside_schema_is_not_fetched(keyword, site, tmp_path):
    (tmp_path / "s.json").write_text("false")
    site.routes["/s.json"] = lambda _: (200, {}, "false")
    for url in (f"{site.origin}/s.json", (tmp_path / "s.json").as_uri()):
        schema = wrap_property({keyword: url})
        assert await find_errors(schema, {"a": 1}) is None
        assert keyword == "$schema" or "nothing is fetched" in compile_schema(schema).problem
    assert site.requests == []


@pytest.mark.parametrize("pattern", [r"^\d\.$", r"^(?=\d)\d\.$"])
async def test_pattern_error_quotes_the_original_pattern(pattern):
    assert (
        await find_errors(wrap_property({"pattern": pattern}), {"a": SECRET})
        == f'a: the value does not match "{pattern}"'
    )
    assert pattern in await find_errors({"propertyNames": {"pattern": pattern}}, {"a": 1})


async def test_error_message_names_every_invalid_field():
    schema = wrap_property({"items": {"type": "string"}}, required=["b"], additionalProperties=False)
    message = await find_errors(schema, {"a": ["x", 1], "c": 1})
    assert sorted(error.partition(":")[0] for error in message.split("; ")) == ["a.1", "b", "c"]
    assert (await find_errors(schema, {"a": [1] * 100})).endswith("and 81 more")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "null"},
        {"enum": [1]},
        {"const": 1},
        {"not": {}},
        False,
        {"anyOf": [{"type": "null"}]},
        {"oneOf": [{}, {}]},
        {"maxLength": 1, "pattern": "^x", "maxItems": 1, "maxProperties": 0},
        {"uniqueItems": True, "contains": False},
        {"prefixItems": [{}], "unevaluatedItems": False},
        {"items": [{}], "additionalItems": False},
        {"unevaluatedProperties": False},
    ],
    ids=json.dumps,
)
async def test_error_messages_contain_no_input_values(schema):
    messages = [
        await find_errors(wrap_property(schema), {"a": value})
        for value in (SECRET, [SECRET] * 2, {"k": SECRET})
    ]
    assert any(messages) and SECRET not in str(messages)


KEYWORDS = """$ref $ref $dynamicRef $recursiveRef $anchor $dynamicAnchor $id id $defs definitions a type allOf anyOf
oneOf not if then properties patternProperties additionalProperties items prefixItems contains enum const
required pattern multipleOf minLength dependencies propertyNames unevaluatedProperties unevaluatedItems"""
ATOMS = ["#", "#a", "a", "#/properties/a", "#/$defs/a", "#/allOf/0", "#/const", "#/enum/0", "string", "(", ""]


def generate_value(generator, depth):
    kind = generator.random()
    if not depth or kind < 0.25:
        return generator.choice([*ATOMS, True, False, None, 0, -1, 1.5, 1e308, 2**70, {}])
    if kind < 0.4:
        return [generate_value(generator, depth - 1) for _ in range(generator.randint(0, 2))]
    return {
        key: generate_value(generator, depth - 1)
        for key in generator.sample(KEYWORDS.split(), generator.randint(1, 2))
    }


def test_random_schema_compiles_and_validates():
    generator, usable_count = random.Random(0), 0
    for _ in range(3_000):
        validator = compile_schema(
            wrap_property(generate_value(generator, 3), **{"$defs": {"a": generate_value(generator, 1)}})
        )
        usable_count += validator.problem is None
        for value in ({"a": generate_value(generator, 3)}, nest_value(4, [1, "a"])):
            result = validator.validate_inline(value, encode_json(value))
            assert result.is_valid or result.errors
    assert usable_count > 20
