"""`WebTool` and `define_web_tool`: tools that the user defines, for a catalog to register in pages."""

import re
import sys
import warnings
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, TypedDict, Unpack, cast, final, overload

import msgspec

from webmcp_runtime.api.base_tab import BaseTab
from webmcp_runtime.api.context import WebToolContext
from webmcp_runtime.api.matching import PathMatch, match_path
from webmcp_runtime.errors import WebToolError, WebToolInputError
from webmcp_runtime.model.definition import Definition
from webmcp_runtime.model.locator import FieldTarget, Locator, Script
from webmcp_runtime.model.options import DEFAULT_TIMEOUT, Limits
from webmcp_runtime.model.result import encode_result
from webmcp_runtime.model.signature import compute_signature, parse_signature
from webmcp_runtime.schema.dialect import Dialect, get_dialect
from webmcp_runtime.schema.from_types import build_type_schema, decode_as_type
from webmcp_runtime.schema.validator import Validator, normalize_schema
from webmcp_runtime.schema.worker import ValidationCostError
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.origins import parse_secure_origins

type JsonSchema = Mapping[str, Any]

_TOOL_ID = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_HINTS_BY_FLAG = {
    "read_only": "readOnlyHint",
    "destructive": "destructiveHint",
    "repeatable": "idempotentHint",
    "external": "openWorldHint",
    "safe_response": "untrustedContentHint",
    "consequential": "consequentialHint",
}
_DEFAULT_LIMITS = Limits()


class ToolOptions[In](TypedDict, total=False):
    """The options of `define_web_tool` that have defaults."""

    title: str | None
    output_schema: Any
    target: Locator | str | Script | Callable[[In], Any] | None
    fields: Mapping[str, FieldTarget] | None
    fill: Script | Callable[[In], object] | None
    require_confirmation: bool
    match: PathMatch | None
    read_only: bool | None
    destructive: bool | None
    repeatable: bool | None
    external: bool | None
    safe_response: bool | None
    consequential: bool | None
    annotations: Mapping[str, Any] | None
    exposed_to: Sequence[str] | None


class _RegistrationKeySlot:
    """Keeps the key in a slot, so that `Catalog.update` reads little more than a pointer for each tool."""

    __slots__ = ("registration_key",)
    registration_key: str


