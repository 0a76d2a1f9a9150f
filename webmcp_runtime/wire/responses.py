"""The responses of the service, which HTTP, WebSocket and MCP share."""

from typing import Any, Literal

import msgspec

from webmcp_runtime.model.definition import Tool
from webmcp_runtime.model.locator import Control
from webmcp_runtime.wire.requests import NewKey


class Response(msgspec.Struct, kw_only=True):
    pass


class ErrorInfo(Response, kw_only=True, omit_defaults=True):
    code: str
    message: str
    retryable: bool
    may_have_run: bool
    reason: str | None = None


class FailureResponse(Response, kw_only=True):
    error: ErrorInfo


class TabInfo(Response, kw_only=True):
    id: str
    session: str
    url: str
    state: str
    opener: str | None


class SessionInfo(Response, kw_only=True, omit_defaults=True):
    """Only the session's owner gets `agent_token`, `viewer_url` and, in a cluster, `node`.

    A stored session that could not be restored has `restore_error` and no tabs, and can only be deleted.
    """

    id: str
    tabs: list[TabInfo]
    browser: str | None
    node: str | None = None
    tenant: str | None = None
    agent_token: str | None = None
    viewer_url: str | None = None
    restore_error: str | None = None


class SessionList(Response, kw_only=True):
    sessions: list[SessionInfo]


class ToolList(Response, kw_only=True):
    tools: list[Tool]


class Result(Response, kw_only=True):
    value: Any
    text: str
    navigated: bool
    navigated_to: str | None
    untrusted: bool
    queue_time: float
    run_time: float
    url: str = ""
    settled: bool = True
    settle_time: float = 0.0
    tools_added: list[str] = []
    tools_changed: list[str] = []
    tools_removed: list[str] = []
    edited_input: dict[str, Any] = {}


class OutcomeList(Response, kw_only=True):
    """A result, or an object with `error`, for each input."""

    outcomes: list[Any]


class DetachedCall(Response, kw_only=True, omit_defaults=True):
    id: str
    state: Literal["pending", "done"]
    result: Result | None = None
    error: ErrorInfo | None = None


class Image(Response, kw_only=True):
    """Over HTTP, the response is the image itself."""

    media_type: str
    data: bytes


class PageErrorInfo(Response, kw_only=True):
    time: float
    kind: str
    message: str


class PageErrorList(Response, kw_only=True):
    errors: list[PageErrorInfo]


class ControlList(Response, kw_only=True):
    controls: list[Control]


class Declined(Response, kw_only=True):
    declined: int


class Approval(Response, kw_only=True):
    id: str
    tab: str
    origin: str
    tool: str
    description: str
    inputs: list[Any]


class WaitingCall(Response, kw_only=True):
    """A call that waits for the user to `submit` a form, or for their click as `confirmation`."""

    tab: str
    call: int
    tool: str
    waiting_for: str


class ApprovalList(Response, kw_only=True):
    approvals: list[Approval]
    waiting: list[WaitingCall]


class KeyInfo(NewKey, kw_only=True):
    """`secret` is returned only when the key is created."""

    id: str
    created: float
    secret: str | msgspec.UnsetType = msgspec.UNSET


class KeyList(Response, kw_only=True):
    keys: list[KeyInfo]


class Identity(Response, kw_only=True):
    role: str
    tenant: str | None
    session: str | None


class TabSnapshot(Response, kw_only=True, omit_defaults=True):
    """The state of a tab, as pushed to clients. `tools` is omitted if it has not changed."""

    info: TabInfo
    top_origin: str | None
    top_frame: str | None = None
    safe_url: str | None = None
    waiting_calls: list[int] = []
    guarded: bool = False
    errors: list[PageErrorInfo]
    problem: ErrorInfo | None = None
    tools: list[Tool] | None = None
