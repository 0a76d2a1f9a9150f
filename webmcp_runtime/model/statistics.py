"""A snapshot of a runtime's gauges and counters."""

from collections.abc import Mapping
from typing import Any

import msgspec


class BrowserStatistics(msgspec.Struct, frozen=True, kw_only=True):
    """The state of one browser.

    Attributes:
        id: The browser's id, as in events and ``Session.browser``.
        product: The name and version that the browser reports.
        pid: The process id, or None for a remote browser.
        age: Seconds since the runtime connected to the browser.
        sessions: The number of sessions in the browser.
        retiring: Whether the browser accepts no more sessions, and stops when it is empty.
        memory: Bytes at the last measurement. It is None unless the pool has a memory limit.
    """

    id: str
    product: str
    pid: int | None
    age: float
    sessions: int
    retiring: bool
    memory: int | None


class Statistics(msgspec.Struct, frozen=True, kw_only=True):
    """The current state of a runtime, and its counters since it started.

    Attributes:
        browsers: The connected browsers, including those that are retiring.
        sessions: The number of open sessions.
        sessions_waiting: The number of sessions that are waiting for a browser context.
        sessions_warm: The number of prewarmed browser contexts.
        tabs: The number of open tabs.
        tab_states: The number of tabs in each state.
        tools: The number of registered tools in all frames.
        definitions: The number of distinct signatures among those tools.
        calls_pending: The number of queued or running calls. A ``call_many`` counts as one.
        calls_succeeded: The total number of calls that returned a result.
        calls_failed: The total number of failed calls for each error code.
        browsers_lost: The total number of browsers that exited, hung or disconnected.
        browsers_retired: The total number of browsers that were retired.
        sessions_recovered: The total number of session recoveries after a lost browser.
        sessions_moved: The total number of session migrations from a retiring browser.
        tabs_recovered: The total number of tab recoveries.
        nodes: The nodes of the service's cluster, for a runtime from `connect_runtime`.
    """

    browsers: tuple[BrowserStatistics, ...] = ()
    sessions: int
    sessions_waiting: int = 0
    sessions_warm: int = 0
    tabs: int
    tab_states: Mapping[str, int] = {}
    tools: int
    definitions: int
    calls_pending: int
    calls_succeeded: int
    calls_failed: Mapping[str, int]
    browsers_lost: int = 0
    browsers_retired: int = 0
    sessions_recovered: int = 0
    sessions_moved: int = 0
    tabs_recovered: int = 0
    nodes: tuple[Mapping[str, Any], ...] = ()
