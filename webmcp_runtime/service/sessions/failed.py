"""A stored session that could not be restored."""

from typing import NamedTuple

from webmcp_runtime.service.auth.principal import Principal


class FailedSession(NamedTuple):
    """A session that remains in the store, where it can be listed and deleted.

    Attributes:
        tenant_id: The owner's key id. None if the operator owns the session, or the owner is unknown.
        is_corrupt: The stored session cannot be decoded, so another attempt would also fail.
    """

    id: str
    tenant_id: str | None
    reason: str
    is_corrupt: bool = False

    def is_accessible_by(self, principal: Principal) -> bool:
        return principal.can_access(self.id, self.tenant_id)
