"""Starts each tab's requests in their order of arrival, although some must write a record first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import trio


@dataclass
class _TabQueue:
    hold_count: int = 0
    lock: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)
    released: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot)


class RequestSequencer:
    """A request awaits `wait_for_turn`, and must then either start or call `hold_turn` before it yields.

    Attributes:
        queues: The tabs that have a held turn or a waiting request. It is usually empty.
    """

    def __init__(self) -> None:
        self.queues: dict[str, _TabQueue] = {}

    async def wait_for_turn(self, tab_id: str | None) -> None:
        """Wait until the tab's earlier requests have started. If they have, this does not yield."""
        if tab_id is None or (queue := self.queues.get(tab_id)) is None:
            return
        try:
            async with queue.lock:
                while queue.hold_count:
                    await queue.released.park()
        finally:
            self._remove_if_empty(tab_id)

    def hold_turn(self, tab_id: str | None) -> Callable[[], None]:
        """Make the tab's later requests wait until the returned function is called."""
        if tab_id is None:
            return lambda: None
        self.queues.setdefault(tab_id, _TabQueue()).hold_count += 1
        return partial(self._release_turn, tab_id)

    def _release_turn(self, tab_id: str) -> None:
        queue = self.queues[tab_id]
        queue.hold_count -= 1
        queue.released.unpark_all()
        self._remove_if_empty(tab_id)

    def _remove_if_empty(self, tab_id: str) -> None:
        if (queue := self.queues.get(tab_id)) and not queue.hold_count and not queue.lock.locked():
            del self.queues[tab_id]
