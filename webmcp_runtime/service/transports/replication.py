"""Replicates session and tab state to a WebSocket client, so that it can list tools without a request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from webmcp_runtime import wire
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.service.auth.principal import OWNER_ROLES
from webmcp_runtime.service.core.context import RequestContext
from webmcp_runtime.service.operations.admin import collect_statistics
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.service.sessions.snapshots import build_tab_snapshot, list_page_errors


@dataclass
class _ObservedTab:
    managed: ManagedSession
    tab: LocalTab
    stop_observing: Callable[[], None]
    sent_tools_version: int = -1
    sent_state: object = None


class StateReplicator:
    """Computes one client's state notifications.

    The connection sends them before its next response, so the client sees the effects of its own requests.

    Attributes:
        needs_rescan: Set this to make the next `collect_notifications` check every session and tab.
    """

    def __init__(self, context: RequestContext, on_change: Callable[[], None]) -> None:
        self._context = context
        self._on_change = on_change
        self._tabs: dict[str, _ObservedTab] = {}
        self._changed_tab_ids: set[str] = set()
        self._sent_browser_ids: dict[ManagedSession, str | None] = {}
        self._sent_statistics: object = None
        self.needs_rescan = True

    def collect_notifications(self) -> Iterator[tuple[str, Any]]:
        """Yield the method and parameters of a notification for each change since the previous call."""
        if self.needs_rescan:
            self.needs_rescan = False
            yield from self._rescan_sessions()
        changed_ids, self._changed_tab_ids = self._changed_tab_ids, set()
        if not changed_ids:
            return
        for observed in [observed for id, observed in self._tabs.items() if id in changed_ids]:
            if not observed.managed.is_migrated and (snapshot := self._build_changed_snapshot(observed)):
                yield "tab", snapshot
            if observed.tab.closed:
                self._tabs.pop(observed.tab.id).stop_observing()

    def close(self) -> None:
        while self._tabs:
            self._tabs.popitem()[1].stop_observing()

    def _rescan_sessions(self) -> Iterator[tuple[str, Any]]:
        service, _, principal, _ = self._context
        previous = self._sent_browser_ids
        current = {managed: managed.session.browser for managed in service.directory.list_sessions(principal)}
        self._sent_browser_ids = current
        opened = {
            managed.session.id: id for managed, id in current.items() if previous.get(managed, "") != id
        }
        closed = [
            managed.session.id for managed in previous if managed not in current and not managed.is_migrated
        ]
        if opened or closed:
            yield "sessions", {"open": opened, "closed": closed}
        for managed in current:
            for tab in managed.session.tabs:
                if tab.id not in self._tabs:
                    stop_observing = tab.observe_changes(partial(self._mark_changed, tab.id))
                    self._tabs[tab.id] = _ObservedTab(managed, tab, stop_observing)
        self._changed_tab_ids.update(self._tabs)
        if principal.role == "operator" and not principal.is_forwarded:
            statistics = collect_statistics(self._context)
            if statistics != self._sent_statistics:
                self._sent_statistics = statistics
                yield "statistics", statistics

    def _mark_changed(self, tab_id: str) -> None:
        self._changed_tab_ids.add(tab_id)
        self._on_change()

    def _build_changed_snapshot(self, observed: _ObservedTab) -> wire.TabSnapshot | None:
        """Return the tab's snapshot, or None if the client already has its current state."""
        tab, revision = observed.tab, observed.tab.get_revision()
        if waiting_calls := tab.list_waiting_calls():
            self._changed_tab_ids.add(tab.id)  # No observer reports the end of a wait.
        state = (revision, waiting_calls, tab.errors()[-1:])
        if state == observed.sent_state:
            return None
        has_new_tools = observed.sent_tools_version != revision.tools_version
        include_tools = has_new_tools or not revision.has_tools or tab.closed
        observed.sent_state = state
        observed.sent_tools_version = revision.tools_version
        snapshot = build_tab_snapshot(observed.managed, tab, include_tools=include_tools)
        snapshot.errors = list_page_errors(tab) if self._context.principal.role in OWNER_ROLES else []
        snapshot.waiting_calls = [call.job_id for call in waiting_calls]
        return snapshot
