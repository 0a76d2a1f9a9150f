"""Generation of tool inputs from a JSON Schema. The page supplies the schema, so it may be malformed."""

import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any

from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.references import inline_reference
from webmcp_runtime.schema.traversal import Schema, get_list, get_number
from webmcp_runtime.schema.validator import Validator, normalize_schema
from webmcp_runtime.util.json import encode_json

_ATTEMPT_COUNT = 64
_MAX_VALUE_COUNT = 1_000
_MAX_OPTIONAL_PROPERTIES = 20
_MAX_STRING_LENGTH = 10_000
_WORDS = ("apple", "blue", "coffee", "garden", "lamp", "music", "paper", "river", "shoes", "table", "winter")
_FORMATS: dict[str, Callable[[Random], str]] = {
    "date": lambda random: f"2030-{random.randint(1, 12):02}-{random.randint(1, 28):02}",
    "time": lambda random: f"{random.randrange(24):02}:{random.randrange(60):02}:00Z",
    "date-time": lambda random: f"{_FORMATS['date'](random)}T{_FORMATS['time'](random)}",
    "email": lambda random: f"{random.choice(_WORDS)}@example.com",
    "uri": lambda random: f"https://example.com/{random.choice(_WORDS)}",
    "uuid": lambda random: str(uuid.UUID(int=random.getrandbits(128), version=4)),
}


def generate_minimal_input(schema: Any) -> Schema | None:
    """Return the simplest input that is likely to be valid under ``schema``, or None. It is not validated."""
    return _InputGenerator(schema, None).generate_input()


def generate_random_inputs(
    schema: Any, seed: str, node_limit: int, dialect: Dialect = Dialect.UNDECLARED
) -> list[Schema]:
    """Return valid inputs that depend only on ``schema`` and ``seed``. The list may be empty.

    Args:
        node_limit: The maximum number of subschemas, as for `Validator`.
    """
    schema = normalize_schema(schema)
    validator = Validator(schema, node_limit, dialect)
    if validator.problem or not isinstance(schema, dict) or schema["type"] != "object":
        return []
    schema_text = encode_json(schema)

    def is_acceptable(value: object) -> bool:
        result = validator.classify_value(value)
        # Only a page can match a deferred pattern, so its string must be an example from the schema.
        if result.match_requests:
            return all(encode_json(string) in schema_text for _, string in result.match_requests)
        return result.is_valid is True

    random = Random(seed)
    inputs = (_InputGenerator(schema, random).generate_input() for _ in range(_ATTEMPT_COUNT))
    return [input for input in inputs if input is not None and is_acceptable(input)]


class _InputGenerator:
    """Generates one input. If ``random`` is None, each choice is the first or smallest option."""

    def __init__(self, root: Any, random: Random | None) -> None:
        self._root = root
        self._random = random
        self._value_count = 0

    def generate_input(self) -> Schema | None:
        """Return None if a keyword has the wrong type, or the input would be unbounded."""
        with suppress(TypeError, ValueError, LookupError, ArithmeticError, AttributeError, RecursionError):
            if isinstance(input := self._generate_value(self._root), dict):
                return input
        return None

    def _choose_option(self, options: Sequence[Any]) -> Any:
        return self._random.choice(options) if self._random else options[0]

    def _choose_boolean(self) -> bool:
        return self._random is not None and self._random.random() < 0.5

    def _generate_value(self, subschema: Any) -> Any:
        self._value_count += 1
        if self._value_count > _MAX_VALUE_COUNT:
            raise ValueError(f"the input would have more than {_MAX_VALUE_COUNT} values")
        schema = self._merge_applicators(subschema)
        if "const" in schema:
            return schema["const"]
        if self._random is None and ("default" in schema or get_list(schema, "examples")):
            return [*get_list(schema, "examples"), schema.get("default")][0]
        if options := schema.get("enum") or schema.get("examples"):
            return self._choose_option(options)
        if "default" in schema and ("pattern" in schema or self._choose_boolean()):
            return schema["default"]
        type_name = schema.get("type", "object" if "properties" in schema else "string")
        match self._choose_option(type_name) if isinstance(type_name, list) else type_name:
            case "object":
                properties, required = schema.get("properties", {}), schema.get("required", [])
                optional = [name for name in properties if name not in required and self._choose_boolean()]
                names = [*required, *optional[:_MAX_OPTIONAL_PROPERTIES]]
                return {name: self._generate_value(properties.get(name)) for name in names}
            case "array":
                return self._generate_array(schema)
            case "integer":
                return int(self._generate_number(schema, schema.get("multipleOf", 1)))
            case "number":
                return self._generate_number(schema, schema.get("multipleOf"))
            case "boolean":
                return self._choose_boolean()
            case "null":
                return None
        return self._generate_string(schema)

    def _merge_applicators(self, schema: Any) -> Schema:
        """Merge ``$ref``, ``allOf`` and one branch of ``anyOf`` or ``oneOf`` into a copy of ``schema``."""
        merged = dict(inline_reference(schema, self._root))
        branches = merged.pop("anyOf", None) or merged.pop("oneOf", None)
        for part in [*merged.pop("allOf", []), *([self._choose_option(branches)] if branches else [])]:
            for key, value in inline_reference(part, self._root).items():
                if key in merged and key in ("properties", "required"):
                    value = merged[key] | value if key == "properties" else merged[key] + value
                merged[key] = value
        return merged

    def _generate_array(self, schema: Schema) -> list[Any]:
        length = int(schema.get("minItems", 0))
        if self._random:
            length = min(self._random.randint(max(length, 1), length + 3), schema.get("maxItems", math.inf))
        prefix = [self._generate_value(item) for item in schema.get("prefixItems", [])]
        return prefix + [self._generate_value(schema.get("items")) for _ in range(length - len(prefix))]

    def _generate_number(self, schema: Schema, step: float | None) -> float:
        above, below = get_number(schema, "exclusiveMinimum"), get_number(schema, "exclusiveMaximum")
        if self._random is None:
            smallest: float = schema.get("minimum", 1 if above is None else above + 1)
            largest: float = schema.get("maximum", smallest if below is None else below - 1)
            return min(smallest, largest)
        low, high = schema.get("minimum", above), schema.get("maximum", below)
        if low is None:
            low = 1 if high is None or high > 1 else high - 10
        span = 10 * max(step or 1, 1)
        # Real callers rarely send values from the upper end of a wide range.
        high = low + span if high is None else min(high, low + 100 * span)
        if step is None:
            return round(self._random.uniform(low, high), 4)
        return self._random.randint(math.ceil(low / step), math.floor(high / step)) * step

    def _generate_string(self, schema: Schema) -> str:
        if self._random and (generate := _FORMATS.get(schema.get("format", ""))):
            return generate(self._random)
        word, padding = (self._random.choice(_WORDS), "x") if self._random else ("a", "a")
        min_length = int(min(schema.get("minLength", 0), _MAX_STRING_LENGTH))
        return word.ljust(min_length, padding)[: schema.get("maxLength")]
