"""A timer heap that runs all of its callbacks in one task.

A cancel scope for each call's deadline would cost more than the rest of the call.
"""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import trio

type Timer = list[Any]
"""``[deadline, sequence number, callback or None]``: a list, so that the heap compares it in C."""


class TimerHeap:
    """Calls each callback at its deadline on the trio clock, while a task executes `run`."""

    def __init__(self) -> None:
        self._heap: list[Timer] = []
        self._sequence_numbers = itertools.count()
        self._cancelled_count = 0
        self._sleep_scope = trio.CancelScope()
        self._wake_at = math.inf

    def call_at(self, deadline: float, callback: Callable[[], object]) -> Timer:
        timer = [deadline, next(self._sequence_numbers), callback]
        heapq.heappush(self._heap, timer)
        if deadline < self._wake_at:
            self._wake_at = self._sleep_scope.deadline = deadline
        return timer

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self.call_at(trio.current_time() + seconds, callback)

    def cancel(self, timer: Timer | None) -> None:
        """Cancel ``timer``. Do nothing if it is None, has fired or is already cancelled."""
        if timer is None or timer[2] is None:
            return
        timer[2] = None
        self._cancelled_count += 1
        if self._cancelled_count > 256 and 2 * self._cancelled_count > len(self._heap):
            self._heap[:] = [entry for entry in self._heap if entry[2] is not None]
            heapq.heapify(self._heap)
            self._cancelled_count = 0

    async def run(self) -> NoReturn:
        heap = self._heap
        while True:
            self._wake_at = heap[0][0] if heap else math.inf
            with trio.CancelScope(deadline=self._wake_at) as self._sleep_scope:
                await trio.sleep_forever()
            now = trio.current_time()
            while heap and heap[0][0] <= now:
                timer = heapq.heappop(heap)
                callback, timer[2] = timer[2], None
                if callback is None:
                    self._cancelled_count -= 1
                else:
                    callback()
