"""`Tool`, which callers list, and `Definition`, which equal tools share and which validates their input."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec

from webmcp_runtime.errors import WebToolError, WebToolInputError
from webmcp_runtime.model.options import Limits
from webmcp_runtime.model.result import to_json_value
from webmcp_runtime.model.signature import parse_signature
from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.engine import Matches, MatchRequest
from webmcp_runtime.schema.validator import NO_FAST_PATH, PatternMatcher, Validator
from webmcp_runtime.schema.worker import ValidationCostError, match_in_worker
from webmcp_runtime.util.json import decode_json, encode_json_losslessly
from webmcp_runtime.util.origins import parse_secure_origins


class Tool(msgspec.Struct, frozen=True, kw_only=True):
    """A tool that is registered in a frame. Its dictionaries are copies, which the caller may modify.

    Attributes:
        frame: The frame's id, for ``call(frame=)``.
        kind: ``imperative``, ``form`` or ``defined``.
        lane: ``direct`` or ``native``, or ``runtime`` for a defined tool.
        problem: The parts of ``input_schema`` that input is not checked against, and why, if there are any.
        schema_draft: The JSON Schema draft that the input schema declared, such as ``7`` or ``2020-12``.
    """

    name: str
    title: str | None
    description: str
    input_schema: Any
    annotations: dict[str, Any]
    origin: str
    frame: str
    signature: str
    digest: str
    kind: str
    lane: str
    output_schema: Any = None
    exposed_to: tuple[str, ...] = ()
    problem: str | None = None
    schema_draft: str | None = None


def get_input_dialect(tool: Tool) -> Dialect:
    """Return the dialect under which calls to ``tool`` are validated."""
    if tool.kind == "form":
        return Dialect.FORM
    matching_dialects = (dialect for dialect in Dialect if dialect.draft_name == tool.schema_draft)
    return next(matching_dialects, Dialect.UNDECLARED)


def filter_visible_tools(origin: str | None, tools: list[Tool], from_origins: Iterable[str]) -> list[Tool]:
    """Return the ``tools`` that a document of ``origin`` gets from ``getTools({fromOrigins})``."""
    requested_origins = parse_secure_origins("from_origins", from_origins)
    return [
        tool
        for tool in tools
        if tool.origin == origin or (tool.origin in requested_origins and origin in tool.exposed_to)
    ]


class DeferredInput(bytes):
    """The JSON of an input that must pass `Definition.resolve_input` before it is sent to a tool."""

    match_requests: Sequence[MatchRequest] = ()


class Definition:
    """The state derived from one signature and schema dialect, shared by every tab that has the tool.

    Attributes:
        has_deferred_input: `validate_and_encode` has returned a `DeferredInput` at least once.
    """

    def __init__(
        self, signature: bytes, digest: str, limits: Limits, dialect: Dialect = Dialect.UNDECLARED
    ) -> None:
        self.dialect = dialect
        self._variants: dict[Dialect, Definition] = {}
        self.has_deferred_input = False
        self._max_fast_bytes, self._is_valid = NO_FAST_PATH
        self.signature = signature.decode()
        self.digest = digest
        self._limits = limits
        fields = parse_signature(self.signature)
        hints = fields.annotations or {}
        self.name = fields.name
        self.is_read_only = hints.get("readOnlyHint") is True
        self.is_idempotent = self.is_read_only or hints.get("idempotentHint") is True
        self.is_consequential = hints.get("consequentialHint") is True
        self.is_untrusted = hints.get("untrustedContentHint") is True

    def with_dialect(self, dialect: Dialect) -> Definition:
        """Return the definition of the same signature under ``dialect``, which the signature omits."""
        if dialect is self.dialect:
            return self
        if dialect not in self._variants:
            self._variants[dialect] = Definition(self.signature.encode(), self.digest, self._limits, dialect)
        return self._variants[dialect]

    @cached_property
    def _has_object_schema(self) -> bool:
        schema = parse_signature(self.signature).input_schema
        return isinstance(schema, dict) and schema.get("type") == "object"

    @cached_property
    def validator(self) -> Validator:
        schema = parse_signature(self.signature).input_schema if self._has_object_schema else True
        return Validator(schema, self._limits.schema_nodes, self.dialect)

    @property
    def problem(self) -> str | None:
        """The reason that the schema, or a part of it, cannot be used."""
        return self.validator.problem if self._has_object_schema else "it does not describe an object"

    def _describe_problem(self) -> str | None:
        if self.problem is None:
            return None
        if not self._has_object_schema:
            return f"Input is not checked, because the schema cannot be used: {self.problem}."
        if self.validator.is_too_complex:
            return f"Input is not checked and calls fail, because the schema is too complex: {self.problem}."
        return f"Input is not checked against these keywords, which cannot be used: {self.problem}."

    def to_tool(self, **registration: Any) -> Tool:
        """Return the public `Tool`, given the fields that are specific to one ``registration``."""
        fields = parse_signature(self.signature)
        return Tool(
            name=fields.name,
            title=fields.title,
            description=fields.description,
            input_schema=fields.input_schema,
            annotations=fields.annotations or {},
            signature=self.signature,
            digest=self.digest,
            problem=self._describe_problem(),
            schema_draft=self.dialect.draft_name,
            **registration,
        )

    def validate_and_encode(self, input: object) -> bytes:
        """Validate ``input`` and return its JSON, which is a `DeferredInput` if validation is incomplete.

        Raises:
            WebToolError: With the code ``invalid_input`` or ``too_large``.
        """
        text = encode_input(self.name, input, self._limits)
        # Validate the decoded JSON, which is what the page receives, instead of the Python objects.
        value = decode_json(text)
        if len(text) <= self._max_fast_bytes and self._is_valid(value):
            return text
        validator = self.validator
        self._max_fast_bytes, self._is_valid = validator.fast_path
        if validator.is_too_complex:
            raise self._create_cost_error(f"its schema is too complex: {validator.problem}")
        result = validator.validate_inline(value, text)
        if result.is_valid:
            return text
        if result.is_valid is False:
            raise WebToolInputError.for_tool(self.name, result.errors)
        self.has_deferred_input = True
        deferred = DeferredInput(text)
        deferred.match_requests = result.match_requests
        return deferred

    async def resolve_input(
        self, text: bytes, match_patterns: PatternMatcher = match_in_worker, matches: Matches | None = None
    ) -> bytes:
        """Complete the validation of a result of `validate_and_encode`, and return it as plain bytes.

        Raises:
            WebToolError: With the code ``invalid_input`` or ``too_large``.
        """
        if not isinstance(text, DeferredInput):
            return text
        try:
            result = await self.validator.validate_fully(bytes(text), match_patterns, matches)
        except ValidationCostError as error:
            raise self._create_cost_error(str(error)) from None
        if not result.is_valid:
            raise WebToolInputError.for_tool(self.name, result.errors)
        return bytes(text)

    def _create_cost_error(self, reason: str) -> WebToolError:
        message = f"{self.name} was not called: its input is too costly to validate, because {reason}."
        return WebToolError("too_large", f"{message} Send a smaller input, or simplify the schema.")


def encode_input(name: str, input: object, limits: Limits) -> bytes:
    """Encode ``input`` for the tool ``name``, and check its type, size and depth but not its schema."""
    try:
        value = {} if input is None else input
        text = encode_json_losslessly(value if type(value) is dict else to_json_value(value))
    except Exception as error:  # A caller's own types can raise anything as they are encoded.
        raise WebToolInputError.for_tool(name, str(error)) from None
    limits.check_input(name, text)
    if text[0] != ord("{"):
        raise WebToolInputError.for_tool(name, f"it must be a JSON object, got {type(input).__name__}")
    return text
