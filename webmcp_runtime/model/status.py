"""What a tab reports about its own health."""

from enum import StrEnum
from typing import NamedTuple


class TabStatus(StrEnum):
    """The value of ``tab.state``. Calls wait while a tab is unresponsive, recovering or moving."""

    READY = "ready"
    UNRESPONSIVE = "unresponsive"
    RECOVERING = "recovering"
    MOVING = "moving"
    FAILED = "failed"
    CLOSED = "closed"


class PageError(NamedTuple):
    """An error in a page.

    Attributes:
        time: When it occurred, as Unix time.
        kind: ``exception`` for an uncaught exception, or ``console`` for a ``console.error`` call.
        message: Its text, which the page wrote and which is untrusted.
    """

    time: float
    kind: str
    message: str
