"""JSON encoding and decoding between Python and JavaScript."""

import gc
import json
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from webmcp_runtime.util.json import decode_json, encode_json, encode_json_losslessly, exceeds_depth

SYNTAX_LIKE_STRINGS = st.lists(st.sampled_from([*'"\\[]{}u,é', "ud83c", "null", "0" * 16])).map("".join)
SURROGATE_STRINGS = st.lists(
    st.sampled_from(["\ud83c", "\udf89", "\udbff", "\udc00", "\\", "ud83c", "é"])
).map("".join)


def build_json_strategy(leaves):
    return st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(SYNTAX_LIKE_STRINGS, inner), max_leaves=12
    )


def measure_depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(measure_depth, value.values() if isinstance(value, dict) else value), default=0)


@given(SURROGATE_STRINGS, st.sampled_from([str, str.encode, lambda text: msgspec.Raw(text.encode())]))
def test_decode_json_replaces_only_lone_surrogates(text, convert):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert decode_json(convert(json.dumps({text: [text]}))) == {expected: [expected]}


@pytest.mark.parametrize("text", [b"", b"{", b'"\\ud83c', b"[NaN]", b'"\\ud8zz"', b'"\\ud8","'])
def test_decode_json_invalid_text_raises_decode_error(text):
    with pytest.raises(msgspec.DecodeError):
        decode_json(text)


@settings(max_examples=200)
@given(
    build_json_strategy(SYNTAX_LIKE_STRINGS | st.none()),
    st.sampled_from([encode_json, lambda v: json.dumps(v, indent=1).encode()]),
)
def test_exceeds_depth_matches_recursive_reference(value, encode):
    for max_depth in range(measure_depth(value) + 2):
        assert exceeds_depth(encode(value), max_depth) == (measure_depth(value) > max_depth)


@given(
    build_json_strategy(
        SYNTAX_LIKE_STRINGS | st.none() | st.integers(-(2**53), 2**53) | st.floats(-1e308, 1e308)
    )
)
def test_lossless_encoding_representable_value_round_trips(value):
    assert json.loads(encode_json_losslessly(value)) == value


@given(st.integers(2**53 - 4, 2**53 + 8) | st.integers(), st.sampled_from([1, -1]))
def test_lossless_encoding_rejects_only_integers_that_javascript_rounds(number, sign):
    value = {"a": [number * sign]}
    if float(number) == number:
        assert json.loads(encode_json_losslessly(value)) == value
    else:
        with pytest.raises(ValueError, match="round"):
            encode_json_losslessly(value)


@pytest.mark.parametrize(
    "value",
    [math.nan, -math.inf, (math.inf,), {math.nan}, 2**1024, [10**5000], object(), "\ud83c", {(1,): 1}],
    ids=lambda value: type(value).__name__,
)
def test_lossless_encoding_unrepresentable_value_raises_value_error(value):
    with pytest.raises(ValueError):
        encode_json_losslessly({"a": value})


def test_lossless_encoding_scalar_subclass_is_encoded_as_base_type():
    string_type, integer_type, float_type = (type("Id", (base,), {}) for base in (str, int, float))
    assert (
        encode_json_losslessly([string_type("a"), integer_type(1), float_type(0.5), None])
        == b'["a",1,0.5,null]'
    )
    with pytest.raises(ValueError, match="nan"):
        encode_json_losslessly([float_type("nan")])


def test_lossless_encoding_cyclic_value_raises_value_error():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ValueError):
        encode_json_losslessly(cycle)


@pytest.mark.parametrize("is_gc_enabled", [True, False])
def test_decode_json_long_text_preserves_gc_state(is_gc_enabled):
    text = json.dumps([[number] for number in range(20_000)])
    (gc.enable if is_gc_enabled else gc.disable)()
    try:
        assert decode_json(text) == json.loads(text)
        with pytest.raises(ValueError):
            decode_json(text[:-1])
        assert gc.isenabled() is is_gc_enabled
    finally:
        gc.enable()