@final
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WebTool[In, Out](_RegistrationKeySlot):
    """An immutable defined tool. Create one with `define_web_tool` or `web_tool`.

    Each option of `define_web_tool` is an attribute.

    Attributes:
        handler: The ``execute`` option.
        annotations: The ``annotations`` option, merged with the hints that the flags set.
        signature: The JSON text that `web_tool_signature` returns.
        digest: The SHA-256 of ``signature``, in hexadecimal.
        dialect: The draft that the input schema declares in ``$schema``.
        registration_key: Equal for two tools if replacing one with the other changes nothing in a page.
    """

    kind: ClassVar[Literal["web-tool"]] = "web-tool"
    id: str
    description: str
    handler: Script | Callable[[In, WebToolContext], Any]
    title: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    target: Locator | str | Script | Callable[[In], Any] | None = None
    fields: Mapping[str, FieldTarget] = frozendict()
    fill: Script | Callable[[In], object] | None = None
    require_confirmation: bool = False
    match: PathMatch | None = None
    read_only: bool | None = None
    destructive: bool | None = None
    repeatable: bool | None = None
    external: bool | None = None
    safe_response: bool | None = None
    consequential: bool | None = None
    annotations: Mapping[str, Any] = frozendict()
    exposed_to: tuple[str, ...] = ()
    signature: str = field(init=False)
    digest: str = field(init=False)
    dialect: Dialect = field(init=False)
    _definition: Definition = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or not _TOOL_ID.fullmatch(self.id):
            raise TypeError(f"id must be 1 to 128 of a-z, A-Z, 0-9, '_', '.' and '-', got {self.id!r}.")
        try:
            _validate_options(self)
            self._set_derived_fields()
        except (TypeError, ValueError) as error:
            raise TypeError(f"Cannot define the tool {self.id}: {str(error).rstrip('.')}.") from None

    def _set_derived_fields(self) -> None:
        hints = msgspec.to_builtins(dict(self.annotations or {}), str_keys=True)
        for flag, hint in _HINTS_BY_FLAG.items():
            if (value := getattr(self, flag)) is not None:
                hints[hint] = not value if flag == "safe_response" else value
        declared_schema = _to_json_schema(self.input_schema)
        schema, dialect = normalize_schema(declared_schema), get_dialect(declared_schema)
        if not isinstance(schema, dict) or schema["type"] != "object":
            raise TypeError('input_schema must describe an object, with "type": "object"')
        target = self.target.to_json() if isinstance(self.target, Locator) else self.target
        target = target if isinstance(target, dict | str) else None
        signature, digest = compute_signature(
            self.id, self.title, self.description, schema, hints or None, self.require_confirmation, target
        )
        if len(signature) > _DEFAULT_LIMITS.definition_bytes:
            raise ValueError(f"the signature exceeds the limit of {_DEFAULT_LIMITS.definition_bytes:,} bytes")
        definition = Definition(signature, digest, _DEFAULT_LIMITS, dialect)
        if definition.problem is not None:
            raise ValueError(f"input_schema cannot be used: {definition.problem}")
        exposed_to = parse_secure_origins("exposed_to", self.exposed_to or ())
        match = self.match if isinstance(self.match, str | re.Pattern | None) else tuple(self.match)
        vars(self).update(
            annotations=frozendict(hints),
            fields=frozendict(self.fields or {}),
            exposed_to=exposed_to,
            match=match,
            signature=definition.signature,
            digest=digest,
            dialect=dialect,
            _definition=definition,
        )
        # The repr of a compiled pattern truncates its source.
        sources = [getattr(pattern, "pattern", "") for pattern in _list_patterns(match)]
        key = repr((digest, dialect.value, exposed_to, match, sources, self.output_json_schema))
        object.__setattr__(self, "registration_key", sys.intern(key))  # Equal keys compare by identity.

    def __repr__(self) -> str:
        return f"<WebTool {self.id}>"

    @property
    def json_schema(self) -> dict[str, Any]:
        """A copy of the input schema that agents receive."""
        return cast(dict[str, Any], parse_signature(self.signature).input_schema)

    @property
    def declared_json_schema(self) -> dict[str, Any]:
        """`json_schema`, including ``$schema`` if that names a known draft."""
        if self.dialect is Dialect.UNDECLARED:
            return self.json_schema
        return {"$schema": _to_json_schema(self.input_schema)["$schema"]} | self.json_schema

    @property
    def output_json_schema(self) -> Any:
        """A copy of ``output_schema`` as JSON Schema, or None."""
        return _to_json_schema(self.output_schema)

    def matches_path(self, path: str) -> bool:
        """Return whether the tool's ``match`` option includes the URL path ``path``."""
        return self.match is None or match_path(self.match, path)

    def decode_input(self, text: bytes) -> In:
        """Convert JSON ``text`` that is valid under `json_schema` to the input of ``execute``.

        Raises:
            WebToolInputError: The ``input_schema`` type's own validation failed.
        """
        is_typed = self.input_schema is not None and not isinstance(self.input_schema, Mapping)
        try:
            value: In = decode_as_type(text, self.input_schema) if is_typed else decode_json(text)
        except ValueError as error:
            raise WebToolInputError.for_tool(self.id, str(error)) from None
        return value

    async def parse(self, input: object = None) -> In:
        """Validate an input.

        Args:
            input: A mapping or an instance of the ``input_schema`` type. None means ``{}``.

        Returns:
            The input in the form that ``execute`` receives.

        Raises:
            WebToolInputError: ``input`` is invalid. The message names each invalid field.
        """
        text = self._definition.validate_and_encode(input)
        return self.decode_input(await self._definition.resolve_input(text))

    async def execute(self, input: In, ctx: WebToolContext | None = None) -> Out:
        """Call the tool's Python function without validating the input.

        Args:
            input: The function's first argument.
            ctx: Its second argument. The default has the source ``test`` and no tab.

        Returns:
            The function's return value.

        Raises:
            WebToolError: With the code ``unavailable``, if the handler is a `Script`.
        """
        if isinstance(self.handler, Script):
            raise WebToolError("unavailable", f"{self.id} is a Script, which needs a page. Use invoke().")
        ctx = ctx or WebToolContext()
        return cast(Out, await ctx.signal.run_function(self.handler, input, ctx))

    async def run(self, input: object = None, ctx: WebToolContext | None = None) -> Out:
        """Call `parse` and then `execute`, without a page or a confirmation.

        An output that does not match ``output_schema`` causes a warning.

        Args:
            input: As for `parse`.
            ctx: As for `execute`.

        Returns:
            The function's return value.

        Raises:
            WebToolError: ``input`` is invalid, or the handler is a `Script`.
        """
        result = await self.execute(await self.parse(input), ctx)
        if self.output_schema is not None and (errors := await self._validate_output(result)):
            warnings.warn(f"The output of {self.id} does not match its schema: {errors}", stacklevel=2)
        return result

    async def invoke(
        self, input: In | Mapping[str, Any] | None = None, *, tab: BaseTab, timeout: float = DEFAULT_TIMEOUT
    ) -> Out:
        """Call this tool in a tab as an agent would, including its fields and its confirmation.

        Args:
            input: As for `parse`.
            tab: A tab in which this tool is registered.
            timeout: The deadline of the call, in seconds.

        Returns:
            The return value of ``execute``, or None if the call navigated the page instead.

        Raises:
            WebToolError: The call failed. The code is ``unavailable`` if ``tab`` does not have this tool.
        """
        result = await tab.call(self.id, input, timeout=timeout, digest=self.digest)
        return cast(Out, None if result.navigated else result.value)

    @cached_property
    def _output_validator(self) -> Validator:
        return Validator(self.output_json_schema, _DEFAULT_LIMITS.schema_nodes, root_path=["output"])

    async def _validate_output(self, output: object) -> str | None:
        """Return the errors of ``output`` under the output schema, or why it could not be validated."""
        try:
            result = await self._output_validator.validate_fully(encode_result(output))
        except (TypeError, ValueError, RecursionError, ValidationCostError) as error:
            return str(error)
        return result.errors or self._output_validator.problem


