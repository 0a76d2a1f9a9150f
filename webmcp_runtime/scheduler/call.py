"""The options of a call, and the views of a call and its tool that authorizers and listeners receive."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from webmcp_runtime.model.definition import Definition
from webmcp_runtime.model.result import Outcome


class ResolvedTool(Protocol):
    """The tool that a call's name resolved to. `ToolRoute` implements it and documents the attributes."""

    definition: Definition
    frame: str
    origin: str
    is_defined_tool: bool


class CallView(Protocol):
    """One ``call`` or ``call_many``. `Job` implements it and documents the attributes."""

    id: int
    name: str
    rows: Sequence[Any]
    outcomes: list[Outcome]
    options: CallOptions
    is_bulk: bool
    row_queued_at: float

    @property
    def route(self) -> ResolvedTool | None: ...

    @property
    def is_done(self) -> bool: ...

    def cancel(self) -> None: ...


type Authorizer = Callable[[CallView, ResolvedTool], None]


class CallOptions(NamedTuple):
    """The options that apply to all rows of a call.

    Attributes:
        digest: Reject the call unless the tool's signature has this digest.
        is_from_page: The page made the call, through ``executeTool``.
        authorize: Called once the tool is resolved, before the call is queued. It can raise ``WebToolError``.
        settle: Wait for the work that the call schedules in the page.
        submit: Submit a form that lacks ``toolautosubmit``.
    """

    source: str = "webmcp"
    call_id: str | None = None
    digest: str | None = None
    authorize: Authorizer | None = None
    settle: bool = True
    submit: bool = False
    is_from_page: bool = False


DEFAULT_OPTIONS = CallOptions()
