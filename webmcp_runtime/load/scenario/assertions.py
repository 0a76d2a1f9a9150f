"""Evaluation of a step's `Expect` assertions."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from webmcp_runtime.load.scenario.cells import SCALAR_TYPE_NAMES, Cell
from webmcp_runtime.load.scenario.model import Expect
from webmcp_runtime.load.scenario.templates import render_template, resolve_path, to_text
from webmcp_runtime.util.json import encode_json


def check_expectation(expect: Expect, result: Any, variables: Mapping[str, Any]) -> str | None:
    """Return why ``result`` fails ``expect``, or None. Raise ``LookupError`` for an unresolved reference."""
    subject = expect.path or "the result"
    try:
        actual = resolve_path(result, expect.path)
    except LookupError:
        return f"{subject} is missing from {_abbreviate(result)}" if expect.exists else None
    requirement = _find_unmet_requirement(expect, actual, variables)
    return requirement and f"{subject} must {requirement}, got {_abbreviate(actual)}"


def _find_unmet_requirement(expect: Expect, actual: Any, variables: Mapping[str, Any]) -> str | None:
    if not expect.exists:
        return None if actual is None else "be absent"
    for template, predicate, expected_outcome, verb in (
        (expect.equals, _is_equal, True, "be"),
        (expect.not_equals, _is_equal, False, "not be"),
        (expect.contains, _contains, True, "contain"),
        (expect.not_contains, _contains, False, "not contain"),
    ):
        if template is not msgspec.UNSET:
            operand = render_template(template, variables)
            if predicate(actual, operand) != expected_outcome:
                return f"{verb} {_abbreviate(operand)}"
    if expect.matches is not None and not re.search(expect.matches, to_text(actual)):
        return f"match {expect.matches}"
    is_number = type(actual) in (int, float)
    if expect.min is not None and not (is_number and actual >= expect.min):
        return f"be at least {expect.min:g}"
    if expect.max is not None and not (is_number and actual <= expect.max):
        return f"be at most {expect.max:g}"
    return None


def _is_equal(actual: Any, operand: Any) -> bool:
    if isinstance(operand, Cell) and not isinstance(actual, str):
        try:
            operand = operand.parse_as(SCALAR_TYPE_NAMES.get(type(actual), "array"))
        except ValueError:
            return False
    return bool(actual == operand) and isinstance(actual, bool) == isinstance(operand, bool)


def _contains(actual: Any, operand: Any) -> bool:
    if isinstance(actual, list):
        return any(_is_equal(item, operand) for item in actual)
    return to_text(operand) in to_text(actual)


def _abbreviate(value: Any) -> str:
    text = encode_json(value).decode()
    return text if len(text) <= 100 else f"{text[:100]}…"
