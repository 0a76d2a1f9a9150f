"""Opens sessions and tabs within a tenant's quotas, and looks them up for an authorized principal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
import trio

from webmcp_runtime import wire
from webmcp_runtime.api.catalog_file import CatalogFile
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.local.runtime import LocalRuntime
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.service.auth.principal import Principal, Tenant
from webmcp_runtime.service.auth.quotas import Resource, build_quota_error
from webmcp_runtime.service.config import Config
from webmcp_runtime.service.egress.policy import EgressPolicy, EndpointDenylist
from webmcp_runtime.service.egress.proxy import serve_egress_proxy
from webmcp_runtime.service.errors import create_forbidden_error, create_not_found_error
from webmcp_runtime.service.sessions.failed import FailedSession
from webmcp_runtime.service.sessions.record import SavedSession
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.util.origins import OPAQUE_ORIGIN, get_origin_or_opaque
from webmcp_runtime.util.tasks import OwnedTasks


class SessionDirectory:
    """The sessions on this node. A lookup raises ``not_found`` for one that the principal cannot access.

    Attributes:
        sessions: Sessions by id. A closed session remains until `remove_closed_sessions`.
        failed_sessions: The stored sessions that this node could not restore, by id.
        cluster_endpoints: The endpoints that every egress proxy denies, besides ``service_port``.
    """

    def __init__(
        self, runtime: LocalRuntime, config: Config, nursery: trio.Nursery, service_port: int
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._nursery = nursery
        self.service_port = service_port
        self.cluster_endpoints = EndpointDenylist()
        self._tab_cache: dict[str, tuple[ManagedSession, LocalTab]] = {}
        self._opening_tenants: list[Tenant | None] = []
        self.sessions: dict[str, ManagedSession] = {}
        self.failed_sessions: dict[str, FailedSession] = {}

    def list_sessions(self, principal: Principal) -> list[ManagedSession]:
        sessions = self.sessions.values()
        return [
            managed
            for managed in sessions
            if managed.is_accessible_by(principal) and not managed.session.closed
        ]

    def get_session(self, principal: Principal, id: str) -> ManagedSession:
        managed = self.sessions.get(id)
        if managed is None or managed.session.closed or not managed.is_accessible_by(principal):
            if (failed := self.find_failed_session(principal, id)) is not None:
                raise WebToolError("unavailable", f"The session {id} was not restored: {failed.reason}")
            raise create_not_found_error("session", id)
        return managed

    def find_failed_session(self, principal: Principal, id: str) -> FailedSession | None:
        failed = self.failed_sessions.get(id)
        return failed if failed is not None and failed.is_accessible_by(principal) else None

    def get_tab(self, principal: Principal, id: str) -> tuple[ManagedSession, LocalTab]:
        if (entry := self._find_tab(principal, id)) is None:
            raise create_not_found_error("tab", id)
        return entry

    def find_session_id(self, principal: Principal, id: str) -> str | None:
        """Return the id of the open or failed session that ``id``, a session id or a tab id, refers to."""
        if id in self.failed_sessions:
            return id
        managed = self.sessions.get(id)
        if managed is None and (entry := self._find_tab(principal, id)) is not None:
            managed = entry[0]
        return managed.session.id if managed is not None and not managed.session.closed else None

    def _find_tab(self, principal: Principal, id: str) -> tuple[ManagedSession, LocalTab] | None:
        entry = self._tab_cache.get(id)
        if entry is None or entry[1].closed:
            for managed in self.list_sessions(principal):
                self._tab_cache |= {tab.id: (managed, tab) for tab in managed.session.tabs}
            entry = self._tab_cache.get(id)
        return entry if entry and not entry[1].closed and entry[0].is_accessible_by(principal) else None

    def remove_closed_sessions(self) -> list[ManagedSession]:
        """Remove closed sessions and tabs, and return the removed sessions."""
        self._tab_cache = {id: entry for id, entry in self._tab_cache.items() if not entry[1].closed}
        closed_sessions = [managed for managed in self.sessions.values() if managed.session.closed]
        for managed in closed_sessions:
            self.sessions.pop(managed.session.id).tasks.cancel()
        return closed_sessions

    async def close_tenant_sessions(self, tenant: Tenant) -> None:
        for managed in self.list_sessions(Principal("tenant", tenant)):
            await managed.session.aclose()

    async def open_session(
        self,
        tenant: Tenant | None,
        settings: wire.SessionSettings,
        storage_state: Any,
        timeout: float,
        restored: SavedSession | None = None,
    ) -> ManagedSession:
        """Open a session, with an egress proxy if it needs one. ``restored`` gives its id and age."""
        id, opened_at = (restored.id, restored.opened) if restored else (None, time.time())
        options = msgspec.structs.asdict(settings)
        del options["egress"]
        if tenant is not None and (max_idle_seconds := tenant.info.quotas.session_idle) is not None:
            options["idle_timeout"] = min(max_idle_seconds, settings.idle_timeout or max_idle_seconds)
        if settings.lifetime is not None:
            options["lifetime"] = max(0.001, settings.lifetime - (time.time() - opened_at))
        allowlist = settings.egress if tenant is None else tenant.info.egress
        tasks = OwnedTasks(self._nursery)
        managed: ManagedSession | None = None

        def on_denied(reason: str) -> None:
            if managed is not None:
                managed.denial_reason = reason
                managed.session.event_hub.publish("egress.refused", reason=reason)

        try:
            with self._reserve_session(None if id else tenant):
                if allowlist is not None:
                    if self._config.connect:
                        raise create_forbidden_error(
                            "With connect, egress cannot be filtered. Use the operator's key without egress."
                        )
                    policy = EgressPolicy(
                        [*self._config.egress, *allowlist], [self.service_port], None, self.cluster_endpoints
                    )
                    serve_proxy = partial(serve_egress_proxy, policy, settings.proxy, on_denied=on_denied)
                    options["proxy"] = await tasks.start_and_wait(serve_proxy)
                session = await self._runtime.open_session(
                    timeout=timeout, storage_state=storage_state, id=id, **options
                )
        except BaseException:
            tasks.cancel()
            raise
        is_filtered = session.is_proxy_hidden = allowlist is not None
        managed = self.sessions[session.id] = ManagedSession(
            session, tenant, settings, opened_at, tasks, is_egress_filtered=is_filtered, is_persistent=not id
        )
        if tenant is not None:
            session.limit_popups(partial(self._has_capacity, tenant, "tabs"))
            session.event_hub.forward_to(tenant.events)
            session.event_hub.publish("session.assigned", tenant=tenant.id)
        return managed

    async def open_tab(
        self,
        principal: Principal,
        managed: ManagedSession,
        url: str | None,
        catalog_file: CatalogFile | None,
        timeout: float,
        id: str | None = None,
    ) -> LocalTab:
        """Open a tab in ``managed``. ``id`` is given for a restored tab."""
        if url is not None:
            url = managed.validate_url(principal, url)
            origin = get_origin_or_opaque(url)
            if catalog_file is not None and catalog_file.origins is None and origin != OPAQUE_ORIGIN:
                # The tab may be restored at another origin, where the catalog must not apply.
                catalog_file = msgspec.structs.replace(catalog_file, origins=[origin])
        catalog = None if catalog_file is None else managed.build_catalog(catalog_file)
        self._check_quota(None if id else managed.tenant, "tabs")
        id, managed.first_tab_id = id or managed.first_tab_id, None
        with managed.report_egress_denial():
            tab = await managed.session.open_tab(url, catalog=catalog, timeout=timeout, id=id)
        if catalog is not None and catalog_file is not None:
            managed.catalogs[tab.id] = {None: (catalog, catalog_file)}
        return tab

    def _has_capacity(self, tenant: Tenant, resource: Resource) -> bool:
        sessions = [managed.session for managed in self.list_sessions(Principal("tenant", tenant))]
        if resource == "tabs":
            return sum(session.count_tabs() for session in sessions) < tenant.info.quotas.tabs
        return len(sessions) + self._opening_tenants.count(tenant) < tenant.info.quotas.sessions

    def _check_quota(self, tenant: Tenant | None, resource: Resource) -> None:
        """A restore passes ``tenant=None``, because popups on several nodes can together exceed the quota."""
        if tenant is not None and not self._has_capacity(tenant, resource):
            raise build_quota_error(tenant.info.quotas, resource)

    @contextmanager
    def _reserve_session(self, tenant: Tenant | None) -> Iterator[None]:
        self._check_quota(tenant, "sessions")
        self._opening_tenants.append(tenant)
        try:
            yield
        finally:
            self._opening_tenants.remove(tenant)
