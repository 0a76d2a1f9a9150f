"""Opens ``state.sqlite``: its schema, its settings and the repair of unreadable documents."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from webmcp_runtime.service.config import ConfigError
from webmcp_runtime.util.log import get_logger

_SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE documents (kind TEXT, id TEXT, body BLOB NOT NULL, PRIMARY KEY (kind, id));
CREATE TABLE records (
    owner TEXT, key TEXT, request TEXT NOT NULL, created REAL NOT NULL, status INTEGER, answer BLOB,
    PRIMARY KEY (owner, key)
);
CREATE INDEX records_by_age ON records (created);
CREATE INDEX large_answers ON records (owner, created) WHERE length(answer) > 4096;
PRAGMA user_version = {_SCHEMA_VERSION};
COMMIT;
"""
# This document marks a database that has no remains of the rows that release 0.1.0 deleted.
_ERASED_MARKER = "INSERT OR IGNORE INTO documents VALUES ('erased', '', x'')"


@contextmanager
def open_database(directory: str | None) -> Iterator[tuple[sqlite3.Connection, bytes]]:
    """Yield a connection and the key that signs tokens. If ``directory`` is None, the database is temporary.

    Raises:
        ConfigError: The database is inaccessible, locked, corrupt beyond repair or of an unknown format.
    """
    path = "" if directory is None else Path(directory, "state.sqlite")
    try:
        if isinstance(path, Path):
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            path.touch(0o600)
        database = sqlite3.connect(path, isolation_level=None, timeout=0, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(f"Cannot use the state directory {directory}: {error}.") from None
    with closing(database):
        try:
            _initialize_database(database)
            token_key = _load_token_key(database)
            truncate_wal(database)  # The last process may have exited between a deletion and its checkpoint.
        except (sqlite3.Error, UnicodeDecodeError) as error:
            reason = "another service is using it" if "locked" in str(error) else error
            raise ConfigError(f"Cannot use {path}: {reason}.") from None
        yield database, token_key


def truncate_wal(database: sqlite3.Connection) -> None:
    """Checkpoint and empty the write-ahead log, which contains earlier versions of each page."""
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _initialize_database(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    version = database.execute("PRAGMA user_version").fetchone()[0]
    if version > _SCHEMA_VERSION:
        raise sqlite3.Error(f"its schema version {version} is from a later release. Upgrade webmcp-runtime")
    if not version and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise sqlite3.Error("it is another program's database")
    for setting in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
        database.execute(f"PRAGMA {setting}").fetchall()
    if not version:
        database.executescript(_SCHEMA)
        database.execute(_ERASED_MARKER)
    elif _needs_rebuild(database):
        _rebuild_database(database)


def _load_token_key(database: sqlite3.Connection) -> bytes:
    query = "SELECT CAST(body AS BLOB) FROM documents WHERE kind = 'secret' AND length(body)"
    if (row := database.execute(query).fetchone()) is not None:
        return bytes(row[0])
    token_key = secrets.token_bytes(32)
    database.execute("INSERT OR REPLACE INTO documents VALUES ('secret', '', ?)", (token_key,))
    return token_key


def _needs_rebuild(database: sqlite3.Connection) -> bool:
    is_intact = database.execute("PRAGMA integrity_check(documents)").fetchall() == [("ok",)]
    return not (is_intact and database.execute("SELECT 1 FROM documents WHERE kind = 'erased'").fetchall())


def _rebuild_database(database: sqlite3.Connection) -> None:
    """Replace the contents with a copy that has no free pages, and an empty body for each unreadable one.

    SQLite can neither delete nor vacuum a row with a corrupt page. An unreadable idempotency record raises,
    because its request could run again without it.
    """
    with closing(sqlite3.connect("", isolation_level=None)) as copy:
        copy.executescript(_SCHEMA)
        copy.execute("BEGIN")
        query = "SELECT rowid, kind, id FROM documents NOT INDEXED ORDER BY rowid"
        for rowid, kind, id in database.execute(query).fetchall():
            try:
                query = "SELECT CAST(coalesce(body, '') AS BLOB) FROM documents WHERE rowid = ?"
                [(body,)] = database.execute(query, (rowid,))
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_CORRUPT:
                    raise
                get_logger().error("store.document_corrupt", kind=kind, id=id)
                body = b""
            copy.execute("INSERT INTO documents VALUES (?, ?, ?)", (kind, id, pad_body(kind, body)))
        records = database.execute("SELECT * FROM records")
        copy.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", records)
        copy.execute(_ERASED_MARKER)
        copy.execute("COMMIT")
        copy.backup(database)


def pad_body(kind: str, body: bytes) -> bytes:
    """Prefix a session's JSON with one page of whitespace, which moves its contents to overflow pages.

    ``secure_delete`` zeroes a freed overflow page, but not the stale copy of a row that rebalancing leaves
    in a B-tree page.
    """
    return b" " * 4096 + body.lstrip(b" ") if kind == "session" else body