def _to_json_schema(schema: Any) -> Any:
    if isinstance(schema, Mapping):
        return msgspec.to_builtins(dict(schema), str_keys=True)
    if isinstance(schema, str | list | tuple | int):
        raise TypeError(f"a schema must be a type or a JSON Schema object, got {schema!r}")
    return None if schema is None else build_type_schema(schema)


def _list_patterns(match: PathMatch | None) -> Sequence[object]:
    if match is None:
        return []
    return match if isinstance(match, list | tuple) else [match]


def _validate_options(tool: WebTool[Any, Any]) -> None:
    """Raise ``TypeError`` that names each option whose value has the wrong type."""
    errors = []

    def require(option: str, value: object, is_valid: bool, constraint: str) -> None:
        if not is_valid:
            errors.append(f"{option} must be {constraint}, got {value!r}")

    is_described = isinstance(tool.description, str) and tool.description != ""
    require("description", tool.description, is_described, "a non-empty string")
    require("title", tool.title, isinstance(tool.title, str | None), "a string")
    for option, value, types, constraint in (
        ("execute", tool.handler, Script, "a function or a Script"),
        ("fill", tool.fill, Script | None, "a function or a Script"),
        ("target", tool.target, Locator | str | Script | None, "a Locator, selector, function or Script"),
    ):
        require(option, value, callable(value) or isinstance(value, types), constraint)
    for name, target in dict(tool.fields or {}).items():
        is_valid = isinstance(target, Locator | str) or target is False
        require(f"fields[{name!r}]", target, is_valid, "a Locator, a label or False")
    for pattern in _list_patterns(tool.match):
        is_valid = isinstance(pattern, re.Pattern) or pattern == "*" or str(pattern).startswith("/")
        require("match", pattern, is_valid, "'*', a path that starts with '/', or a compiled pattern")
    for flag in ("require_confirmation", *_HINTS_BY_FLAG):
        value = getattr(tool, flag)
        require(flag, value, isinstance(value, bool) or (value is None and flag in _HINTS_BY_FLAG), "a bool")
    if errors:
        raise TypeError("; ".join(errors))


@overload
def define_web_tool[In, Out](
    *,
    id: str,
    description: str,
    input_schema: type[In],
    execute: Callable[[In, WebToolContext], Awaitable[Out]],
    **options: Unpack[ToolOptions[In]],
) -> WebTool[In, Out]: ...
@overload
def define_web_tool[In, Out](
    *,
    id: str,
    description: str,
    input_schema: type[In],
    execute: Callable[[In, WebToolContext], Out],
    **options: Unpack[ToolOptions[In]],
) -> WebTool[In, Out]: ...
@overload
def define_web_tool[Out](
    *,
    id: str,
    description: str,
    input_schema: JsonSchema | None = None,
    execute: Callable[[Any, WebToolContext], Awaitable[Out]],
    **options: Unpack[ToolOptions[Any]],
) -> WebTool[dict[str, Any], Out]: ...
@overload
def define_web_tool[Out](
    *,
    id: str,
    description: str,
    input_schema: JsonSchema | None = None,
    execute: Callable[[Any, WebToolContext], Out],
    **options: Unpack[ToolOptions[Any]],
) -> WebTool[dict[str, Any], Out]: ...
@overload
def define_web_tool(
    *,
    id: str,
    description: str,
    input_schema: Any = None,
    execute: Script,
    **options: Unpack[ToolOptions[Any]],
) -> WebTool[Any, Any]: ...
def define_web_tool(
    *, id: str, description: str, input_schema: Any = None, execute: Any, **options: Any
) -> WebTool[Any, Any]:
    """Define a tool that a `Catalog` or `Tab.register` can register in a page.

    Args:
        id: The tool's name: 1 to 128 letters, digits, ``_``, ``.`` or ``-``.
        description: The text from which an agent chooses the tool.
        input_schema: A JSON Schema of an object, or a msgspec Struct, dataclass, TypedDict or pydantic model.
        execute: A function of the validated input and a `WebToolContext`, or a `Script`.
        **options: ``title``, ``output_schema``, ``target``, ``fields``, ``fill``, ``require_confirmation``,
            ``match``, ``exposed_to``, ``annotations``, and the flags ``read_only``, ``destructive``,
            ``repeatable``, ``external``, ``safe_response`` and ``consequential``.

    Returns:
        The immutable tool.

    Raises:
        TypeError: ``id``, a schema or an option is invalid. The message names it.
    """
    return WebTool(id=id, description=description, input_schema=input_schema, handler=execute, **options)


def web_tool_signature(tool: WebTool[Any, Any]) -> str:
    """Return the JSON text of the parts of ``tool`` that an agent can observe.

    A catalog registers a tool again only if this text or ``exposed_to`` changes.
    """
    return tool.signature
