"""The requests of the service, which HTTP, WebSocket and MCP share."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from webmcp_runtime.api.catalog_file import CatalogFile, LocatorSpec
from webmcp_runtime.model.options import DEFAULT_TIMEOUT

LINES_PROTOCOL = "webmcp.lines"
"""The WebSocket subprotocol under which a frame holds several messages, one per line."""

MAX_TIMEOUT_SECONDS = 86_400

Seconds = Annotated[float, Meta(ge=0, le=MAX_TIMEOUT_SECONDS)]
Lifetime = Annotated[float, Meta(gt=0, le=10**9)]
Name = Annotated[str, Meta(max_length=256)]
Url = Annotated[str, Meta(max_length=2**16)]
Count = Annotated[int, Meta(ge=0, le=10**9)]
Coordinate = Annotated[float, Meta(ge=-(10**5), le=10**5)]


class Request(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class SessionRef(Request, kw_only=True):
    session: Name


class TabRef(Request, kw_only=True):
    tab: Name


class SessionSettings(Request, kw_only=True, omit_defaults=True):
    """The options of a session. Only the operator can set `egress`, which applies a tenant's egress policy
    to the session and lists the private addresses that it may reach."""

    headers: dict[str, str] = {}
    header_origins: list[str] | None = None
    proxy: Name | None = None
    user_agent: str | None = None
    viewport: tuple[int, int] | None = None
    block: list[Literal["image", "font", "media"]] = []
    dialogs: Literal["dismiss", "accept"] = "dismiss"
    popups: Annotated[int, Meta(ge=0, le=100)] = 10
    idle_timeout: Lifetime | None = None
    lifetime: Lifetime | None = None
    movable: bool = False
    egress: list[str] | None = None


class NewSession(SessionSettings, kw_only=True):
    """With a `url`, the session opens with one tab."""

    url: Url | None = None
    catalog: CatalogFile | None = None
    storage_state: dict[str, Any] | None = None
    timeout: Seconds = DEFAULT_TIMEOUT


class NewTab(SessionRef, kw_only=True):
    url: Url | None = None
    catalog: CatalogFile | None = None
    timeout: Seconds = DEFAULT_TIMEOUT


class Navigate(TabRef, kw_only=True):
    """Give a `url`, or an `action`."""

    url: Url | None = None
    action: Literal["reload", "back", "forward"] | None = None
    timeout: Seconds = DEFAULT_TIMEOUT


class Wait(TabRef, kw_only=True):
    """Waits for `tool`, or without one for the tool set to settle."""

    tool: Name | None = None
    frame: Name | None = None
    quiet: Seconds = 0.5
    timeout: Seconds = 10


# An idempotency digest covers a request's defaults. A field whose default is UNSET is not encoded, so
# adding one leaves the digests of stored requests unchanged.
OptionalFlag = bool | msgspec.UnsetType


class Call(TabRef, kw_only=True):
    """With `detach`, the response is an id to poll. `settle` is true by default. `submit`, which an agent
    token cannot set, submits a form that lacks `toolautosubmit`."""

    tool: Name
    input: Any = None
    timeout: Seconds = DEFAULT_TIMEOUT
    frame: Name | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    digest: Name | None = None
    call_id: Name | None = None
    source: Literal["webmcp", "chat", "devtools"] = "webmcp"
    detach: bool = False
    settle: OptionalFlag = msgspec.UNSET
    submit: OptionalFlag = msgspec.UNSET


class BulkCall(TabRef, kw_only=True):
    tool: Name
    inputs: Annotated[list[Any], Meta(max_length=100_000)]
    timeout: Seconds = DEFAULT_TIMEOUT
    frame: Name | None = None
    stop_on_error: bool = True
    settle: OptionalFlag = msgspec.UNSET
    submit: OptionalFlag = msgspec.UNSET


class CallRef(Request, kw_only=True):
    call: Name
    wait: Annotated[float, Meta(ge=0, le=300)] = 0


class SetCatalog(TabRef, kw_only=True):
    """A tab has one catalog without an `id`, and one for each `id` until that is set to have no tools."""

    catalog: CatalogFile
    id: Name | msgspec.UnsetType = msgspec.UNSET


class Screenshot(TabRef, kw_only=True):
    format: Literal["png", "jpeg", "webp"] = "png"
    full_page: bool = False


class Locate(TabRef, kw_only=True):
    target: LocatorSpec | str


class InputEvent(Request, kw_only=True):
    """One mouse or keyboard event. `x` and `y` are CSS pixels, and `key` is as in KeyboardEvent.key."""

    type: Literal["move", "down", "up", "wheel", "key", "text"]
    x: Coordinate = 0
    y: Coordinate = 0
    delta_x: Coordinate = 0
    delta_y: Coordinate = 0
    button: Literal["none", "left", "right"] = "none"
    clicks: Annotated[int, Meta(ge=0, le=3)] = 1
    key: Annotated[str, Meta(max_length=32)] = ""
    key_code: Annotated[int, Meta(ge=0, le=255)] = 0
    text: Annotated[str, Meta(max_length=100_000)] = ""
    modifiers: list[Literal["alt", "ctrl", "meta", "shift"]] = []


class Input(TabRef, kw_only=True):
    gestures: Annotated[list[InputEvent], Meta(max_length=200)]


class Decline(TabRef, kw_only=True):
    call: int | None = None


class Cdp(TabRef, kw_only=True):
    method: Name
    params: dict[str, Any] | None = None


class Decision(SessionRef, kw_only=True):
    approval: Name
    approve: bool


class Quotas(Request, kw_only=True):
    """`request_rate` is in requests per second, and is also the burst size."""

    sessions: Count = 20
    tabs: Count = 100
    pending_requests: Count = 200
    request_rate: Annotated[float, Meta(ge=1, le=10**9)] = 500
    session_idle: Lifetime | None = 3_600


class NewKey(Request, kw_only=True):
    """`origins` limits where the tenant can navigate and call tools. `egress` lists the private addresses
    that its pages can reach. With `approval`, a call to a consequential tool waits for the user."""

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    quotas: Quotas = msgspec.field(default_factory=Quotas)
    origins: list[str] | None = None
    egress: list[str] = []
    approval: bool = True


class KeyRef(Request, kw_only=True):
    key: Name


class Recycle(Request, kw_only=True):
    browser: Name | None = None
    force: bool = False


class Subscribe(Request, kw_only=True):
    session: Name | None = None
    tab: Name | None = None
