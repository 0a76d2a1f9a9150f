"""A session whose browser context this process controls."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, final

import trio

from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.api.deadline import compute_remaining_timeout
from webmcp_runtime.api.session import Session
from webmcp_runtime.errors import NavigationError
from webmcp_runtime.events import EventStream
from webmcp_runtime.injection.scope import get_default_scope
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.sessions.session_supervisor import SessionSupervisor
from webmcp_runtime.sessions.tab_supervisor import TabSupervisor
from webmcp_runtime.util.origins import get_origin_or_opaque


@final
class LocalSession(Session[LocalTab]):
    """Implements `Session`. The members that `Session` lacks are for the service.

    Attributes:
        event_hub: Publishes the session's events.
        header_origins: The origins that receive the session's headers.
        is_proxy_hidden: Omit the proxy's address from navigation errors, because it is the service's own.
    """

    def __init__(self, supervisor: SessionSupervisor) -> None:
        self.id = supervisor.id
        self.event_hub = supervisor.events
        self.header_origins = supervisor.interceptor.header_origins
        self.is_proxy_hidden = False
        self._supervisor = supervisor
        self._tabs: dict[TabSupervisor, LocalTab] = {}
        supervisor.on_tab_opened = self._add_tab
        supervisor.on_tab_closed = self._tabs.__delitem__

    @property
    def tabs(self) -> list[LocalTab]:
        return list(self._tabs.values())

    @property
    def closed(self) -> bool:
        return self._supervisor.is_closed

    @property
    def browser(self) -> str | None:
        return self._supervisor.browser_id

    async def open_tab(
        self,
        url: str | None = None,
        *,
        catalog: Catalog | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        id: str | None = None,
    ) -> LocalTab:
        """As `Session.open_tab`. ``id`` is the id of a saved tab that is being restored."""
        started_at, interceptor = trio.current_time(), self._supervisor.interceptor
        tab = self._tabs[await self._supervisor.open_tab(timeout, id)]
        try:
            if catalog is not None:
                tab.attach_catalog(catalog, url and get_default_scope(get_origin_or_opaque(url), url))
            if url is not None:
                failure_count = interceptor.proxy_auth_failure_count
                await tab.navigate(url, timeout=compute_remaining_timeout(timeout, started_at))
                if interceptor.proxy_auth_failure_count > failure_count:
                    raise NavigationError(f"Could not load {url}: the proxy refused its password.")
        except BaseException as error:
            await tab.aclose()
            proxy = self._supervisor.options.proxy_server
            if isinstance(error, NavigationError) and proxy and not self.is_proxy_hidden:
                raise NavigationError(f"{error} The session's proxy is {proxy}.") from None
            raise
        return tab

    async def storage_state(self) -> dict[str, Any]:
        await self._supervisor.refresh_checkpoint()
        return self.get_checkpoint()

    def events(self) -> AbstractAsyncContextManager[EventStream]:
        return self.event_hub.subscribe()

    async def aclose(self) -> None:
        context = self._supervisor.allocator.context
        self.close("its session was closed")
        if context is not None:
            await context.flush_commands()

    def count_tabs(self) -> int:
        """Return the number of `tabs`, plus those that `open_tab` is still creating."""
        return self._supervisor.tab_count

    def close(self, reason: str) -> None:
        """Like `aclose`, without waiting for the browser. Pending calls get ``reason`` in their error."""
        self._supervisor.close(reason)

    def get_checkpoint(self) -> dict[str, Any]:
        """Like `storage_state`, without querying the browser. Its cookies can be two seconds old."""
        return self._supervisor.checkpoint.export_storage_state()

    def limit_popups(self, can_open_popup: Callable[[], bool]) -> None:
        """Close each popup that opens while ``can_open_popup()`` is false, for a shared quota."""
        self._supervisor.can_open_popup = can_open_popup

    def _close_with_last_tab(self) -> None:
        self._supervisor.closes_with_last_tab = True

    def _add_tab(self, supervisor: TabSupervisor, opener: TabSupervisor | None) -> None:
        self._tabs[supervisor] = LocalTab(supervisor, self, None if opener is None else self._tabs[opener])
