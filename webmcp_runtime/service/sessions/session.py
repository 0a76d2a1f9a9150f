"""A session with its owner and the restrictions that the service applies to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import trio

from webmcp_runtime import wire
from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.api.catalog_file import CatalogFile, build_catalog
from webmcp_runtime.errors import CatalogError, NavigationError
from webmcp_runtime.local.session import LocalSession
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.service.auth.principal import Principal, Tenant
from webmcp_runtime.service.egress.policy import normalize_web_url
from webmcp_runtime.service.errors import create_forbidden_error
from webmcp_runtime.service.sessions.approvals import ApprovalQueue
from webmcp_runtime.service.sessions.record import SavedSession, SavedTab
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.origins import get_origin_or_opaque
from webmcp_runtime.util.tasks import OwnedTasks

_MAX_TENANT_CATALOG_TOOLS = 500
_MAX_CATALOGS_PER_TAB = 1000


@dataclass(eq=False)
class ManagedSession:
    """A session that the service has opened.

    Attributes:
        opened_at: The Unix time at which the session was first opened, on any node.
        tasks: Runs the egress proxy.
        is_egress_filtered: The pages connect through an egress proxy, and load only http and https URLs.
        is_persistent: The session may be saved. False for a static tab's, and during a restore.
        is_migrated: The session has closed on this node, and continues on another.
        first_tab_id: The id for the next tab, if the session is new and has never had a tab.
        denial_reason: Why the egress proxy last denied a connection.
        catalogs: Each catalog and its serialized form, by tab id and catalog id. The id of the catalog that
            a tab was opened with is None.
    """

    session: LocalSession
    tenant: Tenant | None
    settings: wire.SessionSettings
    opened_at: float
    tasks: OwnedTasks
    is_egress_filtered: bool
    is_persistent: bool
    is_migrated: bool = False
    save_lock: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)
    saved_hash: int | None = None
    first_tab_id: str | None = None
    denial_reason: str | None = None
    catalogs: dict[str, dict[str | None, tuple[Catalog, CatalogFile]]] = field(default_factory=dict)
    approvals: ApprovalQueue = field(default_factory=ApprovalQueue)

    def is_accessible_by(self, principal: Principal) -> bool:
        return principal.can_access(self.session.id, self.tenant.id if self.tenant else None)

    def validate_url(self, principal: Principal, url: str) -> str:
        """Return the URL to load for ``url``, or raise if ``principal`` may not load it in this session."""
        if self.is_egress_filtered or principal.role != "operator":
            url = normalize_web_url(url)
        if self.tenant is not None:
            self.tenant.check_origin(get_origin_or_opaque(url))
        return url

    @contextmanager
    def report_egress_denial(self) -> Iterator[None]:
        """Replace the browser's generic proxy error in a failed navigation with the egress proxy's reason."""
        self.denial_reason = None
        try:
            yield
        except NavigationError:
            if self.denial_reason is not None:
                raise create_forbidden_error(self.denial_reason) from None
            raise

    def store_catalog(self, tab_id: str, id: str | None, catalog_file: CatalogFile) -> Catalog:
        """Build a catalog, and record ``catalog_file`` for saving. The tab is not changed."""
        slots = self.catalogs.setdefault(tab_id, {})
        other_files = [other_file for other_id, (_, other_file) in slots.items() if other_id != id]
        if len(other_files) >= _MAX_CATALOGS_PER_TAB:
            raise CatalogError(f"A tab is limited to {_MAX_CATALOGS_PER_TAB:,} catalogs")
        catalog = self.build_catalog(catalog_file, sum(len(other_file.tools) for other_file in other_files))
        slots[id] = (slots[id][0] if id in slots else catalog, catalog_file)
        return catalog

    def build_catalog(self, catalog_file: CatalogFile, other_tool_count: int = 0) -> Catalog:
        """Build a catalog, or raise ``ValueError`` if it exceeds the limits that apply to tenants."""
        if self.tenant is not None:
            if other_tool_count + len(catalog_file.tools) > _MAX_TENANT_CATALOG_TOOLS:
                raise ValueError(f"A tenant's tab is limited to {_MAX_TENANT_CATALOG_TOOLS} catalog tools")
            # A regular expression would run in the service's process, and its running time is unbounded.
            matchers = [(tool.match, tool.target, tool.fields) for tool in catalog_file.tools]
            if b'{"pattern":"' in encode_json(matchers):
                raise ValueError("A tenant's catalog cannot have a pattern in match, target or fields")
        return build_catalog(catalog_file)

    def build_record(self) -> SavedSession:
        """Return the stored form of the session, and drop the catalogs of closed tabs."""
        tabs = self.session.tabs
        self.catalogs = {tab.id: self.catalogs[tab.id] for tab in tabs if tab.id in self.catalogs}
        return SavedSession(
            self.session.id,
            self.tenant.id if self.tenant else None,
            self.settings,
            self.opened_at,
            self.session.get_checkpoint(),
            [self._build_tab_record(tab) for tab in tabs],
            sorted(self.session.header_origins),
        )

    def _build_tab_record(self, tab: LocalTab) -> SavedTab:
        files = {id: catalog_file for id, (_, catalog_file) in self.catalogs.get(tab.id, {}).items()}
        files_by_id = {id: catalog_file for id, catalog_file in files.items() if id is not None}
        return SavedTab(tab.id, tab.safe_url, files.get(None), tab.would_reset(), files_by_id)
