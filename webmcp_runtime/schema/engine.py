"""Validation against a flat schema, and its error messages.

A *deferred* pattern is one that only a backtracking JavaScript engine can match. The engine lists the
strings that each must be matched against, and completes the validation once it has the matches.

A worker process loads this file alone, so it imports nothing from its package.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import jsonschema_rs

Schema = dict[str, Any]
MatchRequest = tuple[str, str]
"""A deferred pattern, and a string to match against it."""
Matches = Mapping[MatchRequest, bool]
ErrorDetail = Literal["all", "first", "none"]

DEFERRED_PATTERN = "deferredPattern"
DEFERRED_PROPERTIES = "deferredPatternProperties"
_GENERIC_ERROR = "it does not match the schema, and is too large or nested too deeply to locate the error"

_MAP_KEYWORDS = frozenset(
    {"properties", "patternProperties", DEFERRED_PROPERTIES, "dependentSchemas"}
    | {"dependencies", "$defs", "definitions"}
)
_BRANCH_KEYWORDS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas")
_SUBSCHEMA_KEYWORDS = frozenset(
    {*_MAP_KEYWORDS, *_BRANCH_KEYWORDS, "prefixItems", "items", "contains", "unevaluatedItems"}
    | {"additionalProperties", "propertyNames", "unevaluatedProperties"}
)
_PATTERN_OPTIONS = jsonschema_rs.RegexOptions(syntax="engine")
_MAX_ERRORS_SHOWN = 20
_MAX_MATCH_REQUESTS = 100_000
_MAX_MATCH_CHARACTERS = 48 * 2**20


class ValidationResult(NamedTuple):
    """The result of validating a value.

    Attributes:
        is_valid: None if it is undecided: ``match_requests`` need results, or it would cost too much.
        errors: Each invalid field, with the reason.
    """

    is_valid: bool | None
    errors: str = ""
    match_requests: Sequence[MatchRequest] = ()


class Program(NamedTuple):
    """The JSON-serializable input of an `Engine`.

    Attributes:
        pattern_sources: The original of each translated pattern, for messages.
        root_path: The prefix of each path in messages.
    """

    schema: Schema
    pattern_sources: Mapping[str, str]
    root_path: Sequence[str]
    has_deferred_patterns: bool
    has_deferred_properties: bool


class Engine:
    """A compiled program. Raises ``ValueError`` if jsonschema-rs cannot compile its schema.

    Attributes:
        is_valid: The fast path, for a program without deferred patterns.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._matches: Matches = {}
        self._requests: dict[MatchRequest, None] = {}
        self._validator = _compile_schema(program.schema, self._check_match)
        self.is_valid = self._validator.is_valid
        self._collector = None
        if program.has_deferred_patterns:
            self._collector = _compile_schema(_build_collector(program.schema), self._record_request)

    def _record_request(self, pattern: str, string: str) -> None:
        self._requests[pattern, string] = None

    def _check_match(self, pattern: str, string: str) -> None:
        if not self._matches[pattern, string]:
            raise ValueError(_describe_mismatch(pattern))

    def validate(self, value: Any, matches: Matches, detail: ErrorDetail) -> ValidationResult:
        """Validate ``value``, given the ``matches`` of deferred patterns that are known so far."""
        validator = self._validator
        try:
            if self._collector is not None:
                self._collector.is_valid(value)
                if missing := [request for request in self._requests if request not in matches]:
                    return ValidationResult(
                        None, match_requests=missing if _is_within_limits(missing) else ()
                    )
                self._matches = matches
                if self._program.has_deferred_properties:
                    names: dict[str, list[str]] = {}
                    for pattern, string in filter(matches.get, self._requests):
                        names.setdefault(pattern, []).append(string)
                    try:
                        validator = _compile_schema(
                            _bind_properties(self._program.schema, names), self._check_match
                        )
                    except ValueError:
                        return ValidationResult(
                            None
                        )  # The names exceed the size limit of a compiled pattern.
            if validator.is_valid(value):
                return ValidationResult(True)
            errors = _GENERIC_ERROR if detail == "none" else self._format_errors(validator, value, detail)
            return ValidationResult(False, errors)
        finally:
            # These contain input, which may be a secret.
            self._matches, self._requests = {}, {}

    def _format_errors(self, validator: jsonschema_rs.Validator, value: Any, detail: ErrorDetail) -> str:
        try:
            if detail == "first":
                validator.validate(value)
            errors = list(validator.iter_errors(value))
        except jsonschema_rs.ValidationError as first_error:
            errors = [first_error]
        # A form's <select> has both an enum and an anyOf, and the anyOf error is less specific.
        error_counts = Counter(str(error.instance_path) for error in errors)
        any_of = jsonschema_rs.ValidationErrorKind.AnyOf
        errors = [
            error
            for error in errors
            if not isinstance(error.kind, any_of) or error_counts[str(error.instance_path)] == 1
        ] or errors
        messages = [message for error in errors for message in self._describe_error(error)]
        return join_messages(messages, _MAX_ERRORS_SHOWN)

    def _describe_error(self, error: jsonschema_rs.ValidationError) -> Iterator[str]:
        def format_path(*steps: str) -> str:
            path = (*self._program.root_path, *error.instance_path, *steps)
            return ".".join(map(str, path))[:200] or "input"

        kinds = jsonschema_rs.ValidationErrorKind
        cause = error.kind.error if isinstance(error.kind, kinds.PropertyNames) else error
        if isinstance(error.kind, kinds.Required):
            yield f"{format_path(error.kind.property)}: is required"
        elif isinstance(error.kind, kinds.AdditionalProperties):
            yield from (f"{format_path(name)}: is not a known field" for name in error.kind.unexpected)
        elif isinstance(error.kind, kinds.Enum):
            options = json.dumps(error.kind.options, ensure_ascii=False, separators=(",", ":"), default=float)
            yield f"{format_path()}: must be one of {options[:300]}"
        elif isinstance(error.kind, kinds.Not):
            yield f"{format_path()}: the value matches a schema that is forbidden by 'not'"
        elif isinstance(cause.kind, kinds.Pattern):
            source = self._program.pattern_sources.get(cause.kind.pattern, cause.kind.pattern)
            yield f"{format_path()}: {_describe_mismatch(source, is_name=cause is not error)}"
        else:
            yield f"{format_path()}: {error.message[:300]}"


