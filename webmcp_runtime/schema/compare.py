"""Comparison of two JSON Schemas, with whether each difference accepts fewer or more values.

A difference that cannot be classified has both effects, so that it fails a compatibility check.
"""

import math
from collections import Counter
from collections.abc import Iterator
from enum import Flag
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import msgspec

from webmcp_runtime.schema.references import SchemaTooComplexError, get_reference_target
from webmcp_runtime.schema.traversal import (
    Schema,
    get_list,
    get_number,
    get_properties,
    get_required_names,
    get_types,
    merge_schemas,
    resolve_schema,
)


class Effect(Flag):
    NONE = 0
    NARROWER = 1
    WIDER = 2
    BOTH = 3


class Difference(NamedTuple):
    path: str
    effect: Effect
    message: str


_ALL_TYPES = ("array", "boolean", "null", "number", "object", "string")
# Each bound's keyword, its exclusive form, the sign under which larger is stricter, and its default.
_BOUNDS = [
    ("minimum", "exclusiveMinimum", 1, -math.inf),
    ("maximum", "exclusiveMaximum", -1, -math.inf),
    *((f"min{unit}", "", 1, 0) for unit in ("Length", "Items", "Properties")),
    *((f"max{unit}", "", -1, -math.inf) for unit in ("Length", "Items", "Properties")),
]
# Adding one of these keywords narrows a schema, and removing it widens the schema.
_INDEPENDENT_KEYWORDS = (
    *("pattern", "format", "uniqueItems", "multipleOf", "allOf", "anyOf", "oneOf", "not", "$ref"),
    *("propertyNames", "dependentRequired", "dependentSchemas", "dependencies", "contains"),
)
# The effect of these keywords depends on their siblings.
_DEPENDENT_KEYWORDS = (
    *("if", "then", "else", "prefixItems", "additionalItems", "patternProperties", "$dynamicRef"),
    *("minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"),
)
_ANNOTATION_KEYWORDS = ("title", "description", "default", "examples", "deprecated")
_MAX_DIFFERENCES_PER_EFFECT = 200
_MAX_COMPARED_PAIRS = 20_000
_MAX_VALUE_LENGTH = 120

_encode_sorted = partial(msgspec.json.encode, order="sorted")


def compare_schemas(old: object, new: object) -> list[Difference]:
    """List the differences from the schema ``old`` to the schema ``new``."""
    if _encode_sorted(old) == _encode_sorted(new):
        return []
    try:
        return _Comparison(old, new).compare(old, new)
    except RecursionError, SchemaTooComplexError:
        return [Difference("", Effect.BOTH, "changed, and is too complex to compare")]


def format_value(value: object) -> str:
    """Format ``value`` for a message, as truncated JSON or "none"."""
    return _truncate_text("none" if value is None else _encode_sorted(value).decode())


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[: _MAX_VALUE_LENGTH - 1]}…"


def _describe_change(keyword: str, before: object, after: object, effect: Effect) -> Difference:
    return Difference("", effect, f"{keyword} was {format_value(before)}, now {format_value(after)}")


