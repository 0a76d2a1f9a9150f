"""Sends ``notifications/tools/list_changed`` when a client's tool list has changed."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import trio
from mcp.server.subscriptions import InMemorySubscriptionBus, ToolsListChanged

from webmcp_runtime.service.mcp.index import ToolIndex

# A poll costs one comparison per tab, whereas subscribing to tab events would add a cost to every call.
_POLL_INTERVAL_SECONDS = 0.2
_MAX_DELAY_SECONDS = 2.0


class ListChangeNotifier:
    """Delays a notification while a page loads, so a reload that registers the same tools sends none."""

    def __init__(self, index: ToolIndex) -> None:
        self.bus = InMemorySubscriptionBus()
        self.listener_count = 0
        self._index = index
        self._poller = trio.lowlevel.ParkingLot()
        self._last_definitions: list[dict[str, Any]] = []
        self._is_notification_pending = False

    @contextmanager
    def add_listener(self) -> Iterator[None]:
        if not self.listener_count:
            self._reset_baseline()
        self.listener_count += 1
        self._poller.unpark_all()
        try:
            yield
        finally:
            self.listener_count -= 1

    def list_tools(self) -> list[dict[str, Any]]:
        """Return the tools for a client. If it lists them during a reload, it is notified afterwards."""
        self._is_notification_pending = self._has_changes()
        self._last_definitions = self._index.list_definitions()
        return self._last_definitions

    async def notify_if_changed(self) -> None:
        if self.listener_count and self._has_changes():
            self._reset_baseline()
            await self.bus.publish(ToolsListChanged())

    async def poll_for_changes(self) -> NoReturn:
        delay_seconds = 0.0
        while True:
            if not self.listener_count:
                await self._poller.park()
            await trio.sleep(_POLL_INTERVAL_SECONDS)
            delay_seconds = delay_seconds + _POLL_INTERVAL_SECONDS if self._has_changes() else 0.0
            if delay_seconds and (delay_seconds >= _MAX_DELAY_SECONDS or self._index.is_settled()):
                delay_seconds = 0.0
                await self.notify_if_changed()

    async def relay_notifications(self, send: Callable[[], Awaitable[None]]) -> NoReturn:
        """Await ``send`` for each notification. Notifications that arrive during a send are coalesced."""
        changed = trio.Event()
        unsubscribe = self.bus.subscribe(lambda _: changed.set())
        try:
            with self.add_listener():
                while True:
                    await changed.wait()
                    changed = trio.Event()
                    await send()
        finally:
            unsubscribe()

    def _reset_baseline(self) -> None:
        self._last_definitions = self._index.list_definitions()
        self._is_notification_pending = False

    def _has_changes(self) -> bool:
        current, last = self._index.list_definitions(), self._last_definitions
        return self._is_notification_pending or (current is not last and current != last)