def join_messages(messages: list[str], max_count: int) -> str:
    remainder = [f"and {len(messages) - max_count} more"] if len(messages) > max_count else []
    return "; ".join(messages[:max_count] + remainder)


def list_subschemas(keyword: str, value: Any) -> list[Any]:
    """List the subschemas in the ``value`` of an applicator ``keyword``."""
    if keyword in _MAP_KEYWORDS:
        return list(value.values()) if isinstance(value, dict) else []
    return value if isinstance(value, list) else [value]


def add_conjunct(node: Schema, conjunct: Schema) -> Schema:
    """Add ``conjunct`` to the ``allOf`` of ``node``, and return it."""
    node.setdefault("allOf", []).append(conjunct)
    return conjunct


def add_pattern_property(subschemas: Schema, pattern: str, subschema: Schema | bool) -> None:
    """Add to a ``patternProperties`` map, in which two patterns can have the same translation."""
    subschemas[pattern] = {"allOf": [subschemas[pattern], subschema]} if pattern in subschemas else subschema


def _describe_mismatch(pattern: str, *, is_name: bool = False) -> str:
    return f'{"a property name" if is_name else "the value"} does not match "{pattern[:270]}"'


def _is_within_limits(requests: list[MatchRequest]) -> bool:
    character_count = sum(len(pattern) + len(string) for pattern, string in requests)
    return len(requests) <= _MAX_MATCH_REQUESTS and character_count <= _MAX_MATCH_CHARACTERS


def _compile_schema(
    schema: Schema, on_deferred_pattern: Callable[[str, str], None]
) -> jsonschema_rs.Validator:
    class DeferredPatternKeyword:
        def __init__(self, parent_schema: Schema, value: Any, schema_path: list[str | int]) -> None:
            self._pattern = value

        def validate(self, instance: Any) -> None:
            if isinstance(instance, str):
                on_deferred_pattern(self._pattern, instance)

    # The mask keeps input, which may be a password, out of error messages.
    return jsonschema_rs.Draft202012Validator(
        schema,
        offline=True,
        pattern_options=_PATTERN_OPTIONS,
        mask="the value",
        keywords={DEFERRED_PATTERN: DeferredPatternKeyword},
    )


def _map_subschemas(node: Schema, transform: Callable[[Any], Any]) -> Schema:
    """Copy ``node``, with ``transform`` applied to each direct subschema."""
    copy = dict(node)
    for keyword in _SUBSCHEMA_KEYWORDS.intersection(node):
        value = node[keyword]
        if keyword in _MAP_KEYWORDS:
            copy[keyword] = {name: transform(child) for name, child in value.items()}
        else:
            copy[keyword] = list(map(transform, value)) if isinstance(value, list) else transform(value)
    return copy


def _build_collector(node: Schema | bool) -> Schema:
    """Build a schema that accepts any value, and applies each deferred pattern wherever ``node`` might.

    It has no branches, so one pass finds every string, whatever the patterns' results turn out to be.
    """
    if isinstance(node, bool):
        return {}
    node = _map_subschemas(node, _build_collector)
    retained = ("$ref", "$defs", DEFERRED_PATTERN, "properties", "patternProperties", "additionalProperties")
    collector = {
        key: node[key] for key in (*retained, "propertyNames", "prefixItems", "items") if key in node
    }
    conjuncts = [
        child for key in _BRANCH_KEYWORDS if key in node for child in list_subschemas(key, node[key])
    ]
    conjuncts += ({"items": node[key]} for key in ("contains", "unevaluatedItems") if key in node)
    if "unevaluatedProperties" in node:
        conjuncts.append({"additionalProperties": node["unevaluatedProperties"]})
    for pattern, child in node.get(DEFERRED_PROPERTIES, {}).items():
        conjuncts.append({"propertyNames": {DEFERRED_PATTERN: pattern}, "additionalProperties": child})
    return collector | {"allOf": conjuncts} if conjuncts else collector


def _bind_properties(node: Any, names: Mapping[str, list[str]]) -> Any:
    """Replace each deferred ``patternProperties`` pattern with one that lists the ``names`` it matches."""
    if isinstance(node, bool):
        return node
    node = _map_subschemas(node, lambda child: _bind_properties(child, names))
    for pattern, child in node.pop(DEFERRED_PROPERTIES, {}).items():
        if pattern in names:
            literals = (
                "".join(rf"\x{{{ord(character):X}}}" for character in name) for name in names[pattern]
            )
            add_pattern_property(
                node.setdefault("patternProperties", {}), rf"\A(?:{'|'.join(literals)})\z", child
            )
    return node


def run_job(job: dict[str, Any], text: bytes) -> Iterator[ValidationResult]:
    """Validate the JSON ``text``. Yield the result, and then the result with errors, which is slower."""
    engine = Engine(Program(*job["program"]))
    matches = {(pattern, string): is_match for (pattern, string), is_match in job["matches"]}
    value = json.loads(text)
    result = engine.validate(value, matches, "none")
    yield result
    if result.is_valid is False and job["detail"] != "none":
        yield engine.validate(value, matches, job["detail"])
