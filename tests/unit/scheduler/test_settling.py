"""The scheduler's handling of rows that settle, against a model of the page on a virtual clock."""

import json
import math
import random

import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scheduler import FakeRoute, create_definition, create_observer, enforce_transitions
from webmcp_runtime import CallResult
from webmcp_runtime.scheduler.core import Job, Scheduler
from webmcp_runtime.util.timers import TimerHeap

SETTLE_TIMEOUT = 2


class SettlingRoute(FakeRoute):
    """A route and its settler. Each row returns after 0.1 s, and its page is idle `work` seconds later."""

    max_batch_size = 4

    def __init__(self, nursery, generator):
        super().__init__(create_definition({"type": "object"}))
        self.settler = self
        self.returned_rows, self.started_ids = {}, []
        self._nursery, self._generator, self._current_row = nursery, generator, None

    def send_batch(self, batch):
        is_settling = any(job.batch.settling_row for job in self.jobs if job.batch)
        assert not is_settling, "a row started while another settled"
        self._nursery.start_soon(self._execute_rows, batch)

    async def _execute_rows(self, batch):
        for row in map(json.loads, batch.inputs):
            self.started_ids.append(row["id"])
            await trio.sleep(0.1)
            if batch.is_aborted:
                break
            self._current_row = self.returned_rows[row["id"]] = row
            batch.mark_unsettled()
            batch.report_result(row["id"])
            if row["work"]:
                # A lane can still report on a batch that is settling.
                reports = [batch.acknowledge_abort, batch.decline, lambda: batch.report_result("duplicate")]
                self._generator.choice(reports)()
                break
        batch.end_batch()

    def abort_batch(self, batch):
        assert batch.settling_row is None

    def discard_batch(self, batch):
        raise AssertionError("an aborted batch was not released")

    def try_finalize_outcome(self, batch, outcome):
        return not self._current_row["work"]

    def record_effects(self, batch, outcome):
        pass

    def start_settling(self, batch, scope):
        self._nursery.start_soon(self._settle_row, batch, scope, self._current_row["work"])

    async def _settle_row(self, batch, scope, seconds):
        with scope:
            await trio.sleep(seconds)
        batch.finish_settling(is_settled=not scope.cancelled_caught)


async def run_model(seed):
    generator, timers = random.Random(seed), TimerHeap()
    scheduler = Scheduler(timers, 100, SETTLE_TIMEOUT)
    rows_by_job, cancelled_jobs = {}, set()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(timers.run)
        route = SettlingRoute(nursery, generator)
        for index in range(12):
            row_count = generator.choice([1, 1, 6])
            rows = [
                {"id": 10 * index + n, "work": generator.choice([0, 0, 0.5, 1.5, 99])}
                for n in range(row_count)
            ]
            timeout = generator.choice([1, 1000])
            if row_count == 1:
                job = Job.for_call(scheduler, create_observer(), "t", rows[0], timeout)
            else:
                job = Job.for_rows(scheduler, create_observer(), "t", rows, timeout, stop_on_error=False)
            rows_by_job[job] = rows
            job.submit(route)
            await trio.sleep(generator.choice([0, 0.33, 3.33]))
            if generator.random() < 0.2:
                cancelled_jobs.add(job)
                job.cancel()
        await trio.sleep(2000)
        nursery.cancel_scope.cancel()
    assert route.started_ids == sorted(set(route.started_ids))
    assert (scheduler.pending_count, route.queue.active_batch, route.jobs) == (0, None, {})
    for job, rows in rows_by_job.items():
        for row, outcome in zip(rows, job.outcomes, strict=True):
            assert isinstance(outcome, CallResult) == (row["id"] in route.returned_rows)
            if isinstance(outcome, CallResult):
                assert outcome.value == row["id"]
                assert outcome.settle_time <= min(SETTLE_TIMEOUT, job.timeout) + 1e-6
                assert not outcome.settled or math.isclose(outcome.settle_time, row["work"], abs_tol=1e-6)
                if job.timeout > SETTLE_TIMEOUT and job not in cancelled_jobs:
                    assert outcome.settled == (row["work"] < SETTLE_TIMEOUT)


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_settling_row_holds_its_queue_and_keeps_its_value(seed):
    with enforce_transitions():
        trio.run(run_model, seed, clock=trio.testing.MockClock(autojump_threshold=0))
