"""``@web_tool``, which defines a tool from a function's signature and docstring."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol, Unpack, get_type_hints, overload

import msgspec

from webmcp_runtime.api.context import WebToolContext
from webmcp_runtime.api.web_tool import ToolOptions, WebTool
from webmcp_runtime.schema.from_types import is_record_type


class _Decorator(Protocol):
    """The overloads are separate because mypy cannot infer ``Out`` from ``Awaitable[Out] | Out``."""

    @overload
    def __call__[In, Out](
        self, function: Callable[[In, WebToolContext], Awaitable[Out]], /
    ) -> WebTool[In, Out]: ...
    @overload
    def __call__[Out](self, function: Callable[..., Awaitable[Out]], /) -> WebTool[Any, Out]: ...
    @overload
    def __call__[In, Out](self, function: Callable[[In, WebToolContext], Out], /) -> WebTool[In, Out]: ...
    @overload
    def __call__[Out](self, function: Callable[..., Out], /) -> WebTool[Any, Out]: ...


@overload
def web_tool[In, Out](function: Callable[[In, WebToolContext], Awaitable[Out]], /) -> WebTool[In, Out]: ...
@overload
def web_tool[Out](function: Callable[..., Awaitable[Out]], /) -> WebTool[Any, Out]: ...
@overload
def web_tool[In, Out](function: Callable[[In, WebToolContext], Out], /) -> WebTool[In, Out]: ...
@overload
def web_tool[Out](function: Callable[..., Out], /) -> WebTool[Any, Out]: ...
@overload
def web_tool(*, id: str = ..., description: str = ..., **options: Unpack[ToolOptions[Any]]) -> _Decorator: ...
def web_tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Define a tool from a function. Use it as ``@web_tool`` or ``@web_tool(**options)``.

    If the function has one parameter, and its type is a Struct, dataclass, TypedDict or pydantic model, that
    is the input. Otherwise the input is an object of all the parameters. A parameter that is named ``ctx``
    or annotated `WebToolContext` receives the context.

    Args:
        function: The tool's ``execute``. Its name is the default id, and its docstring the description.
        **options: The options of `define_web_tool`, except ``input_schema`` and ``execute``.

    Returns:
        The tool, or a decorator if ``function`` is omitted.

    Raises:
        TypeError: An option is invalid, or ``function`` has a positional-only or variadic parameter.
    """
    if function is None:
        return partial(web_tool, **options)
    annotations = get_type_hints(function, include_extras=True)
    parameters = inspect.signature(function).parameters
    context_names = []
    fields: list[Any] = []
    for name, parameter in parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"Cannot define the tool {function.__name__}: {name} must accept a keyword.")
        if name == "ctx" or annotations.get(name) is WebToolContext:
            context_names.append(name)
        else:
            default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
            fields.append((name, annotations.get(name, Any), default))
    if len(fields) == 1 and is_record_type(fields[0][1]):
        record_name, input_type, _ = fields[0]
    else:
        record_name = None
        input_type = msgspec.defstruct(function.__name__, fields, kw_only=True, forbid_unknown_fields=True)

    def call_function(input: Any, ctx: WebToolContext) -> Any:
        arguments = {record_name: input} if record_name else msgspec.structs.asdict(input)
        return function(**arguments, **dict.fromkeys(context_names, ctx))

    async def call_async_function(input: Any, ctx: WebToolContext) -> Any:
        return await call_function(input, ctx)

    handler = call_async_function if inspect.iscoroutinefunction(function) else call_function
    options = {"id": function.__name__, "description": inspect.getdoc(function)} | options
    return WebTool(input_schema=input_type, handler=handler, **options)
