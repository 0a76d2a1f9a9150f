"""The interfaces of a tab and a session, which refer to each other."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Self

import trio

from webmcp_runtime.api.base_tab import BaseTab
from webmcp_runtime.api.catalog import AnyTool, Catalog
from webmcp_runtime.errors import CatalogError
from webmcp_runtime.events import EventStream
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.storage_state import write_storage_state


@dataclass(frozen=True)
class ToolHandle:
    """A defined tool that `Tab.register` has registered."""

    _catalog: Catalog
    _detach_catalog: Callable[[Catalog], None]

    async def remove(self) -> None:
        """Unregister the tool. A call that is running ends first."""
        await self._catalog.update([])
        self._detach_catalog(self._catalog)


class Tab(BaseTab):
    """One page and its frames. `Runtime.open_tab` and `Session.open_tab` create one.

    Attributes:
        session: The session that owns the tab.
        opener: The tab that opened this one, if it is a popup.
    """

    session: Session
    opener: Tab | None

    async def register(self, tool: AnyTool, *, context: object = None) -> ToolHandle:
        """Register one defined tool on the tab's current origin. It is registered again after each load.

        Args:
            tool: The result of `define_web_tool` or `web_tool`.
            context: Passed to the tool's Python functions as ``ctx.context``.

        Returns:
            A handle whose ``remove`` unregisters the tool.

        Raises:
            CatalogError: The tab already has a defined tool with that id, or as for `add_catalog`.
        """
        catalog = Catalog([tool], context=context)
        if any(other.get(tool.id) for other in self._list_catalogs()):
            raise CatalogError(f"This tab already has a defined tool named {tool.id}. Remove it first.")
        await self.add_catalog(catalog)
        return ToolHandle(catalog, self._detach_catalog)

    @abstractmethod
    async def add_catalog(self, catalog: Catalog) -> None:
        """Register a catalog's tools, and follow its updates until the tab closes.

        Args:
            catalog: Its tools are registered on its ``origins``, by default the tab's current origin.

        Raises:
            CatalogError: The tab belongs to a service, and a tool has a Python function.
            WebToolError: The tab has no document.
        """

    @abstractmethod
    def _list_catalogs(self) -> Iterable[Catalog]: ...

    @abstractmethod
    def _detach_catalog(self, catalog: Catalog) -> None: ...


class Session[TabType: Tab = Tab](ABC):
    """One isolated browser context: cookies and storage, and the tabs that share them.

    A session is an async context manager that closes it on exit.

    Attributes:
        id: Identifies the session in events and over HTTP. It stays the same in another browser.
        agent_token: A credential for an agent, if this client opened the session through a service.
        viewer_url: The address of the live view, under the same condition.
        node: In a cluster, the node that had the session when it was opened or last refreshed.
    """

    id: str
    agent_token: str | None = None
    viewer_url: str | None = None
    node: str | None = None

    def __repr__(self) -> str:
        return f"<Session {self.id}>"

    @property
    @abstractmethod
    def tabs(self) -> Sequence[TabType]:
        """The open tabs, including popups, oldest first."""

    @property
    @abstractmethod
    def closed(self) -> bool:
        """Whether the session is closed."""

    @property
    @abstractmethod
    def browser(self) -> str | None:
        """The id of the session's browser, or None while the session moves to another."""

    @abstractmethod
    async def open_tab(
        self, url: str | None = None, *, catalog: Catalog | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> TabType:
        """Open a tab in this session. If that fails, no tab is left open.

        Args:
            url: The page to load. By default the tab is blank.
            catalog: Defined tools to register in the tab, by default on the origin of ``url``.
            timeout: The limit in seconds for creating the tab and loading ``url``.

        Returns:
            The tab, once its page's tools are known.

        Raises:
            NavigationError: The page did not load.
            BrowserError: The browser did not create a tab.
            WebToolError: ``overloaded``, if the session has its maximum number of tabs.
        """

    async def refresh(self) -> None:
        """Update `node` and `browser`. In a cluster, this waits for a session that is between nodes."""
        await trio.lowlevel.checkpoint()

    @abstractmethod
    async def storage_state(self) -> dict[str, Any]:
        """Return the cookies and local storage, in Playwright's ``storageState`` format."""

    async def save_storage_state(self, path: str | os.PathLike[str]) -> None:
        """Write `storage_state` to a file atomically. Only the file's owner can read it.

        Args:
            path: The file to create or replace.

        Raises:
            StorageStateError: The file could not be written, and is unchanged.
        """
        await trio.to_thread.run_sync(write_storage_state, await self.storage_state(), path)

    @abstractmethod
    def events(self) -> AbstractAsyncContextManager[EventStream]:
        """Return a context manager that yields the events of this session and its tabs until its exit."""

    @abstractmethod
    async def aclose(self) -> None:
        """Close every tab, and discard the cookies and storage. An adopted session is only detached."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @abstractmethod
    def _close_with_last_tab(self) -> None: ...