class _Comparison:
    """Compares the subschemas of two root schemas, and memoizes the result for each pair."""

    def __init__(self, old_root: object, new_root: object) -> None:
        self._old_root = old_root
        self._new_root = new_root
        self._cache: dict[bytes, list[Difference]] = {}

    def compare(self, old: object, new: object) -> list[Difference]:
        if (key := _encode_sorted([old, new])) not in self._cache:
            if len(self._cache) > _MAX_COMPARED_PAIRS:
                raise SchemaTooComplexError
            self._cache[key] = []  # A recursive schema reports each difference only at its first level.
            differences, counts = [], Counter[Effect]()
            for difference in dict.fromkeys(self._iter_differences(old, new)):
                counts[difference.effect] += 1
                if counts[difference.effect] <= _MAX_DIFFERENCES_PER_EFFECT:
                    differences.append(difference)
            self._cache[key] = differences
        return self._cache[key]

    def _compare_child(self, prefix: str, old: object, new: object) -> Iterator[Difference]:
        return (difference._replace(path=prefix + difference.path) for difference in self.compare(old, new))

    def _iter_differences(self, before: object, after: object) -> Iterator[Difference]:
        if before is False or after is False:
            if before is not False:
                yield Difference("", Effect.NARROWER, "no longer allowed")
            elif after is not False:
                yield Difference("", Effect.WIDER, "now allowed")
            return
        old, new = resolve_schema(before, self._old_root), resolve_schema(after, self._new_root)
        old_base, old_branches = _split_branches(old)
        new_base, new_branches = _split_branches(new)
        if old_branches and new_branches:
            yield from self._compare_branches(old_branches, new_branches)
            old, new = old_base, new_base
        elif old_branches or new_branches:
            old_branches = [merge_schemas(branch, old_base) for branch in old_branches] or [old]
            new_branches = [merge_schemas(branch, new_base) for branch in new_branches] or [new]
            if None not in old_branches + new_branches:
                yield from self._compare_branches(old_branches, new_branches)
                return
        yield from _compare_types(old, new)
        yield from _compare_enums(old, new)
        yield from _compare_bounds(old, new)
        yield from self._compare_members(old, new)
        for keyword in (*_INDEPENDENT_KEYWORDS, *_DEPENDENT_KEYWORDS):
            if keyword in old or keyword in new:
                yield from self._compare_keyword(keyword, old, new)
        for keyword in _ANNOTATION_KEYWORDS:
            if _encode_sorted(old.get(keyword)) != _encode_sorted(new.get(keyword)):
                yield _describe_change(keyword, old.get(keyword), new.get(keyword), Effect.NONE)

    def _compare_branches(self, old_branches: list[Any], new_branches: list[Any]) -> Iterator[Difference]:
        """Report old branches that every new branch narrows, and new branches that widen every old one."""
        table = [[self.compare(old, new) for new in new_branches] for old in old_branches]
        for effect, rows in ((Effect.NARROWER, table), (Effect.WIDER, zip(*table, strict=True))):
            for row in rows:
                closest = min(row, key=partial(_measure_distance, effect))
                for difference in closest:
                    if effect in difference.effect:
                        yield difference._replace(effect=effect)
                    elif not any(other.effect for other in closest):
                        yield difference

    def _compare_members(self, old: Schema, new: Schema) -> Iterator[Difference]:
        before, after = get_properties(old), get_properties(new)
        old_required, new_required = get_required_names(old), get_required_names(new)
        for name in sorted({*before, *after, *old_required, *new_required}):
            path = f".{name}"
            if name in before and name not in after:
                yield Difference(path, Effect.BOTH, "removed")
                continue
            if name in new_required - old_required:
                message = "now required" if name in before else "added, required"
                yield Difference(path, Effect.NARROWER, message)
            elif name in old_required - new_required:
                yield Difference(path, Effect.WIDER, "no longer required")
            elif name in after and name not in before and name not in new_required:
                yield Difference(path, Effect.NONE, "added, optional")
            if name in before or (name in after and name in old_required):
                yield from self._compare_child(path, before.get(name), after[name])
        for keyword, path in (("additionalProperties", ".*"), ("items", "[]")):
            if isinstance(old.get(keyword), list) or isinstance(new.get(keyword), list):
                yield from self._compare_keyword(keyword, old, new)
            elif keyword in old or keyword in new:
                yield from self._compare_child(path, old.get(keyword), new.get(keyword))

    def _compare_keyword(self, keyword: str, old: Schema, new: Schema) -> Iterator[Difference]:
        before, after = old.get(keyword), new.get(keyword)
        if keyword == "uniqueItems":
            before, after = before or None, after or None
        if _encode_sorted(before) == _encode_sorted(after):
            old_targets = _collect_reference_targets({keyword: before}, self._old_root)
            if old_targets != _collect_reference_targets({keyword: after}, self._new_root):
                yield Difference("", Effect.BOTH, f"a schema that {keyword} refers to changed")
            return
        effect = Effect.BOTH
        if keyword in _INDEPENDENT_KEYWORDS and (before is None or after is None):
            effect = Effect.NARROWER if before is None else Effect.WIDER
        elif keyword == "multipleOf" and get_number(old, keyword) and get_number(new, keyword):
            ratio = Fraction(str(before)) / Fraction(str(after))
            if 1 in (ratio.numerator, ratio.denominator):
                effect = Effect.WIDER if ratio.is_integer() else Effect.NARROWER
        yield _describe_change(keyword, before, after, effect)


