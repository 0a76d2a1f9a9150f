"""A session of a service."""

from contextlib import AbstractAsyncContextManager
from typing import Any, final

from webmcp_runtime import wire
from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.api.catalog_file import serialize_catalog
from webmcp_runtime.api.session import Session
from webmcp_runtime.client.connection import ServiceConnection, clamp_timeout
from webmcp_runtime.client.tab import RemoteTab
from webmcp_runtime.events import EventStream
from webmcp_runtime.model.options import DEFAULT_TIMEOUT


@final
class RemoteSession(Session[RemoteTab]):
    """Implements `Session`. Its runtime updates these attributes from the service's notifications.

    Attributes:
        tabs_by_id: The open tabs.
        browser_id: The value of `browser`.
        is_closed: The value of `closed`.
    """

    def __init__(self, connection: ServiceConnection, id: str) -> None:
        self.id = id
        self.tabs_by_id: dict[str, RemoteTab] = {}
        self.browser_id: str | None = None
        self.is_closed = self._closes_with_last_tab = False
        self._connection = connection
        self._rpc = connection.rpc

    @property
    def tabs(self) -> list[RemoteTab]:
        return list(self.tabs_by_id.values())

    @property
    def closed(self) -> bool:
        return self.is_closed

    @property
    def browser(self) -> str | None:
        return self.browser_id

    async def open_tab(
        self, url: str | None = None, *, catalog: Catalog | None = None, timeout: float = DEFAULT_TIMEOUT
    ) -> RemoteTab:
        params: dict[str, object] = {"session": self.id, "url": url, "timeout": clamp_timeout(timeout)}
        params["catalog"] = None if catalog is None else serialize_catalog(catalog)
        tab = self.get_or_create_tab(await self._rpc.call("tabs.create", wire.TabInfo, **params))
        if catalog is not None:
            tab.catalogs.follow_catalog(catalog)
        return tab

    async def refresh(self) -> None:
        info = await self._rpc.call("sessions.get", wire.SessionInfo, session=self.id)
        self.node, self.browser_id = info.node, info.browser

    async def storage_state(self) -> dict[str, Any]:
        return dict(await self._rpc.call("sessions.storage_state", session=self.id))

    def events(self) -> AbstractAsyncContextManager[EventStream]:
        return self._rpc.subscribe(session=self.id)

    async def aclose(self) -> None:
        await self._connection.request_deletion("sessions.delete", session=self.id)

    def get_or_create_tab(self, info: wire.TabInfo) -> RemoteTab:
        """Return the one `RemoteTab` for ``info``, which a response or a notification can report first."""
        if info.id not in self.tabs_by_id:
            tab = RemoteTab(self._connection, self, info, self.tabs_by_id.get(info.opener or ""))
            tab.closes_session = self._closes_with_last_tab
            self.tabs_by_id[info.id] = tab
        return self.tabs_by_id[info.id]

    def _close_with_last_tab(self) -> None:
        self._closes_with_last_tab = True
