"""The store of a single node, in SQLite."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.options import MIB
from webmcp_runtime.service.storage.database import open_database, pad_body, truncate_wal
from webmcp_runtime.service.storage.group_commit import GroupCommitter
from webmcp_runtime.service.storage.health import StoreHealth
from webmcp_runtime.service.storage.interface import RECORD_TTL_SECONDS, DocumentKind, IdempotencyRecord

_MAX_RESPONSE_BYTES_PER_OWNER = 256 * MIB
_UPSERT_DOCUMENT = "INSERT INTO documents VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body"
_WAL_SUBJECT = "wal"


class SqliteStore:
    """A `Store` whose methods take effect and return in call order, and cannot be cancelled.

    A durable store syncs each write to disk in a worker thread. A temporary one never yields.
    """

    def __init__(self, database: sqlite3.Connection, token_key: bytes, *, is_durable: bool) -> None:
        self.token_keys = [token_key]
        self.health = StoreHealth()
        self._database = database
        self._committer = GroupCommitter(database) if is_durable else None
        self._running_records: set[tuple[str, str]] = set()

    async def load_documents(self, kind: DocumentKind) -> dict[str, bytes]:
        query = "SELECT id, CAST(body AS BLOB) FROM documents WHERE kind = ? ORDER BY rowid"
        return dict(await self._execute(query, kind))

    async def save_document(self, kind: DocumentKind, id: str, body: bytes) -> None:
        subject = _get_subject(kind, id)
        await self._execute(_UPSERT_DOCUMENT, kind, id, pad_body(kind, body), subject=subject)
        self.health.clear_failure(subject)

    async def delete_document(self, kind: DocumentKind, id: str) -> None:
        statement = "DELETE FROM documents WHERE kind = ? AND id = ? RETURNING 1"
        is_deleted = bool(await self._execute(statement, kind, id))
        if kind == "session":
            self.health.clear_failure(_get_subject(kind, id))
        if is_deleted:
            await self._try_truncate_wal()

    async def claim_record(self, owner: str, key: str, request_digest: str) -> IdempotencyRecord | None:
        def insert_or_select() -> list[Any]:
            statement = "INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, NULL, NULL)"
            cursor = self._database.execute(statement, (owner, key, request_digest, time.time()))
            return [] if cursor.rowcount else self._select_record(owner, key)

        record = self._decode_record(owner, key, await self._run_operation(insert_or_select))
        if record is None:
            self._running_records.add((owner, key))
        return record

    async def find_record(self, owner: str, key: str) -> IdempotencyRecord | None:
        rows = await self._run_operation(partial(self._select_record, owner, key))
        return self._decode_record(owner, key, rows)

    async def finish_record(self, owner: str, key: str, status: int, body: bytes) -> None:
        statement = "UPDATE records SET status = ?, answer = ? WHERE owner = ? AND key = ?"
        try:
            await self._execute(statement, status, body, owner, key)
        finally:
            self._running_records.discard((owner, key))

    async def release_record(self, owner: str, key: str) -> None:
        try:
            await self._execute("DELETE FROM records WHERE owner = ? AND key = ?", owner, key)
        finally:
            self._running_records.discard((owner, key))

    async def run_maintenance(self) -> None:
        """Delete expired records, evict each owner's oldest large response bodies, and retest a failure."""
        await self._execute("DELETE FROM records WHERE created < ?", time.time() - RECORD_TTL_SECONDS)
        # Keep the record of an evicted body, so that the request still runs at most once.
        await self._execute(
            """UPDATE records SET answer = NULL WHERE rowid IN (SELECT id FROM (
                SELECT rowid AS id,
                    sum(length(answer)) OVER (PARTITION BY owner ORDER BY created DESC) AS total_bytes
                FROM records INDEXED BY large_answers WHERE length(answer) > 4096) WHERE total_bytes > ?)""",
            _MAX_RESPONSE_BYTES_PER_OWNER,
        )
        if self.health.failure_reason is not None:
            # A node that is not ready receives no requests, so only this write can detect a recovery.
            await self._try_truncate_wal()
            await self._execute(_UPSERT_DOCUMENT, "probe", "", b"%d" % time.time_ns() * 1000)
            self.health.clear_failure()

    async def _try_truncate_wal(self) -> None:
        """Erase deleted rows from the write-ahead log. After a failure, `run_maintenance` retries."""
        try:
            truncate = partial(truncate_wal, self._database)
            await self._run_operation(truncate, _WAL_SUBJECT, is_transactional=False)
        except WebToolError:
            return
        self.health.clear_failure(_WAL_SUBJECT)

    def _select_record(self, owner: str, key: str) -> list[Any]:
        query = "SELECT request, status, answer FROM records WHERE owner = ? AND key = ?"
        return self._database.execute(query, (owner, key)).fetchall()

    def _decode_record(self, owner: str, key: str, rows: list[Any]) -> IdempotencyRecord | None:
        if not rows:
            return None
        [(request_digest, status, body)] = rows
        is_running = status is None and (owner, key) in self._running_records
        return IdempotencyRecord(request_digest, status, body, is_running)

    async def _execute(self, statement: str, *values: object, subject: str = "") -> list[Any]:
        return await self._run_operation(
            lambda: self._database.execute(statement, values).fetchall(), subject
        )

    async def _run_operation[T](
        self, function: Callable[[], T], subject: str = "", *, is_transactional: bool = True
    ) -> T:
        """Call ``function``. Record a database error under ``subject``, and raise it as ``no_store``."""
        try:
            if self._committer is None:
                return function()
            return await self._committer.run_operation(function, is_transactional=is_transactional)
        except sqlite3.DatabaseError as error:
            reason = f"The service cannot use its database: {error}."
            self.health.record_failure(reason, subject)
            raise WebToolError("no_store", reason, retryable=True) from None


def _get_subject(kind: DocumentKind, id: str) -> str:
    """Return the `StoreHealth` subject of a save. Only a session's save is retried until it succeeds."""
    return f"session:{id}" if kind == "session" else ""


@contextmanager
def open_sqlite_store(directory: str | None) -> Iterator[SqliteStore]:
    """Open ``state.sqlite`` in ``directory``, or a temporary database if ``directory`` is None.

    Raises:
        ConfigError: See `open_database`.
    """
    with open_database(directory) as (database, token_key):
        yield SqliteStore(database, token_key, is_durable=directory is not None)
