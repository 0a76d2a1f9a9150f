"""The options and services that all tabs of a runtime share."""

import secrets
from collections import Counter
from dataclasses import dataclass, field

import trio

from webmcp_runtime.model.options import Dispatch, Limits, Ordering
from webmcp_runtime.model.registry import DefinitionRegistry
from webmcp_runtime.scheduler.core import Scheduler
from webmcp_runtime.scheduler.observer import CallCounts
from webmcp_runtime.scheduler.rate_limit import OriginRateLimiters
from webmcp_runtime.util.timers import TimerHeap


@dataclass(frozen=True)
class RuntimeServices:
    """One runtime's options and services.

    Attributes:
        event_counts: The number of recoveries and migrations, by event type.
        token: The prefix of every name that is injected into a page, so that runtimes can share a browser.
    """

    nursery: trio.Nursery
    timers: TimerHeap
    scheduler: Scheduler
    registry: DefinitionRegistry
    rate_limiters: OriginRateLimiters
    limits: Limits
    dispatch: Dispatch
    ordering: Ordering
    visuals: bool = False
    call_counts: CallCounts = field(default_factory=CallCounts)
    event_counts: Counter[str] = field(default_factory=Counter)
    token: str = field(default_factory=lambda: f"webmcpRuntime_{secrets.token_hex(4)}")
