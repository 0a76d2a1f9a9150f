"""JSON Schemas: their normal form, and validation against them that never stalls the event loop.

`Validator.check` decides at once if the estimated cost is small and no pattern needs backtracking.
Otherwise `Validator.resolve` decides, with a JavaScript engine for patterns and a worker process for cost.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import trio

from webmcp_runtime.schema.cost import FREE_COST_PER_BYTE, CostModel, count_number_comparisons
from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.engine import (
    DEFERRED_PATTERN,
    DEFERRED_PROPERTIES,
    Engine,
    ErrorDetail,
    Matches,
    MatchRequest,
    Program,
    ValidationResult,
    join_messages,
)
from webmcp_runtime.schema.flatten import Flattener
from webmcp_runtime.schema.references import SchemaTooComplexError
from webmcp_runtime.schema.worker import ValidationCostError, match_in_worker, validate_in_worker
from webmcp_runtime.util.json import decode_json, encode_json

PatternMatcher = Callable[[Sequence[MatchRequest], Sequence[str]], Awaitable[list[bool]]]
"""Matches each request under the first of the flags that compiles. Raises `ValidationCostError`."""

# Budgets are in the unit of `CostModel`. Many checks can run in one iteration of the event loop, as in
# `call_many`, so each has about 1 ms. A check that has an iteration to itself has about 50 ms.
_INLINE_BUDGET = 100_000
_ITERATION_BUDGET = 5_000_000
# jsonschema-rs builds every error before it yields one, and the first error of a branch keyword holds
# the errors of all its branches. An error costs about a thousand checks.
_MAX_COST_TO_LIST_ERRORS = 30_000
_MAX_COST_PER_BYTE_TO_EXPLAIN = 5_000
_MAX_PROBLEMS_SHOWN = 5
_BRANCH_KEYWORDS = ("anyOf", "oneOf")


def normalize_schema(schema: object) -> object:
    """Return ``schema`` in the form used in a signature: with a ``type`` and without ``$schema``."""
    if schema is None:
        return {"type": "object", "properties": {}}
    if not isinstance(schema, dict):
        return schema
    normalized = {key: value for key, value in schema.items() if key != "$schema"}
    normalized.setdefault("type", "object")
    return normalized


class FastPath(NamedTuple):
    """``is_valid`` is exact and cheap for a value whose JSON has at most ``max_bytes``."""

    max_bytes: float
    is_valid: Callable[[Any], bool]


NO_FAST_PATH = FastPath(0, bool)


class Validator:
    """A compiled schema. Any JSON value is accepted as ``schema``, and its errors go in ``problem``.

    Args:
        node_limit: The maximum number of subschemas.
        dialect: The draft to apply, unless ``schema`` has a ``$schema``.
        root_path: The prefix of each path in error messages.

    Attributes:
        problem: The keywords that are not checked and why, or why the schema ``is_too_complex``.
        is_too_complex: No value can be validated.
        pattern_flags: The flags for a `PatternMatcher`.
    """

    def __init__(
        self,
        schema: object,
        node_limit: int,
        dialect: Dialect = Dialect.UNDECLARED,
        root_path: Sequence[str] = (),
    ) -> None:
        self._root_path = root_path
        self.is_too_complex = False
        try:
            self._flattener = Flattener(schema, dialect, node_limit)
            problems = [f"{path}: {reason}" for path, reason in self._flattener.problems.items()]
        except (SchemaTooComplexError, RecursionError) as error:
            self._flattener = Flattener(True, dialect, node_limit)
            self.is_too_complex = True
            problems = ["it is nested too deeply" if isinstance(error, RecursionError) else str(error)]
        self.problem = join_messages(problems, _MAX_PROBLEMS_SHOWN) or None
        self.pattern_flags = self._flattener.patterns.flags

    # Most tools are listed and never called, so the later stages wait for the first input.

    @cached_property
    def _costs(self) -> CostModel:
        return CostModel(self._flattener.graph, self._flattener.patterns.steps_per_character)

    @cached_property
    def _worst_case_costs(self) -> CostModel:
        """Bounds that hold whatever numbers the input has."""
        if "uniqueItems" not in self._keywords and not any(map(count_number_comparisons, self._costs.nodes)):
            return self._costs
        pattern_steps = self._flattener.patterns.steps_per_character
        return CostModel(self._flattener.graph, pattern_steps, covers_extreme_numbers=True)

    @cached_property
    def _keywords(self) -> set[str]:
        return {keyword for node in self._costs.nodes for keyword in node}

    @property
    def has_deferred_patterns(self) -> bool:
        return DEFERRED_PATTERN in self._keywords or DEFERRED_PROPERTIES in self._keywords

    @cached_property
    def _program(self) -> Program:
        return Program(
            self._flattener.graph.to_schema(),
            self._flattener.patterns.sources,
            self._root_path,
            self.has_deferred_patterns,
            DEFERRED_PROPERTIES in self._keywords,
        )

    @cached_property
    def _engine(self) -> Engine | None:
        """None if jsonschema-rs rejects the schema. Then no value can be validated."""
        try:
            return None if self.is_too_complex else Engine(self._program)
        except ValueError, RecursionError:
            return None

    @cached_property
    def fast_path(self) -> FastPath:
        if self._engine is None or self.has_deferred_patterns:
            return NO_FAST_PATH
        return FastPath(self._worst_case_costs.get_max_bytes(_INLINE_BUDGET), self._engine.is_valid)

    def validate_inline(
        self, value: Any, text: bytes, matches: Matches | None = None, budget: float = _INLINE_BUDGET
    ) -> ValidationResult:
        """Validate ``value``, whose JSON is ``text``, if ``budget`` and ``matches`` suffice."""
        cost = self._estimate_cost(value, text, budget)
        if cost is None or self._engine is None:
            return ValidationResult(None)
        if cost <= _MAX_COST_TO_LIST_ERRORS:
            return self._engine.validate(value, matches or {}, "all")
        if self._keywords.isdisjoint(_BRANCH_KEYWORDS):
            return self._engine.validate(value, matches or {}, "first")
        result = self._engine.validate(value, matches or {}, "none")
        return ValidationResult(None) if result.is_valid is False else result  # A worker finds the errors.

    def classify_value(self, value: Any) -> ValidationResult:
        """Validate ``value`` without a page or a worker, and without error messages."""
        if self.fast_path.max_bytes == math.inf:
            return ValidationResult(self.fast_path.is_valid(value))
        if self._engine is None or self._estimate_cost(value, encode_json(value), _ITERATION_BUDGET) is None:
            return ValidationResult(None)
        return self._engine.validate(value, {}, "none")

    def is_acceptable(self, value: Any) -> bool:
        """Return False only if `classify` finds ``value`` invalid."""
        return self.classify_value(value).is_valid is not False

    async def validate_fully(
        self, text: bytes, match_patterns: PatternMatcher = match_in_worker, matches: Matches | None = None
    ) -> ValidationResult:
        """Validate the JSON ``text`` completely, starting from the known ``matches``.

        Raises:
            ValidationCostError: The schema, or this input under it, exceeds a limit.
        """
        if self._engine is None:
            raise ValidationCostError(f"its schema is too complex: {self.problem or 'it does not compile'}")
        value = decode_json(text)
        matches = dict(matches or {})
        while True:
            await trio.lowlevel.checkpoint()
            result = self.validate_inline(value, text, matches, _ITERATION_BUDGET)
            if result.is_valid is None and not result.match_requests:
                detail = self._select_error_detail(value, text)
                result = await validate_in_worker(self._program, text, matches, detail)
            if result.is_valid is not None:
                return result
            if not result.match_requests:
                raise ValidationCostError("the input has too much text to match against the patterns")
            match_results = await match_patterns(result.match_requests, self.pattern_flags)
            matches.update(zip(result.match_requests, match_results, strict=True))

    def _estimate_cost(self, value: Any, text: bytes, budget: float) -> float | None:
        """Return the cost of validating ``value``, or None if it exceeds ``budget``."""
        cost = self._costs.estimate(value, text)
        worst_case = self._worst_case_costs
        if worst_case is not self._costs and (number_cost := worst_case.estimate_extreme_numbers(text)):
            cost = min(cost + number_cost, worst_case.estimate(value, text))
        return cost if cost <= budget + FREE_COST_PER_BYTE * len(text) else None

    def _select_error_detail(self, value: Any, text: bytes) -> ErrorDetail:
        is_explainable = self._costs.estimate(value, text) <= _MAX_COST_PER_BYTE_TO_EXPLAIN * len(text)
        return "first" if is_explainable or self._keywords.isdisjoint(_BRANCH_KEYWORDS) else "none"
