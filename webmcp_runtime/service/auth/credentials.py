"""Creates, revokes and authenticates keys and session tokens."""

import hashlib
import hmac
import secrets
import time

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.events import EventHub
from webmcp_runtime.service.auth.principal import OPERATOR, Principal, Role, Tenant
from webmcp_runtime.service.egress.policy import EgressPolicy
from webmcp_runtime.service.errors import create_not_found_error
from webmcp_runtime.service.storage.interface import Store
from webmcp_runtime.util.log import get_logger

_TOKEN_ROLES: tuple[Role, ...] = ("agent", "viewer")


class _StoredKey(msgspec.Struct):
    info: wire.KeyInfo
    hash: str


def _hash_secret(secret: str) -> str:
    """Hash with SHA-256. Keys are long and random, so a slow hash function is unnecessary."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _sign_claim(token_key: bytes, role: Role, session_id: str, tenant: Tenant | None) -> str:
    claim = f"{role}.{session_id}.{tenant.id if tenant else ''}"
    return f"{claim}.{hmac.digest(token_key, claim.encode(), 'sha256').hex()[:40]}"


class CredentialRegistry:
    """Keys are stored as hashes. Session tokens are signed and are not stored.

    Attributes:
        corrupt_key_ids: The stored keys that cannot be decoded. They authenticate nobody.
    """

    def __init__(self, store: Store, operator_key: str, event_capacity: int) -> None:
        self._store = store
        self._operator_hash = _hash_secret(operator_key)
        self._event_capacity = event_capacity
        self._principals_by_hash: dict[str, Principal] = {}
        self.tenants: dict[str, Tenant] = {}
        self.corrupt_key_ids: set[str] = set()

    async def load_keys(self) -> list[Tenant]:
        """Read the keys from the store, and return the tenants whose keys have been deleted from it."""
        unseen_ids = set(self.tenants)
        bodies = await self._store.load_documents("key")
        self.corrupt_key_ids &= bodies.keys()
        for id, body in bodies.items():
            try:
                stored = msgspec.json.decode(body, type=_StoredKey)
                if stored.info.id != id:
                    raise ValueError("its id differs from the id of its row")
            except ValueError as error:
                if id not in self.corrupt_key_ids:
                    get_logger().error("key.corrupt", key=id, reason=str(error))
                self.corrupt_key_ids.add(id)
                unseen_ids.discard(id)
                continue
            if stored.info.id not in unseen_ids and stored.info.id not in self.tenants:
                self._add_tenant(stored.hash, Tenant(stored.info, EventHub(self._event_capacity)))
            unseen_ids.discard(stored.info.id)
        return [self._remove_tenant(id) for id in unseen_ids if id in self.tenants]

    async def create_key(self, request: wire.NewKey) -> wire.KeyInfo:
        EgressPolicy(request.egress)  # Validates the allowlist.
        id = f"key_{secrets.token_hex(6)}"
        info = wire.KeyInfo(**msgspec.structs.asdict(request), id=id, created=time.time())
        tenant = Tenant(info, EventHub(self._event_capacity))
        secret = f"wmk_{secrets.token_urlsafe(32)}"
        stored = _StoredKey(info, _hash_secret(secret))
        await self._store.save_document("key", id, msgspec.json.encode(stored))
        self._add_tenant(stored.hash, self.tenants.get(id, tenant))
        return msgspec.structs.replace(info, secret=secret)

    async def revoke_key(self, id: str) -> Tenant | None:
        """Delete a key, and return its tenant, or None if the stored key was corrupt."""
        if (tenant := self.tenants.get(id)) is None and id not in self.corrupt_key_ids:
            raise create_not_found_error("key", id)
        await self._store.delete_document("key", id)
        self.corrupt_key_ids.discard(id)
        return self._remove_tenant(id) if id in self.tenants else tenant

    def is_revoked(self, tenant_id: str | None) -> bool:
        """Return whether ``tenant_id`` names a key that is not in the store."""
        return (
            tenant_id is not None and tenant_id not in self.tenants and tenant_id not in self.corrupt_key_ids
        )

    def add_operator_key(self, operator_key: str) -> None:
        """Accept another operator key, during a rotation."""
        self._principals_by_hash[_hash_secret(operator_key)] = OPERATOR

    def add_node_key(self, node_key: str) -> None:
        """Accept the key with which the other nodes of a cluster forward requests."""
        self._principals_by_hash[_hash_secret(node_key)] = Principal("operator", is_forwarded=True)

    def create_token(self, role: Role, session_id: str, tenant: Tenant | None) -> str:
        return _sign_claim(self._store.token_keys[0], role, session_id, tenant)

    def authenticate(self, credential: str | None) -> Principal:
        """Return the principal of a key or token, or raise the error ``unauthorized``."""
        if not credential:
            raise WebToolError("unauthorized", "Send a key or token as `Authorization: Bearer …`.")
        credential_hash = _hash_secret(credential)
        if hmac.compare_digest(credential_hash, self._operator_hash):
            return OPERATOR
        if credential_hash in self._principals_by_hash:
            return self._principals_by_hash[credential_hash]
        match credential.split("."):
            case [role, session_id, tenant_id, _] if role in _TOKEN_ROLES:
                # The token of an unknown tenant fails the comparison, because its claim differs.
                tenant = self.tenants.get(tenant_id)
                for token_key in self._store.token_keys:
                    expected_token = _sign_claim(token_key, role, session_id, tenant)
                    if hmac.compare_digest(credential_hash, _hash_secret(expected_token)):
                        return Principal(role, tenant, session_id)
        raise WebToolError("unauthorized", "The key or token is not valid. It may have been revoked.")

    def _add_tenant(self, key_hash: str, tenant: Tenant) -> None:
        self.tenants[tenant.id] = tenant
        self._principals_by_hash[key_hash] = Principal("tenant", tenant)

    def _remove_tenant(self, id: str) -> Tenant:
        tenant = self.tenants.pop(id)
        tenant.is_revoked = True
        tenant.events.close()
        entries = self._principals_by_hash.items()
        self._principals_by_hash = {
            hash: principal for hash, principal in entries if principal.tenant is not tenant
        }
        return tenant
