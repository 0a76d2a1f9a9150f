"""The cost limits that decide whether validation runs inline, in a worker process, or not at all."""

import os

import psutil
import pytest
import trio

from tests.support.schema_builders import NOT_X, compile_schema, find_errors, nest_value, wrap_property
from webmcp_runtime.schema import worker
from webmcp_runtime.schema.worker import ValidationCostError
from webmcp_runtime.util.json import encode_json

COUNTRIES = {"anyOf": [{"const": f"country {index}"} for index in range(250)]}
UUID = "^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$"


def is_decided_inline(schema, value):
    return compile_schema(schema).validate_inline(value, encode_json(value)).is_valid is not None


def create_reference_bomb(keyword, width, depth):
    defs = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * width} for n in range(depth)}
    return defs | {f"d{depth}": {"type": "string"}}


@pytest.mark.parametrize("keyword", ["allOf", "anyOf"])
@pytest.mark.parametrize(("width", "depth"), [(2, 60), (20, 8)])
async def test_reference_bomb_is_validated_outside_the_event_loop(keyword, width, depth):
    schema = wrap_property({"$ref": "#/$defs/d0"}, **{"$defs": create_reference_bomb(keyword, width, depth)})
    assert compile_schema(schema).problem is None
    assert not is_decided_inline(schema, {"a": "x"})
    assert await find_errors(schema, {"a": "x"}) is None
    assert await find_errors(schema, {"a": 1})


@pytest.mark.parametrize("keyword", ["allOf", "anyOf", "oneOf"])
@pytest.mark.parametrize("root", [{}, {"unevaluatedProperties": False}], ids=["plain", "unevaluated"])
async def test_recursive_fan_out_is_inline_only_for_shallow_input(keyword, root):
    schema = wrap_property({keyword: [{"$ref": "#"}, {"$ref": "#"}]}, **root)
    assert is_decided_inline(schema, nest_value(2, {})) and not is_decided_inline(schema, nest_value(100, {}))
    assert await find_errors(schema, nest_value(100, 1))
    assert (await find_errors(schema, nest_value(100, {})) is None) == (keyword != "oneOf")


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|a?)+b", r"^(\w+\s?)*$"])
def test_catastrophic_pattern_without_lookaround_is_decided_inline(pattern):
    value = {"a": "a" * 1_000 + "!"}
    assert (
        compile_schema(wrap_property({"pattern": pattern}))
        .validate_inline(value, encode_json(value))
        .is_valid
        is False
    )


@pytest.mark.parametrize("pattern", ["^(a|a?)+(?=b)", r"^(a*)*\1b$"])
async def test_catastrophic_backtracking_without_a_page_times_out(pattern, monkeypatch):
    monkeypatch.setattr(worker, "WORKER_TIMEOUT_SECONDS", 0.1)
    with pytest.raises(ValidationCostError, match=r"within 0\.1 s"):
        await find_errors(wrap_property({"pattern": pattern}), {"a": "a" * 5_000 + "!"})


async def test_worker_is_killed_when_validation_is_cancelled(monkeypatch):
    def list_workers():
        return [
            child for child in psutil.Process().children() if "worker_main.py" in "".join(child.cmdline())
        ]

    monkeypatch.setattr(worker, "WORKER_TIMEOUT_SECONDS", 600)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(find_errors, wrap_property({"pattern": "^(a|a?)+(?=b)"}), {"a": "a" * 100})
        while not (workers := list_workers()):
            await trio.sleep(0.01)
        assert os.getpgid(workers[0].pid) != os.getpgrp()  # A SIGTERM to this group does not reach it.
        nursery.cancel_scope.cancel()
    assert not workers[0].is_running()


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (wrap_property({"items": wrap_property({"type": "string", "maxLength": 9})}), [{"a": "x"}] * 100_000),
        (wrap_property({"items": {"pattern": UUID}}), ["00000000-0000-0000-0000-000000000000"] * 20_000),
        (
            wrap_property({"properties": {"country": COUNTRIES}}),
            {"country": "country 9", "text": "x" * 2**20},
        ),
        (wrap_property(wrap_property({"pattern": "[a-z]{1,200}@"})), {"a": "x@", "text": "x" * 2**20}),
        (wrap_property({"items": {"$ref": "#"}}), [{"a": [{"a": []}]}] * 50_000),
    ],
    ids=["rows", "identifiers", "select", "pattern", "tree"],
)
def test_ordinary_schema_with_large_input_is_decided_inline(schema, value):
    assert is_decided_inline(schema, {"a": value})


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"pattern": "a[ab]{100}c"}, "a" * 50_000 + "c", "a" * 50_000),
        ({"items": COUNTRIES}, ["country 9"] * 5_000, ["country 9"] * 5_000 + ["x"]),
        (
            {"items": {"allOf": [COUNTRIES, {"pattern": "^(?!.*8)"}]}},
            ["country 9"] * 5_000,
            ["country 8"] * 5_000,
        ),
    ],
    ids=["pattern", "branches", "branches and lookahead"],
)
async def test_costly_input_is_validated_in_a_worker(schema, valid, invalid):
    assert compile_schema(wrap_property(schema)).classify_value({"a": valid}) == (None, "", ())
    assert await find_errors(wrap_property(schema), {"a": valid}) is None
    assert (await find_errors(wrap_property(schema), {"a": invalid})).startswith("a")


