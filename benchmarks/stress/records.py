"""The two records of a round that are compared: the callers' outcomes and the pages' logs."""

from typing import Literal

import msgspec

from webmcp_runtime import CallResult, WebToolError

type ToolBehavior = Literal[
    "return", "throw", "delay", "hang", "ignore_abort", "reregister", "schedule_navigation", "navigate"
]
"""A key of `behaviors` in page.js."""

type LogEntry = tuple[Literal["start", "end", "register", "navigate", "timer"], str, int]
"""The event type, the tool name and the call id."""

type CallerOutcome = CallResult | WebToolError | Literal["trio cancellation"]


class CallRecord(msgspec.Struct):
    """One ``call``, or one row of a ``call_many``.

    Attributes:
        id: Unique within the run. Within a round, ids increase in submission order.
        has_short_timeout: Whether the timeout is short enough that it may expire.
        previous_row_id: The id of the previous row, if this is a ``call_many`` with ``stop_on_error``.
        outcomes: What the caller received. Any length other than 1 is a violation.
    """

    id: int
    tool: str
    behavior: ToolBehavior
    has_short_timeout: bool = False
    previous_row_id: int | None = None
    outcomes: list[CallerOutcome] = []


class DocumentLog(msgspec.Struct):
    """The log of one document. ``final_length`` is None until the document's ``pagehide`` event."""

    index: int
    entries: list[LogEntry]
    final_length: int | None


class TabLogs(msgspec.Struct):
    """The logs of one tab. Each document increments ``document_count`` before it registers a tool."""

    document_count: int
    documents: list[DocumentLog]
