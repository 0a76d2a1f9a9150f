"""The scheduler's side of settling, in which a row's outcome is held until the page has applied the call."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import trio

from webmcp_runtime.model.result import Outcome

type ToolDigests = Mapping[str, frozenset[str]]


class TabSummary:
    """The state of a tab that every call reads or writes. They are plain attributes because that path is hot.

    Attributes:
        url: The URL of the top document, or of the last one while the tab has none.
        version: Increases with each change to the tool set.
    """

    def __init__(self) -> None:
        self.url = "about:blank"
        self.version = 0
        self.last_call_ended_at = -math.inf

    def get_tool_digests(self) -> ToolDigests:
        """Return the digests of the live tools by name. The same object is returned until a tool changes."""
        return frozendict()


class SettlingRow(NamedTuple):
    """The outcome of a row that the page is still applying."""

    outcome: Outcome
    started_at: float
    scope: trio.CancelScope


class SettlingState:
    """The part of a `Batch` that its `Settler` uses. As a base class it costs no allocation for each call.

    Attributes:
        should_settle: The rows have side effects, and the caller waits until the page has applied them.
        tool_digests: The tab's tools when the running row started.
        tool_version: The tab's ``version`` at that time.
        is_watched: The settler observes the page for this batch.
        is_unsettled: The running row may have left work pending in the page.
        epoch: The id by which the page attributes work to this batch, or 0 if it tracks none.
        request_sequence: The request monitor's sequence number when the batch started, if it is enabled.
    """

    def __init__(self, page: TabSummary, should_settle: bool) -> None:
        self.should_settle = should_settle
        self.tool_digests = page.get_tool_digests()
        self.tool_version = page.version
        self.is_watched = False
        self.is_unsettled = False
        self.epoch = 0
        self.request_sequence: int | None = None
        self.settling_row: SettlingRow | None = None

    def mark_unsettled(self) -> None:
        self.is_unsettled = True


class Settler[BatchT: SettlingState](Protocol):
    """Waits until a page has applied a call."""

    def watch_batch(self, batch: BatchT, *, is_direct: bool = False) -> None:
        """Start observing the page. Call this before ``batch`` first executes code in the page.

        Args:
            is_direct: The batch is sent on the direct lane, whose page script starts observing by itself.
        """

    def try_finalize_outcome(self, batch: BatchT, outcome: Outcome) -> bool:
        """Return false if the running row must settle first. Called only if it may have had effects."""

    def start_settling(self, batch: BatchT, scope: trio.CancelScope) -> None:
        """Wait inside ``scope`` in the background, then call ``batch.finish_settling``."""

    def record_effects(self, batch: BatchT, outcome: Outcome) -> None:
        """Add the page's URL and tool changes to ``outcome``, if it is a result."""
