"""The interface of a message transport."""

from typing import Protocol

MAX_MESSAGE_BYTES = 256 * 2**20
"""Chromium's limit on a WebSocket message. Its pipe has no limit, so the runtime applies this one."""


class Transport(Protocol):
    """Carries complete messages. Both methods raise ``ConnectionError`` after the connection closes."""

    async def send(self, messages: list[bytes]) -> None:
        """Send ``messages`` in order."""

    async def receive(self) -> list[bytes]:
        """Wait for at least one message, and return the received messages in order."""