def _measure_distance(effect: Effect, differences: list[Difference]) -> tuple[int, int]:
    return sum(effect in difference.effect for difference in differences), len(differences)


def _split_branches(schema: Schema) -> tuple[Schema, list[Any]]:
    """Return ``schema`` without its ``anyOf`` or ``oneOf``, and the branches of that keyword."""
    keyword = "anyOf" if "anyOf" in schema else "oneOf"
    if not (branches := get_list(schema, keyword)):
        return schema, []
    base = {key: value for key, value in schema.items() if key != keyword}
    # The schema of a form's <select> lists its options twice: as branches and as an enum.
    constants = [branch.get("const") for branch in branches if isinstance(branch, dict)]
    return base, [{}] if constants == schema.get("enum") else branches


def _collect_reference_targets(value: object, root: object) -> dict[str, bytes]:
    """Return the JSON of each schema that ``value`` refers to, directly or indirectly, by reference."""
    targets: dict[str, bytes] = {}
    pending = [value]
    while pending:
        if isinstance(node := pending.pop(), dict):
            if isinstance(reference := node.get("$ref"), str) and reference not in targets:
                pending.append(get_reference_target(reference, root))
                targets[reference] = _encode_sorted(pending[-1])
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return targets


def _compare_types(old: Schema, new: Schema) -> Iterator[Difference]:
    def get_accepted_types(schema: Schema) -> set[str]:
        types = set(get_types(schema) or _ALL_TYPES)
        return types | {"integer"} if "number" in types else types

    before, after = get_accepted_types(old), get_accepted_types(new)
    if before != after:
        effect = Effect.NARROWER if before - after else Effect.NONE
        effect |= Effect.WIDER if after - before else Effect.NONE
        old_text, new_text = (" or ".join(get_types(schema)) or "any" for schema in (old, new))
        yield Difference("", effect, f"type was {old_text}, now {new_text}")


def _compare_enums(old: Schema, new: Schema) -> Iterator[Difference]:
    def get_allowed_values(schema: Schema) -> set[str] | None:
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        return {_encode_sorted(value).decode() for value in values} if isinstance(values, list) else None

    def format_values(values: set[str]) -> str:
        return _truncate_text(", ".join(sorted(values)))

    before, after = get_allowed_values(old), get_allowed_values(new)
    if before is not None and after is not None:
        if before - after:
            yield Difference("", Effect.NARROWER, f"no longer allows {format_values(before - after)}")
        if after - before:
            yield Difference("", Effect.WIDER, f"now allows {format_values(after - before)}")
    elif after is not None:
        yield Difference("", Effect.NARROWER, f"now limited to {format_values(after)}")
    elif before is not None:
        yield Difference("", Effect.WIDER, f"no longer limited to {format_values(before)}")


def _compare_bounds(old: Schema, new: Schema) -> Iterator[Difference]:
    for keyword, exclusive_keyword, sign, default in _BOUNDS:
        bounds, texts = [], []
        for schema in (old, new):
            # Draft 4 makes a bound exclusive with a flag next to the inclusive keyword.
            limits = [(get_number(schema, keyword), schema.get(exclusive_keyword) is True)]
            limits.append((get_number(schema, exclusive_keyword), True))
            signed = [(sign * limit, is_exclusive) for limit, is_exclusive in limits if limit is not None]
            bound, is_exclusive = max(signed, default=(default, False))
            bounds.append((bound, is_exclusive))
            suffix = " (exclusive)" if is_exclusive else ""
            texts.append("none" if bound in (-math.inf, math.inf) else f"{sign * bound}{suffix}")
        if bounds[0] != bounds[1]:
            effect = Effect.NARROWER if bounds[1] > bounds[0] else Effect.WIDER
            yield Difference("", effect, f"{keyword} was {texts[0]}, now {texts[1]}")
