"""`Limits`: its own validation, and its checks of inputs and results."""

import pytest

from webmcp_runtime import Limits, WebToolError

LIMITS = Limits(input_bytes=10, result_bytes=10, json_depth=3)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [({"queued_calls": 0}, "queued_calls must be at least 1, got 0"), ({"json_depth": 251}, "at most 250")],
)
def test_limit_out_of_range_raises_value_error(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        Limits(**options)


@pytest.mark.parametrize("text", [b'"12345678"', b"[[[]]]", b"[[[1],2]]", b'"[[[[]]]]"'])
def test_text_at_the_limits_passes_both_checks(text):
    LIMITS.check_input("save", text)
    assert LIMITS.check_result(text)


@pytest.mark.parametrize(
    ("text", "limit"), [(b'"123456789"', "input_bytes=10"), (b"[[[[]]]]", "json_depth=3")]
)
def test_text_above_a_limit_fails_both_checks(text, limit):
    with pytest.raises(WebToolError, match=f"input for save .*{limit}") as caught:
        LIMITS.check_input("save", text)
    assert caught.value.code == "too_large"
    assert not LIMITS.check_result(text)
