"""Task lifetimes, an ordered worker pool, polling and backoff."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import trio

_MAX_IDLE_WORKERS = 256


@asynccontextmanager
async def open_background_nursery() -> AsyncIterator[trio.Nursery]:
    """Open a nursery that cancels its tasks on exit, and unwraps a group of one exception.

    Unwrapping lets a caller use ``except WebToolError`` around the block instead of ``except*``.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        single_error = group.exceptions[0]
    else:
        return
    raise single_error


@asynccontextmanager
async def open_shielded_nursery() -> AsyncIterator[trio.Nursery]:
    """Open a background nursery whose tasks keep running while a cancelled block runs its cleanup."""

    async def run_inner_nursery(task_status: trio.TaskStatus[trio.Nursery]) -> None:
        async with open_background_nursery() as nursery:
            task_status.started(nursery)
            await trio.sleep_forever()

    async with open_background_nursery() as outer_nursery:
        nursery: trio.Nursery = await outer_nursery.start(run_inner_nursery)
        nursery.cancel_scope.shield = True
        try:
            yield nursery
        finally:
            nursery.cancel_scope.cancel()


class OwnedTasks:
    """A group of tasks in a shared nursery, which the owning object can cancel together."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._scopes: set[trio.CancelScope] = set()

    def start(self, function: Callable[[], Awaitable[object]]) -> None:
        scope = trio.CancelScope()

        async def run_in_scope() -> None:
            with scope:
                await trio.lowlevel.checkpoint_if_cancelled()
                await function()
            self._scopes.remove(scope)

        self._scopes.add(scope)
        self._nursery.start_soon(run_in_scope, name=function)

    async def start_and_wait(self, function: Callable[..., Awaitable[object]]) -> Any:
        """Start ``function`` and return the value that it passes to ``task_status.started``."""
        scope = trio.CancelScope()

        async def run_in_scope(task_status: trio.TaskStatus[Any]) -> None:
            with scope:
                await function(task_status=task_status)

        self._scopes.add(scope)
        return await self._nursery.start(run_in_scope)

    def cancel(self) -> None:
        for scope in self._scopes:
            scope.cancel()


class OrderedWorkerPool:
    """Runs work items concurrently and starts them in submission order, which trio does not guarantee.

    Each worker reuses its task and cancel scope, because creating them would be a fifth of the service's cost
    per call. A work item receives the scope, and may cancel it until the item returns.
    """

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._queue: deque[Callable[[trio.CancelScope], Awaitable[object]]] = deque()
        self._idle_workers = trio.lowlevel.ParkingLot()

    def submit(self, work: Callable[[trio.CancelScope], Awaitable[object]]) -> None:
        self._queue.append(work)
        if not self._idle_workers.unpark():
            self._nursery.start_soon(self._run_worker)

    async def _run_worker(self) -> None:
        with trio.CancelScope() as scope:
            while True:
                await self._queue.popleft()(scope)
                if scope.cancel_called or len(self._idle_workers) >= _MAX_IDLE_WORKERS:
                    break
                await self._idle_workers.park()


async def wait_until(condition: Callable[[], object], interval_seconds: float = 0.02) -> None:
    """Poll ``condition`` until it is true. Use this for a rare wait on state that a hot path updates."""
    while not condition():  # noqa: ASYNC110  # An event would slow the hot path.
        await trio.sleep(interval_seconds)


def compute_backoff(attempt: int, max_seconds: float) -> float:
    """Return the exponential delay in seconds before ``attempt``. Attempt 0 has no delay."""
    return min(max_seconds, 0.05 * 2.0 ** min(attempt, 20)) if attempt else 0.0
