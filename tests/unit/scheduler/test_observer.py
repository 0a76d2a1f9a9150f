"""Counts, events and listeners of calls."""

import pytest

from tests.support.scheduler import FakeRoute, create_definition, create_observer
from webmcp_runtime.scheduler.core import Job, Scheduler
from webmcp_runtime.util.timers import TimerHeap


@pytest.fixture
async def scheduler():
    return Scheduler(TimerHeap(), queue_limit=10)


@pytest.fixture
def route():
    return FakeRoute(create_definition({"type": "object"}))


async def test_listener_receives_each_row_including_skipped_ones(scheduler, route):
    observer, outcomes = create_observer(), []
    observer.listeners.append(lambda _, outcome: outcomes.append(outcome))
    job = Job.for_rows(scheduler, observer, "t", [{}] * 3, 30, stop_on_error=True)
    job.submit(route)
    job.batch.report_result(1)
    job.batch.report_exception("an error")
    assert outcomes == await job.wait()
    assert (observer.counts.success_count, observer.counts.failure_counts) == (
        1,
        {"failed": 1, "cancelled": 1},
    )


async def test_failure_counts_with_many_site_codes_are_bounded(scheduler):
    observer = create_observer()
    for index in range(150):
        Job.for_call(scheduler, observer, "t", {}, 30).reject(f"code_{index}", "the site rejected it")
    assert (len(observer.counts.failure_counts), observer.counts.failure_counts["other"]) == (101, 50)


async def test_step_event_is_published_only_for_a_row_that_was_sent(scheduler, route):
    observer = create_observer()
    route.is_defined_tool = True
    async with observer.events.subscribe() as events:
        running, queued = jobs = [Job.for_call(scheduler, observer, "t", {}, 30) for _ in range(2)]
        for job in jobs:
            job.submit(route)
        queued.cancel()
        running.cancel()
    assert [(event.type, event.data["call"]) async for event in events] == [
        ("call.started", running.id),
        ("call.ended", queued.id),
        ("call.ended", running.id),
        ("step.cancel", running.id),
    ]
