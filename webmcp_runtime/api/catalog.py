"""`Catalog`: a set of defined tools that tabs share, and its observers."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, Protocol

import trio

from webmcp_runtime.api.web_tool import WebTool
from webmcp_runtime.errors import CatalogError
from webmcp_runtime.model.options import DEFAULT_TIMEOUT, validate_choice
from webmcp_runtime.util.origins import parse_origin

type AnyTool = WebTool[Any, Any]

SYNC_TIMEOUT_SECONDS = 5.0
"""How long an update waits for a local tab. An unresponsive tab applies the update later."""

_get_registration_key = attrgetter("registration_key")


@dataclass(frozen=True)
class Changes:
    """The tool ids of a catalog update, grouped by the update's effect.

    Attributes:
        added: Tools that were not in the catalog.
        replaced: Tools that were registered again, because their signature or ``exposed_to`` changed.
        removed: Tools that are no longer in the catalog.
        unchanged: Tools that stayed registered.
    """

    added: list[str]
    replaced: list[str]
    removed: list[str]
    unchanged: list[str]


class CatalogObserver(Protocol):
    """Applies a catalog's updates to one tab."""

    def start_sync(self) -> None:
        """Start to apply an update. Every observer starts before any is awaited."""

    async def finish_sync(self, catalog: Catalog, deadline: float) -> None:
        """Return once the tab has the tools of ``catalog``. A local tab returns at ``deadline`` at latest."""


class Catalog:
    """A set of defined tools, which stay registered in each tab that has the catalog.

    A page can call these tools, so they are registered only in the documents that the options select.

    Args:
        tools: The initial tools. The keys of a mapping are ignored.
        origins: The origins in which to register the tools, or ``["*"]``. The default is the origin at which
            each tab was opened.
        frames: ``"all"`` also registers the tools in child frames of those origins.
        context: The value that tools receive as ``ctx.context``.
        timeout: The deadline of a call that the page makes, in seconds.

    Raises:
        CatalogError: Two tools have the same id, or an item of ``tools`` is not a `WebTool`.
        ValueError: ``origins``, ``frames`` or ``timeout`` is invalid.
        TypeError: ``origins`` is a string.
    """

    def __init__(
        self,
        tools: Iterable[AnyTool] | Mapping[str, AnyTool] = (),
        *,
        origins: Iterable[str] | None = None,
        frames: Literal["top", "all"] = "top",
        context: Any = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        validate_choice("frames", frames, "top", "all")
        if not timeout > 0:
            raise ValueError(f"timeout must be greater than 0 seconds, got {timeout}.")
        if isinstance(origins, str):
            raise TypeError(f"origins must be a list of origins, got the string {origins!r}.")
        self.origins: frozenset[str] | None = None
        if origins is not None:
            self.origins = frozenset(origin if origin == "*" else parse_origin(origin) for origin in origins)
        self.frames = frames
        self.context = context
        self.timeout = timeout
        self._observers: dict[CatalogObserver, None] = {}
        self._remote_observers: set[CatalogObserver] = set()  # An unchanged update visits only these.
        self._tools: list[AnyTool] = []
        self._keys: list[str] = []
        self._indexes: dict[str, int] = {}
        self._replace_tools(*_list_tools_and_keys(tools))

    @property
    def tools(self) -> list[AnyTool]:
        """The current tools, in a new list."""
        return list(self._tools)

    def get(self, id: str) -> AnyTool | None:
        """Return the current tool with the given ``id``, or None."""
        index = self._indexes.get(id)
        return None if index is None else self._tools[index]

    async def update(self, tools: Iterable[AnyTool] | Mapping[str, AnyTool]) -> Changes:
        """Replace the catalog's tools, and wait until its tabs have them.

        Only tools whose signature or ``exposed_to`` changed are registered again. A tab that does not respond
        within five seconds applies the update later.

        Args:
            tools: The complete new set of tools.

        Returns:
            The effect of the update on each tool.

        Raises:
            CatalogError: Two tools have the same id, or an item is not a `WebTool`. The catalog is unchanged.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        new_tools, keys = _list_tools_and_keys(tools)
        if keys != self._keys:
            changes = self._replace_tools(new_tools, keys)
            await notify_observers(self)
            return changes
        self._tools = new_tools
        changes = Changes([], [], [], list(self._indexes))
        await trio.lowlevel.cancel_shielded_checkpoint()
        # A local tab reads `_tools` on each call. A service has a copy, in which a `Script` may have changed.
        for observer in list(self._remote_observers):
            await observer.finish_sync(self, math.inf)
        return changes

    def _replace_tools(self, tools: list[AnyTool], keys: list[str]) -> Changes:
        indexes = {tool.id: index for index, tool in enumerate(tools)}
        if len(indexes) < len(tools):
            duplicates = [id for id, count in Counter(tool.id for tool in tools).items() if count > 1]
            raise CatalogError(f"Tool ids must be unique, but these are repeated: {', '.join(duplicates)}.")
        changes = Changes([], [], [id for id in self._indexes if id not in indexes], [])
        for tool in tools:
            if (old_tool := self.get(tool.id)) is None:
                changes.added.append(tool.id)
            elif (old_tool.digest, old_tool.exposed_to) == (tool.digest, tool.exposed_to):
                changes.unchanged.append(tool.id)
            else:
                changes.replaced.append(tool.id)
        self._tools, self._keys, self._indexes = tools, keys, indexes
        return changes


def add_observer(catalog: Catalog, observer: CatalogObserver, *, is_remote: bool = False) -> None:
    """Notify ``observer`` of each update that changes a registration, or of every update if ``is_remote``."""
    catalog._observers[observer] = None
    if is_remote:
        catalog._remote_observers.add(observer)


def remove_observer(catalog: Catalog, observer: CatalogObserver) -> None:
    """Stop notifying ``observer``, if it was added."""
    catalog._observers.pop(observer, None)
    catalog._remote_observers.discard(observer)


async def notify_observers(catalog: Catalog) -> None:
    """Make every tab that has ``catalog`` apply its current tools and options."""
    observers = list(catalog._observers)
    for observer in observers:
        observer.start_sync()
    deadline = trio.current_time() + SYNC_TIMEOUT_SECONDS
    for observer in observers:
        await observer.finish_sync(catalog, deadline)


def _list_tools_and_keys(tools: Iterable[AnyTool] | Mapping[str, AnyTool]) -> tuple[list[AnyTool], list[str]]:
    tool_list = list(tools.values() if isinstance(tools, Mapping) else tools)
    try:
        return tool_list, list(map(_get_registration_key, tool_list))
    except AttributeError as error:
        type_name = type(error.obj).__name__
        raise CatalogError(f"tools must come from define_web_tool or @web_tool, got a {type_name}.") from None