@pytest.mark.parametrize("number", [1e300, 1e-300, 10**25], ids=["large", "small", "integer"])
@pytest.mark.parametrize("items", [{"minimum": 0}, {"not": {"const": 1}}, {"not": {"enum": [1, 2]}}])
def test_array_of_extreme_numbers_is_not_decided_inline(items, number):
    schema = wrap_property({"items": items})
    value = {"a": [number] * 5_000}
    assert len(encode_json(value)) > compile_schema(schema).fast_path.max_bytes
    assert not is_decided_inline(schema, value)
    assert is_decided_inline(schema, {"a": [4.5] * 5_000 + [number]})


def test_extreme_number_under_a_long_numeric_enum_is_not_decided_inline():
    schema = wrap_property({"enum": list(range(1_000))})
    assert not is_decided_inline(schema, {"a": 1e300})
    assert is_decided_inline(schema, {"a": 999})


def test_unique_extreme_numbers_are_not_decided_inline():
    assert not is_decided_inline(
        wrap_property({"uniqueItems": True}), {"a": [float(f"{n}e290") for n in range(50_000)]}
    )


async def test_array_of_extreme_numbers_is_validated_in_a_worker():
    schema = wrap_property({"items": {"minimum": 0}})
    assert (await find_errors(schema, {"a": [1e300] * 5_000 + [-1e300]})).startswith("a.5000")


def test_schema_with_few_numeric_fields_has_an_unlimited_fast_path():
    schema = {"properties": {name: {"minimum": 0, "maximum": 9} for name in "abcdefgh"}}
    assert compile_schema(schema).fast_path.max_bytes == float("inf")


@pytest.mark.parametrize("keyword", ["items", "contains", "not", "unevaluatedProperties"])
@pytest.mark.parametrize("depth", [60, 190, 600])
async def test_deeply_nested_schema_is_validated_or_too_costly(keyword, depth):
    schema = {"patternProperties": {NOT_X: {}}}
    for _ in range(depth):
        schema = {keyword: schema}
    try:
        assert await find_errors(wrap_property(schema), {"a": 1}) is None
    except ValidationCostError as error:
        assert depth > 60 and "too complex" in str(error)


async def test_schema_above_node_limit_validates_nothing():
    validator = compile_schema({"properties": {str(index): {} for index in range(20)}}, node_limit=10)
    assert validator.is_too_complex and "10 subschemas" in validator.problem
    assert validator.validate_inline({}, b"{}").is_valid is None
    with pytest.raises(ValidationCostError, match="too complex"):
        await validator.validate_fully(b"{}")


def test_dynamic_scopes_that_multiply_subschemas_are_too_complex():
    def create_definition(level, side):
        targets = [{"$ref": f"{other}{level + 1}"} for other in "lr"] if level < 24 else [True]
        return {"$id": f"{side}{level}", "$dynamicAnchor": f"n{level}", "anyOf": targets}

    definitions = {f"{side}{level}": create_definition(level, side) for level in range(25) for side in "lr"}
    assert compile_schema({"$ref": "l0", "$defs": definitions}).is_too_complex


async def test_long_reference_chain_with_deep_input_is_validated():
    chain = {f"d{index}": {"type": "object", "$ref": f"#/$defs/d{index + 1}"} for index in range(2_000)}
    schema = {"$ref": "#/$defs/d0", "$defs": chain | {"d2000": wrap_property({"$ref": "#"})}}
    assert await find_errors(schema, nest_value(2, 1))
    assert compile_schema(schema).classify_value(nest_value(190, {})).is_valid is None
