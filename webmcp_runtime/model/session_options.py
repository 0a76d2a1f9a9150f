"""The options of the browser pool and of a session."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict
from urllib.parse import SplitResult, urlsplit

import msgspec

from webmcp_runtime.model.options import DialogPolicy, validate_choice

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_PROXY_SERVER = re.compile(r"(https?|socks[45])://([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}")


class Pool(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options of a runtime's browser pool.

    Attributes:
        browsers: The number of browsers to launch. The default is 1, or 0 if ``connect`` is given.
        sessions_per_browser: The maximum number of sessions in one browser.
        when_full: Whether a new session waits for capacity until its timeout, or is rejected immediately.
        warm: The number of unused browser contexts to prewarm in a launched browser.
        max_age: The age in seconds at which a launched browser is retired.
        max_memory: The memory use in bytes above which a launched browser is retired.
        hard_memory: The memory use in bytes above which all of a browser's sessions are migrated, including
            those that are not ``movable``.
        hung_after: The seconds without a response after which a page or a browser is considered hung.
        max_crashes: A tab that crashes more than this many times in five minutes enters the ``failed`` state.

    Raises:
        ValueError: An option is out of range.
    """

    browsers: int | None = None
    sessions_per_browser: int = 500
    when_full: Literal["wait", "overloaded"] = "wait"
    warm: int = 1
    max_age: float | None = None
    max_memory: int | None = None
    hard_memory: int | None = None
    hung_after: float = 10.0
    max_crashes: int = 5

    def __post_init__(self) -> None:
        validate_choice("when_full", self.when_full, "wait", "overloaded")
        for name, value in msgspec.structs.asdict(self).items():
            may_be_zero = name in ("browsers", "warm", "max_crashes")
            if isinstance(value, int | float) and not (value > 0 or (may_be_zero and value == 0)):
                constraint = "at least 0" if may_be_zero else "greater than 0"
                raise ValueError(f"Pool.{name} must be {constraint}, got {value}.")


class SessionKeywords(TypedDict, total=False):
    """The fields of `SessionOptions`, as keyword arguments."""

    storage_state: str | os.PathLike[str] | Mapping[str, Any] | None
    headers: Mapping[str, str]
    header_origins: Sequence[str] | None
    proxy: str | None
    user_agent: str | None
    viewport: tuple[int, int] | None
    block: Sequence[Literal["image", "font", "media"]]
    dialogs: DialogPolicy
    popups: int
    downloads: str | os.PathLike[str] | None
    idle_timeout: float | None
    lifetime: float | None
    movable: bool
    id: str | None


@dataclass(frozen=True, kw_only=True)
class SessionOptions:
    """The options of one session.

    Attributes:
        storage_state: The initial cookies and local storage: a file in Playwright's format, or its JSON.
        headers: Extra headers for requests to ``header_origins``.
        header_origins: Origins, or ``"*"``. The default is the origins that the caller navigates to.
        proxy: ``http``, ``https``, ``socks4`` or ``socks5`` ``://[user:password@]host:port``.
        user_agent: Overrides the browser's user agent.
        viewport: The width and height in CSS pixels.
        block: The resource types to block: ``image``, ``font`` or ``media``.
        dialogs: How to respond to JavaScript dialogs.
        popups: The maximum number of open popups. Additional popups are closed.
        downloads: The directory for downloads. If it is None, downloads are denied.
        idle_timeout: The session closes after this many seconds without a call or a navigation.
        lifetime: The session closes this many seconds after it opened.
        movable: Whether the session may be migrated from a retiring browser, which reloads its tabs.
        id: The id of a session that is being reopened.
    """

    storage_state: str | os.PathLike[str] | Mapping[str, Any] | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    header_origins: Sequence[str] | None = None
    proxy: str | None = field(default=None, repr=False)
    user_agent: str | None = None
    viewport: tuple[int, int] | None = None
    block: Sequence[str] = ()
    dialogs: DialogPolicy = "dismiss"
    popups: int = 10
    downloads: str | os.PathLike[str] | None = None
    idle_timeout: float | None = None
    lifetime: float | None = None
    movable: bool = False
    id: str | None = None

    def __post_init__(self) -> None:
        for name, value in {**self.headers, "User-Agent": self.user_agent or ""}.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise ValueError(f"The header {name!r} must have a token name and a one-line ASCII value.")
        for resource_type in self.block:
            validate_choice("block is a list, and each item", resource_type, "image", "font", "media")
        if not callable(self.dialogs):
            validate_choice("dialogs", self.dialogs, "dismiss", "accept")
        viewport = self.viewport
        if viewport is not None and not (len(viewport) == 2 and all(0 < side <= 10_000 for side in viewport)):
            raise ValueError(f"viewport must be (width, height), each from 1 to 10,000, got {viewport!r}.")
        for name, seconds in (("idle_timeout", self.idle_timeout), ("lifetime", self.lifetime)):
            if seconds is not None and not seconds > 0:
                raise ValueError(f"{name} must be greater than 0 seconds, got {seconds}.")
        if self.proxy is not None:
            self._validate_proxy()

    @property
    def proxy_parts(self) -> SplitResult:
        return urlsplit(self.proxy or "")

    @property
    def proxy_server(self) -> str | None:
        """The proxy URL without credentials, which is safe to display."""
        return self.proxy and re.sub(r"[^/]*@", "", self.proxy).rstrip("/")

    def _validate_proxy(self) -> None:
        server = self.proxy_server or ""
        if not _PROXY_SERVER.fullmatch(server):
            raise ValueError(f"The proxy {server!r} must look like http://host:port or socks5://host:port.")
        if self.proxy_parts.username and self.proxy_parts.scheme.startswith("socks"):
            raise ValueError(f"The proxy {server} has credentials, which Chromium cannot use with SOCKS.")
