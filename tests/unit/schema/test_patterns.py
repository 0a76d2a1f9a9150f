"""The choice between translating a pattern and deferring it to a JavaScript engine."""

import pytest

from tests.support.schema_builders import PASSWORD_PATTERN, create_pattern_schema
from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.generate import generate_random_inputs
from webmcp_runtime.schema.validator import Validator


@pytest.mark.parametrize(
    "source",
    [r"^[\w-.]+@[\w-]+\.\w+$", r"^\<b\>$", "^{[a-z]+}$", r"^\+?[1-9]\d{1,14}$", r"^\S.*\b$", "^[^/]{1,64}$"],
)
def test_common_pattern_is_translated(source):
    validator = Validator({"pattern": source}, 100)
    assert validator.problem is None and not validator.has_deferred_patterns


@pytest.mark.parametrize(
    "source",
    ["(a{100}){100}", "a{99999999999999999999}", "a|" * 50_000, r"\p{L}" * 10_000],
    ids=lambda source: source[:13],
)
def test_pattern_that_is_costly_to_compile_is_deferred(source):
    assert Validator({"pattern": source}, 50_000).has_deferred_patterns


def test_generated_inputs_for_deferred_pattern_use_only_examples():
    schema = create_pattern_schema(PASSWORD_PATTERN)
    assert {input.get("text") for input in generate_random_inputs(schema, "1", 50_000)} == {None}
    schema["properties"]["text"]["examples"] = ["Abc1"]
    assert {input.get("text") for input in generate_random_inputs(schema, "1", 50_000)} == {None, "Abc1"}


def test_generated_inputs_for_form_match_whole_pattern():
    inputs = generate_random_inputs(create_pattern_schema("[a-z]{4}"), "1", 50_000, Dialect.FORM)
    assert {len(input["text"]) for input in inputs if input} == {4}
