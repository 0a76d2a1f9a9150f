"""The rate limiter, on a virtual clock."""

import trio

from webmcp_runtime.scheduler.rate_limit import RateLimiter
from webmcp_runtime.util.timers import TimerHeap


async def test_rate_limiter_grants_at_even_intervals_in_request_order(autojump_clock, nursery):
    timers, grants = TimerHeap(), []
    nursery.start_soon(timers.run)
    limiter = RateLimiter(timers, 4)

    def acquire(name):
        if limiter.try_acquire(lambda: acquire(name)):
            grants.append((name, trio.current_time()))

    for delay_seconds, names in [(10, "abc"), (10, "de")]:
        for name in names:
            acquire(name)
        await trio.sleep(delay_seconds)
    assert grants == [("a", 0), ("b", 0.25), ("c", 0.5), ("d", 10), ("e", 10.25)]
