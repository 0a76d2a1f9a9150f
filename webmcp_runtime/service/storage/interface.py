"""The storage interface, which SQLite implements for one node and Redis for a cluster."""

from typing import Literal, NamedTuple, Protocol

from webmcp_runtime.service.storage.health import StoreHealth

type DocumentKind = Literal["key", "session"]

RECORD_TTL_SECONDS = 24 * 3600


class IdempotencyRecord(NamedTuple):
    """A request that has started.

    Attributes:
        status: The HTTP status, or None if the request has not finished.
        body: The response body, or None if the request has not finished or the body was evicted.
        is_running: A node is still executing the request.
    """

    request_digest: str
    status: int | None
    body: bytes | None
    is_running: bool = False


class Store(Protocol):
    """Documents by kind and id, and idempotency records by owner and key.

    Every method raises ``WebToolError`` with the code ``no_store`` if the store is unavailable.
    """

    health: StoreHealth

    @property
    def token_keys(self) -> list[bytes]:
        """The HMAC keys that verify session tokens. The first one signs them."""

    async def load_documents(self, kind: DocumentKind) -> dict[str, bytes]:
        """Return the bodies by id. A body can be corrupt."""

    async def save_document(self, kind: DocumentKind, id: str, body: bytes) -> None: ...

    async def delete_document(self, kind: DocumentKind, id: str) -> None: ...

    async def claim_record(self, owner: str, key: str, request_digest: str) -> IdempotencyRecord | None:
        """Atomically create a record and return None, or return the existing record."""

    async def find_record(self, owner: str, key: str) -> IdempotencyRecord | None: ...

    async def finish_record(self, owner: str, key: str, status: int, body: bytes) -> None: ...

    async def release_record(self, owner: str, key: str) -> None:
        """Delete a claimed record, so that ``key`` can be used again."""

    async def run_maintenance(self) -> None:
        """Do the store's periodic work, such as deleting expired records."""
