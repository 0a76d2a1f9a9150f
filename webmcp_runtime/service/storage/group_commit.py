"""Runs SQLite transactions in a worker thread, so that an fsync does not block the event loop."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import trio


@dataclass
class _Operation:
    function: Callable[[], Any]
    is_transactional: bool
    is_finished: bool = False
    result: Any = None
    error: Exception | None = None


class GroupCommitter:
    """Runs operations in call order. Those that queue during a commit share the next transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._queue: list[_Operation] = []
        self._lock = trio.StrictFIFOLock()
        self._thread_limiter = trio.CapacityLimiter(1)  # Slow DNS lookups can exhaust the default limiter.

    async def run_operation[T](self, function: Callable[[], T], *, is_transactional: bool = True) -> T:
        """Call ``function``, and return its result after the commit. Callers resume in call order.

        This cannot be cancelled, because the caller must learn whether its write was committed.

        Args:
            is_transactional: False for a statement that cannot run in a transaction, such as a checkpoint.
        """
        self._queue.append(operation := _Operation(function, is_transactional))
        with trio.CancelScope(shield=True):
            async with self._lock:
                if not operation.is_finished:
                    batch, self._queue = self._queue, []
                    await trio.to_thread.run_sync(self._run_batch, batch, limiter=self._thread_limiter)
        if operation.error is not None:
            raise operation.error
        result: T = operation.result
        return result

    def _run_batch(self, batch: list[_Operation]) -> None:
        can_group = len(batch) > 1 and all(operation.is_transactional for operation in batch)
        if not can_group or self._commit_operations(batch) is not None:
            # Commit separately, so that an error affects only the operation that caused it.
            for operation in batch:
                operation.error = self._commit_operations([operation])
        for operation in batch:
            operation.is_finished = True

    def _commit_operations(self, operations: list[_Operation]) -> Exception | None:
        """Run ``operations`` in one transaction. Return the exception that rolled it back, if any."""
        try:
            with self._database:
                if operations[0].is_transactional:
                    self._database.execute("BEGIN")
                for operation in operations:
                    operation.result = operation.function()
        except Exception as error:
            return error
        return None
