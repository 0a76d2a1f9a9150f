"""Comparison of two JSON Schemas."""

import jsonschema_rs
from hypothesis import given, settings
from hypothesis import strategies as st

from webmcp_runtime.schema.compare import Effect, compare_schemas

STRING_SCHEMA, NULL_SCHEMA = {"type": "string"}, {"type": "null"}
SAMPLE_VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    1,
    2,
    3,
    "",
    "a",
    "abc",
    [],
    [1],
    ["a", "a"],
    {},
    {"a": 1},
    {"a": "a"},
]
BOUND_KEYWORDS = st.sampled_from(["minimum", "exclusiveMaximum", "maxLength", "minItems"])
CONSTRAINTS = st.one_of(
    st.dictionaries(BOUND_KEYWORDS, st.integers(0, 2), max_size=2),
    st.fixed_dictionaries({"type": st.sampled_from(["string", "integer", "number", "array"])}),
    st.fixed_dictionaries({"enum": st.lists(st.sampled_from(SAMPLE_VALUES), min_size=1, max_size=3)}),
)
SCHEMAS = st.recursive(
    CONSTRAINTS,
    lambda children: st.one_of(
        st.builds(lambda child, constraint: {"items": child} | constraint, children, CONSTRAINTS),
        st.builds(lambda child: {"not": child}, children),
        st.builds(
            lambda branches, constraint: {"anyOf": branches} | constraint,
            st.lists(children, min_size=1, max_size=2),
            CONSTRAINTS,
        ),
    ),
    max_leaves=3,
)


def test_compare_schemas_with_recursive_references_follows_them():
    def build_tree_schema(name, leaf):
        reference = {"$ref": f"#/$defs/{name}"}
        return {"$defs": {name: {"properties": {"next": reference, "leaf": leaf}}}, "items": reference}

    assert compare_schemas(build_tree_schema("a", STRING_SCHEMA), build_tree_schema("b", STRING_SCHEMA)) == []
    assert compare_schemas(build_tree_schema("a", {}), build_tree_schema("b", STRING_SCHEMA)) == [
        ("[].leaf", Effect.NARROWER, "type was any, now string")
    ]
    old, new = ({"$defs": {"a": leaf}, "not": {"$ref": "#/$defs/a"}} for leaf in (STRING_SCHEMA, NULL_SCHEMA))
    assert [difference.effect for difference in compare_schemas(old, new)] == [Effect.BOTH]


@settings(max_examples=300)
@given(SCHEMAS, SCHEMAS)
def test_compare_schemas_with_newly_invalid_value_reports_narrowing(old, new):
    if any(
        jsonschema_rs.is_valid(old, value) and not jsonschema_rs.is_valid(new, value)
        for value in SAMPLE_VALUES
    ):
        assert any(Effect.NARROWER in difference.effect for difference in compare_schemas(old, new))
        assert any(Effect.WIDER in difference.effect for difference in compare_schemas(new, old))
