"""Events, and their delivery to consumers that may be slow."""

import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

import msgspec
import trio


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """A change in a browser, session, tab, tool or call.

    Attributes:
        type: The kind of event, such as ``tool.added``. It determines the keys of ``data``.
        time: When it occurred, as Unix time.
        session: The id of the session, if the event belongs to one. Likewise ``tab`` and ``frame``.
        tool: The name of the tool, if the event belongs to one.
    """

    type: str
    time: float
    session: str | None = None
    tab: str | None = None
    tool: str | None = None
    frame: str | None = None
    data: dict[str, Any] = {}


class EventStream:
    """An async iterator of events, which ends when its source does.

    When its buffer is full, the oldest events are dropped, and one ``missed`` event reports their count.
    """

    def __init__(self, capacity: int) -> None:
        self._buffer: deque[Event] = deque(maxlen=capacity)
        self._missed_count = 0
        self._is_closed = False
        self._readers = trio.lowlevel.ParkingLot()

    def put(self, event: Event) -> None:
        if len(self._buffer) == self._buffer.maxlen:
            self._missed_count += 1
        self._buffer.append(event)
        self._readers.unpark_all()

    def close(self) -> None:
        self._is_closed = True
        self._readers.unpark_all()

    def take_ready(self) -> list[Event]:
        """Remove and return the buffered events, or none if a ``missed`` event must be delivered first."""
        ready = [] if self._missed_count else list(self._buffer)
        if ready:
            self._buffer.clear()
        return ready

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        await trio.lowlevel.checkpoint()
        while not self._buffer:
            if self._is_closed:
                raise StopAsyncIteration
            await self._readers.park()
        if self._missed_count:
            count, self._missed_count = self._missed_count, 0
            return Event("missed", time.time(), data={"count": count})
        return self._buffer.popleft()


class EventHub:
    """Publishes the events of a runtime, session or tab, to its own streams and its parent's.

    Attributes:
        subscriber_lists: A hot path tests ``any(subscriber_lists)`` before it builds an event.
    """

    def __init__(self, capacity: int, parent: EventHub | None = None, **source: str) -> None:
        self._capacity = capacity
        self._source: dict[str, str] = source if parent is None else parent._source | source
        self._streams: list[EventStream] = []
        self.subscriber_lists: list[list[EventStream]] = [
            self._streams,
            *(parent.subscriber_lists if parent else ()),
        ]
        self._is_closed = False

    def create_child(self, **source: str) -> EventHub:
        return EventHub(self._capacity, self, **source)

    def forward_to(self, other: EventHub) -> None:
        """Also publish to the streams of ``other``, from this hub and from the children created later."""
        self.subscriber_lists.append(other._streams)

    def publish(self, type: str, /, tool: str | None = None, frame: str | None = None, **data: Any) -> None:
        if any(self.subscriber_lists):
            event = Event(type, time.time(), tool=tool, frame=frame, data=data, **self._source)
            for streams in self.subscriber_lists:
                for stream in streams:
                    stream.put(event)

    @asynccontextmanager
    async def subscribe(self) -> AsyncIterator[EventStream]:
        stream = EventStream(self._capacity)
        if self._is_closed:
            stream.close()
        self._streams.append(stream)
        try:
            yield stream
        finally:
            self._streams.remove(stream)
            stream.close()

    def close(self) -> None:
        self._is_closed = True
        for stream in self._streams:
            stream.close()
