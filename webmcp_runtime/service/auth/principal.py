"""The identity behind a request: the operator, a tenant, or one session's agent or viewer."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Literal

import trio

from webmcp_runtime import wire
from webmcp_runtime.events import EventHub
from webmcp_runtime.service.auth.quotas import QuotaTracker
from webmcp_runtime.service.errors import create_forbidden_error
from webmcp_runtime.util.origins import parse_origin

type Role = Literal["operator", "tenant", "agent", "viewer"]

OPERATOR_ROLES: tuple[Role, ...] = ("operator",)
OWNER_ROLES: tuple[Role, ...] = ("operator", "tenant")
AGENT_ROLES: tuple[Role, ...] = (*OWNER_ROLES, "agent")
VIEWER_ROLES: tuple[Role, ...] = (*OWNER_ROLES, "viewer")
ALL_ROLES: tuple[Role, ...] = (*AGENT_ROLES, "viewer")


class Tenant:
    """A tenant's key and its quota usage.

    Attributes:
        quota_tracker: Counts the requests of the tenant and its agents.
        viewer_quota_tracker: Counts viewers separately, so that an agent cannot lock them out.
        full_page_lock: Limits the tenant to one full-page screenshot at a time.
    """

    def __init__(self, info: wire.KeyInfo, events: EventHub) -> None:
        self.info = info
        self.id = info.id
        self.origins = None if info.origins is None else frozenset(map(parse_origin, info.origins))
        self.events = events
        self.is_revoked = False
        self.full_page_lock = trio.Lock()
        self.quota_tracker = QuotaTracker(info.quotas)
        self.viewer_quota_tracker = QuotaTracker(wire.Quotas())

    def is_origin_allowed(self, origin: str) -> bool:
        return self.origins is None or origin in self.origins

    def check_origin(self, origin: str) -> None:
        if not self.is_origin_allowed(origin):
            raise create_forbidden_error(
                f"The origin {origin} is not in this key's origins. The operator can add it."
            )


@dataclass(frozen=True)
class Principal:
    """An authenticated client.

    Attributes:
        tenant: The owner of the quotas and sessions, or None for the operator's.
        session_id: The only session that an agent or a viewer can access.
        is_forwarded: Another node forwarded the request, so it must not be forwarded again.
    """

    role: Role
    tenant: Tenant | None = None
    session_id: str | None = None
    is_forwarded: bool = False

    @property
    def quota_tracker(self) -> QuotaTracker | None:
        if self.tenant is None:
            return None
        return self.tenant.viewer_quota_tracker if self.role == "viewer" else self.tenant.quota_tracker

    def can_access(self, session_id: str, tenant_id: str | None) -> bool:
        """Return whether this client may use the session ``session_id``, which ``tenant_id`` owns."""
        if self.session_id is not None:
            return self.session_id == session_id
        return self.role == "operator" or (self.tenant is not None and self.tenant.id == tenant_id)

    def reserve_slot(self) -> AbstractContextManager[None]:
        tracker = self.quota_tracker
        return nullcontext() if tracker is None or self.is_forwarded else tracker.reserve_slot()

    @property
    def name(self) -> str:
        """The ``who`` field of audit lines, and the stored owner of idempotency records."""
        return f"{self.role}:{self.session_id or (self.tenant.id if self.tenant else '')}".rstrip(":")


OPERATOR = Principal("operator")
