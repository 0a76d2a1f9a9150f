"""Timers on a virtual clock."""

import random

import trio
import trio.testing

from webmcp_runtime.util.timers import TimerHeap


async def test_timers_mostly_cancelled_fire_on_time_and_are_compacted(autojump_clock, nursery):
    timers, generator, fired, expected = TimerHeap(), random.Random(0), [], []
    nursery.start_soon(timers.run)
    for index in range(5_000):
        time = generator.randint(1, 50)
        timer = timers.call_at(time, lambda index=index: fired.append((trio.current_time(), index)))
        if index % 50:
            timers.cancel(timer)
            timers.cancel(timer)
        else:
            expected.append((time, index))
    assert len(timers._heap) < 500
    await trio.sleep(50)
    await trio.testing.wait_all_tasks_blocked()
    assert fired == sorted(expected) and not timers._heap
