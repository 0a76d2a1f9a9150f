"""The SQLite store, without a browser."""

import random
import re
import sqlite3
import threading
from contextlib import closing

import pytest
import trio
import trio.testing

from tests.support.service import start_service
from webmcp_runtime.service.config import ConfigError
from webmcp_runtime.service.storage.database import open_database
from webmcp_runtime.service.storage.group_commit import GroupCommitter
from webmcp_runtime.service.storage.sqlite import SqliteStore, open_sqlite_store


@pytest.mark.parametrize(
    ("script", "cause"),
    [("PRAGMA user_version = 2", "later release"), ("CREATE TABLE t (a)", "other program")],
)
async def test_service_with_unknown_database_raises_without_modifying_it(tmp_path, script, cause):
    path = tmp_path / "state.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)
    original_bytes = path.read_bytes()
    with pytest.raises(ConfigError, match=cause):
        async with start_service(state_dir=str(tmp_path)):
            pass
    assert path.read_bytes() == original_bytes


def read_directory(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())


async def test_deleted_sessions_of_any_size_leave_no_bytes_on_disk(tmp_path):
    generator, stored_ids = random.Random(1), set()
    with open_sqlite_store(tmp_path) as store:
        for _ in range(400):
            id = generator.randrange(60)
            body = b"<%d>" % id * generator.choice([20, 90, 250, 3000]) + b"." * generator.randrange(99)
            await store.save_document("session", str(id), body)
            stored_ids.add(id)
        for id in generator.sample(sorted(stored_ids), len(stored_ids)):
            await store.delete_document("session", str(id))
            stored_ids.remove(id)
            assert set(map(int, re.findall(rb"<(\d+)>", read_directory(tmp_path)))) == stored_ids


def test_opening_database_of_earlier_release_erases_its_deleted_rows(tmp_path):
    with open_database(tmp_path) as (database, token_key):
        database.execute("PRAGMA secure_delete = FAST")
        database.execute("INSERT INTO documents VALUES ('session', 'a', ?)", (b"cookie" * 9000,))
        database.execute("DELETE FROM documents WHERE kind IN ('session', 'erased')")
    assert b"cookie" in read_directory(tmp_path)
    with open_sqlite_store(tmp_path) as store:
        assert b"cookie" not in read_directory(tmp_path)
        assert store.token_keys == [token_key]


async def test_store_with_zeroed_page_loads_other_rows_and_deletes_corrupt_one(tmp_path):
    with open_sqlite_store(tmp_path) as store:
        await store.save_document("session", "corrupt", b"x" * 40_000)
        await store.save_document("session", "intact", b"{}")
        await store.claim_record("owner", "key", "digest")
    data = bytearray((path := tmp_path / "state.sqlite").read_bytes())
    offset = data.index(b"x" * 4092) // 4096 * 4096
    data[offset : offset + 4096] = bytes(4096)
    path.write_bytes(data)
    with open_sqlite_store(tmp_path) as store:
        bodies = await store.load_documents("session")
        assert {id: body.strip() for id, body in bodies.items()} == {"corrupt": b"", "intact": b"{}"}
        await store.delete_document("session", "corrupt")
        assert list(await store.load_documents("session")) == ["intact"]
        assert await store.find_record("owner", "key") == ("digest", None, None, False)


async def test_claims_during_slow_commit_wait_for_it_and_return_in_order(tmp_path):
    is_committing, can_commit, statements, returned_keys = threading.Event(), threading.Event(), [], []

    def block_commit(statement):
        statements.append(statement)
        if statement == "COMMIT":
            is_committing.set()
            can_commit.wait()

    async def claim_key(key):
        assert await store.claim_record("owner", key, "digest") is None
        returned_keys.append(key)

    keys = [str(index) for index in range(20)]
    with open_database(tmp_path) as (database, token_key):
        assert database.execute("PRAGMA synchronous").fetchall() == [(2,)]  # FULL syncs each commit.
        database.set_trace_callback(block_commit)
        store = SqliteStore(database, token_key, is_durable=True)
        async with trio.open_nursery() as claims:
            for key in keys:
                claims.start_soon(claim_key, key)
                await trio.testing.wait_all_tasks_blocked()
            await trio.to_thread.run_sync(is_committing.wait)
            keys_before_commit = returned_keys.copy()
            claims.cancel_scope.cancel()  # A cancelled caller still learns that it owns the key.
            can_commit.set()
        assert (keys_before_commit, returned_keys, statements.count("COMMIT")) == ([], keys, 2)
        assert (await store.find_record("owner", "0")).is_running


async def test_failing_operation_in_group_does_not_affect_the_others(tmp_path):
    with open_database(tmp_path) as (database, _):
        committer, failed_keys = GroupCommitter(database), []

        async def insert_document(id):
            try:
                statement = "INSERT INTO documents VALUES ('key', ?, '')"
                await committer.run_operation(lambda: database.execute(statement, (id,)).rowcount)
            except sqlite3.IntegrityError:
                failed_keys.append(id)

        async with trio.open_nursery() as nursery:
            for id in "abbc":
                nursery.start_soon(insert_document, id)
        rows = database.execute("SELECT id FROM documents WHERE kind = 'key' ORDER BY id").fetchall()
        assert (rows, failed_keys) == ([("a",), ("b",), ("c",)], ["b"])
