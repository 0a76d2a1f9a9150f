"""Rate limits: calls to one origin start at even intervals, across all tabs."""

import math
from collections.abc import Callable, Mapping
from weakref import WeakValueDictionary

import trio

from webmcp_runtime.util.timers import TimerHeap

_MAX_TIMER_LAG_SECONDS = 0.005


class RateLimiter:
    """Grants ``rate`` permits per second, in FIFO order."""

    def __init__(self, timers: TimerHeap, rate: float) -> None:
        self._timers = timers
        self._interval_seconds = 1 / rate
        self._waiters: dict[Callable[[], None], None] = {}
        self._has_permit = True
        self._next_permit_at = -math.inf

    def try_acquire(self, on_available: Callable[[], None]) -> bool:
        """Take a permit, or return false and call ``on_available`` once there is one."""
        if not self._has_permit:
            self._waiters[on_available] = None
            return False
        now = trio.current_time()
        # A slightly late timer must not reduce the rate, and an idle period must not permit a burst.
        start = self._next_permit_at if now - self._next_permit_at < _MAX_TIMER_LAG_SECONDS else now
        self._next_permit_at = start + self._interval_seconds
        self._has_permit = False
        self._timers.call_at(self._next_permit_at, self._add_permit)
        return True

    def _add_permit(self) -> None:
        self._has_permit = True
        while self._waiters and self._has_permit:
            on_available = next(iter(self._waiters))
            del self._waiters[on_available]
            on_available()


class OriginRateLimiters:
    """One `RateLimiter` for each origin that has a limit. The rate of ``*`` applies to each other origin."""

    def __init__(self, timers: TimerHeap, rates: Mapping[str, float]) -> None:
        if not all(rate > 0 for rate in rates.values()):
            raise ValueError(f"Each of rate_limits must be greater than 0 calls per second, got {rates}.")
        self._timers = timers
        self._rates = rates
        self._limiters: WeakValueDictionary[str, RateLimiter] = WeakValueDictionary()

    def get_limiter(self, origin: str) -> RateLimiter | None:
        rate = self._rates.get(origin, self._rates.get("*"))
        return None if rate is None else self._limiters.setdefault(origin, RateLimiter(self._timers, rate))
