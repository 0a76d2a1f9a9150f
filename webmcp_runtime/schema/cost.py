"""An upper bound on the work of validating an input, since a small schema can demand hours.

The unit is one simple keyword check, of about 10 ns.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from webmcp_runtime.schema.engine import DEFERRED_PATTERN, DEFERRED_PROPERTIES, Schema
from webmcp_runtime.schema.graph import (
    ANY_MEMBER,
    APPLICATORS,
    IN_PLACE,
    NAMED_MEMBER,
    OTHER_MEMBERS,
    SchemaGraph,
)
from webmcp_runtime.util.json import encode_json, exceeds_depth

FREE_COST_PER_BYTE = 16
"""Work up to this rate is of the order of decoding the input, and counts against no budget."""

_NUMERIC_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_BIG_NUMBER_COST = 1_000
# jsonschema-rs compares a number such as 1e300 or 1e-300 in arbitrary precision.
_EXTREME_INPUT_NUMBER_COST = 3_000
_EXTREME_NUMBER = re.compile(rb"[:,\[]-?(?:\d{19}|[\d.]++[eE][+-]?(?:1[89]|[2-9]\d|\d{3}))")
_DECIMAL_DIVISION_COST = 60
_CALLBACK_COST = 40
_PATTERN_STEP_COST = 2
_HASH_COST_PER_BYTE = 4
_DEPTH_CLASSES = (2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
# jsonschema-rs recurses for each link of a chain at each level of input, and a stack overflow is fatal.
_MAX_CHAIN_LENGTH = 24
_MAX_ANALYSIS_STEPS = 5_000
_MAX_REFINEMENT_STEPS = 200
_MAX_REFINEMENT_DEPTH = 3


class Cost(NamedTuple):
    """Two bounds on applying one subschema to a value.

    Attributes:
        own: The work on the value itself.
        member: The maximum work on any one value, or byte, inside it.
        fixed: The work that is done at most once, whatever the size of the value.
        rate: The work per byte, in addition to ``fixed``.
    """

    own: float
    member: float
    fixed: float
    rate: float

    @property
    def peak(self) -> float:
        return max(self.own, self.member)

    def estimate(self, byte_count: int) -> float:
        return min(self.peak * byte_count, self.fixed + self.rate * byte_count)


_ZERO = Cost(0.0, 0.0, 0.0, 0.0)
_UNBOUNDED = Cost(math.inf, math.inf, math.inf, math.inf)

CostTable = dict[int, Cost]


class CostModel:
    """The cost of each subschema of a flat schema, given each translated pattern's ``pattern_steps``.

    Args:
        covers_extreme_numbers: The bounds also hold for input with numbers such as 1e300.

    Attributes:
        nodes: The subschemas that the root reaches.
    """

    def __init__(
        self, graph: SchemaGraph, pattern_steps: Mapping[str, int], *, covers_extreme_numbers: bool = False
    ) -> None:
        self._graph = graph
        self._root = graph.definitions[0]
        cycle_sources: list[Schema] = []
        self.nodes = graph.sort_nodes([self._root], APPLICATORS, cycle_sources.append)
        comparison_cost = _EXTREME_INPUT_NUMBER_COST if covers_extreme_numbers else 0
        self._keyword_costs = {
            id(node): _measure_keywords(node, pattern_steps, comparison_cost) for node in self.nodes
        }
        self._tables_by_depth: dict[int, CostTable] = {}
        self._table: CostTable = {}
        in_place_order = graph.sort_nodes(self.nodes, IN_PLACE, lambda _: None)
        if self._measure_longest_chain(in_place_order) > _MAX_CHAIN_LENGTH:
            return  # With no table, every input has an unbounded cost.
        if cycle_sources:
            self._measure_recursive_schema(in_place_order)
        else:
            for node in self.nodes:
                self._table[id(node)] = self._measure_node(node, self._table, self._table)

    def get_max_bytes(self, budget: float) -> float:
        """Return a size up to which every input is within ``budget``."""
        cost = self._get_root_cost(self._table)
        max_bytes = 0.0
        for fixed, rate in ((0.0, cost.peak), (cost.fixed, cost.rate)):
            if fixed <= budget:
                excess_rate = rate - FREE_COST_PER_BYTE
                max_bytes = max(max_bytes, (budget - fixed) / excess_rate if excess_rate > 0 else math.inf)
        return max_bytes

    def estimate(self, value: Any, text: bytes) -> float:
        """Return a bound on the work of validating ``value``, whose JSON is ``text``."""
        table = self._select_table(text)
        cost = self._get_root_cost(table).estimate(len(text))
        if table and cost > FREE_COST_PER_BYTE * len(text):
            steps = iter(range(_MAX_REFINEMENT_STEPS))
            return min(cost, self._refine_estimate(self._root, value, len(text), table, steps, 0))
        return cost

    def estimate_extreme_numbers(self, text: bytes) -> float:
        """Return a bound on the work on the numbers in ``text`` whose exponents are beyond ±17."""
        count = len(_EXTREME_NUMBER.findall(b"[" + text))
        return count * self._get_root_cost(self._select_table(text)).peak if count else 0.0

    def _select_table(self, text: bytes) -> CostTable:
        tables = (table for depth, table in self._tables_by_depth.items() if not exceeds_depth(text, depth))
        return next(tables, self._table)

    def _get_root_cost(self, table: CostTable) -> Cost:
        return table.get(id(self._root), _UNBOUNDED) if self.nodes else _ZERO

    def _refine_estimate(
        self, node: Schema, value: Any, byte_count: int, table: CostTable, steps: Iterator[int], depth: int
    ) -> float:
        """Charge each property by its own size, so that a costly field is not charged for a large one."""
        cost = table[id(node)].estimate(byte_count)
        is_cheap = cost <= FREE_COST_PER_BYTE * byte_count
        if is_cheap or not isinstance(value, dict) or depth == _MAX_REFINEMENT_DEPTH:
            return cost
        if next(steps, None) is None:
            return cost
        per_value, per_byte = self._keyword_costs[id(node)]
        per_byte += sum(
            table[id(child)].peak for child in self._graph.iter_children(node, ANY_MEMBER | OTHER_MEMBERS)
        )
        total = per_value + per_byte * byte_count
        for child in self._graph.iter_children(node, IN_PLACE):
            total += self._refine_estimate(child, value, byte_count, table, steps, depth)
        for name, child in node.get("properties", {}).items():
            if name in value and isinstance(child, dict):
                member_bytes = _measure_size(value[name], byte_count)
                total += self._refine_estimate(child, value[name], member_bytes, table, steps, depth + 1)
        return min(cost, total * _count_passes(node))

    def _measure_longest_chain(self, nodes: list[Schema]) -> int:
        lengths: dict[int, int] = {}
        for node in nodes:
            children = self._graph.iter_children(node, IN_PLACE)
            lengths[id(node)] = 1 + max((lengths[id(child)] for child in children), default=0)
        return max(lengths.values(), default=0)

    def _measure_recursive_schema(self, nodes: list[Schema]) -> None:
        """Measure one more level of input at a time, until the cost stops growing or the steps run out."""
        previous = dict.fromkeys(self._keyword_costs, _ZERO)
        for depth in range(min(_MAX_ANALYSIS_STEPS // len(nodes), _DEPTH_CLASSES[-1] + 1)):
            table: CostTable = {}
            for node in nodes:
                own, member, _, _ = self._measure_node(node, table, previous)
                table[id(node)] = Cost(own, member, math.inf, math.inf)
            if table == previous:
                self._table = table
                self._tables_by_depth.clear()
                return
            if depth in _DEPTH_CLASSES:
                self._tables_by_depth[depth] = table
            previous = table

    def _measure_node(self, node: Schema, table: CostTable, member_table: CostTable) -> Cost:
        per_value, per_byte = self._keyword_costs[id(node)]
        if APPLICATORS.isdisjoint(node):
            return Cost(per_value, per_byte, per_value, per_byte)

        def list_costs(keywords: frozenset[str], costs: CostTable) -> list[Cost]:
            return [costs[id(child)] for child in self._graph.iter_children(node, keywords)]

        in_place = Cost(*map(sum, zip(_ZERO, *list_costs(IN_PLACE, table), strict=True)))
        named = list_costs(NAMED_MEMBER, member_table)
        other_peak = max((cost.peak for cost in list_costs(OTHER_MEMBERS, member_table)), default=0.0)
        per_byte += sum(cost.peak for cost in list_costs(ANY_MEMBER, member_table))
        pass_count = _count_passes(node)
        return Cost(
            pass_count * (per_value + in_place.own),
            pass_count * (per_byte + in_place.member + max([other_peak, *(cost.peak for cost in named)])),
            pass_count * (per_value + in_place.fixed + sum(cost.fixed for cost in named)),
            pass_count * (per_byte + in_place.rate + max([other_peak, *(cost.rate for cost in named)])),
        )


def count_number_comparisons(node: Schema) -> int:
    """Count the numbers that the keywords of ``node`` can compare with the input."""
    count = sum(keyword in node for keyword in _NUMERIC_KEYWORDS)
    constants = [node.get("const"), node.get("enum")]
    while constants:
        constant = constants.pop()
        count += type(constant) in (int, float)
        if isinstance(constant, list | dict):
            constants.extend(constant.values() if isinstance(constant, dict) else constant)
    return count


def _count_passes(node: Schema) -> int:
    """The unevaluated keywords apply the other subschemas of their node a second time."""
    return 2 if "unevaluatedProperties" in node or "unevaluatedItems" in node else 1


def _measure_size(value: Any, parent_byte_count: int) -> int:
    if isinstance(value, str):
        return min(parent_byte_count, 2 + len(value) * (1 if value.isascii() else 4))
    return len(encode_json(value))


def _measure_keywords(
    node: Schema, pattern_steps: Mapping[str, int], comparison_cost: int
) -> tuple[float, float]:
    """Return the work per value and per byte of the keywords of ``node``, without its subschemas."""
    per_value, per_byte = 1.0, 0.0
    if comparison_cost:
        per_value += comparison_cost * count_number_comparisons(node)
    for keyword, value in node.items():
        if keyword in _NUMERIC_KEYWORDS:
            if value and not 1e-18 < abs(value) < 1e18:
                per_value += _BIG_NUMBER_COST
            elif keyword == "multipleOf" and value % 1:
                per_value += _DECIMAL_DIVISION_COST
        elif keyword in ("enum", "const", "dependentRequired"):
            is_hashed = keyword == "enum" and all(isinstance(option, str) for option in value)
            per_value += len(value) / 64 if is_hashed else len(encode_json(value)) / 32
        elif keyword in ("required", "properties", "dependentSchemas"):
            per_value += len(value) / 16
        elif keyword in ("allOf", "anyOf", "oneOf"):
            per_value += sum(isinstance(child, bool) for child in value)
        elif keyword in ("minLength", "maxLength"):
            per_byte += 0.1
        elif keyword == "uniqueItems":
            per_byte += _HASH_COST_PER_BYTE + comparison_cost / 16
        elif keyword in ("pattern", "patternProperties"):
            sources = [value] if keyword == "pattern" else value
            per_byte += _PATTERN_STEP_COST * sum(pattern_steps[source] for source in sources)
        elif keyword == DEFERRED_PATTERN:
            per_value += _CALLBACK_COST
            per_byte += 1
        elif keyword == DEFERRED_PROPERTIES:
            per_byte += _CALLBACK_COST * len(value)
        elif isinstance(value, bool) and (keyword in ANY_MEMBER or keyword in OTHER_MEMBERS):
            per_byte += 0.25
    return per_value, per_byte
