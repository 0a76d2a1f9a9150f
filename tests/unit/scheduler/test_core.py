"""The scheduler against a randomized model of callers and a page, on a virtual clock."""

import json
import random
from collections import Counter
from dataclasses import dataclass

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.scheduler import FakeRoute, create_definition, create_observer, enforce_transitions
from webmcp_runtime import CallResult, WebToolError
from webmcp_runtime.scheduler.core import (
    ABORT_GRACE_SECONDS,
    BatchState,
    CallQueue,
    Job,
    JobState,
    Scheduler,
    ToolRoute,
)
from webmcp_runtime.util.timers import TimerHeap

QUEUE_LIMIT = 3
SCHEMA = {"type": "object", "required": ["job"]}
DEFINITIONS = [create_definition(SCHEMA), create_definition(SCHEMA, {"readOnlyHint": True})]


@dataclass
class Request:
    """The arguments with which a caller created a job."""

    route: ToolRoute
    rows: list
    is_bulk: bool
    stop_on_error: bool
    submitted_at: float
    is_cancelled: bool = False


@dataclass
class Execution:
    """The page's state of a batch. The first of `rows` is running."""

    rows: list
    row_started_at: float
    aborted_at: float | None = None
    is_abort_acknowledged: bool = False


class ModelRoute(FakeRoute):
    def __init__(self, model, queue):
        super().__init__(model.random.choice(DEFINITIONS), queue)
        self.model = model
        self.waits_for_aborted_call = model.random.random() < 0.3
        self.max_batch_size = 1 if self.waits_for_aborted_call else model.random.choice([1, 3, 8])

    def send_batch(self, batch):
        model, job = self.model, batch.job
        rows = [(row["job"], row["row"]) for row in map(json.loads, batch.inputs)]
        assert self.is_accepting and self.close_reason is None
        assert model.requests[job].route is self and not model.requests[job].is_cancelled
        assert not model.is_busy(self.queue), "two batches overlap"
        assert 1 <= len(rows) <= self.max_batch_size
        assert rows == [(job.id, len(job.outcomes) + offset) for offset in range(len(rows))]
        assert not model.started_rows & set(rows), "a row was sent again"
        assert model.list_pending_jobs(self.queue)[0] is job, "a job overtook another"
        model.executions[batch] = Execution(rows, trio.current_time())

    def abort_batch(self, batch):
        execution, request = self.model.executions[batch], self.model.requests[batch.job]
        assert execution.aborted_at is None
        execution.aborted_at = trio.current_time()
        assert request.is_cancelled or execution.aborted_at >= request.submitted_at + batch.job.timeout

    def discard_batch(self, batch):
        assert not self.waits_for_aborted_call
        assert trio.current_time() == self.model.executions[batch].aborted_at + ABORT_GRACE_SECONDS
        self.model.end_execution(batch, may_have_started=True)


class Model:
    def __init__(self, random, timers):
        self.random = random
        self.scheduler = Scheduler(timers, QUEUE_LIMIT)
        self.observer = create_observer()
        self.requests, self.executions, self.ended_batches = {}, {}, []
        self.started_rows, self.succeeded_rows = set(), set()
        shared_queue = CallQueue() if random.random() < 0.5 else None
        self.routes = [ModelRoute(self, shared_queue) for _ in range(random.randint(1, 3))]

    def list_pending_jobs(self, queue):
        return [
            job for job, request in self.requests.items() if request.route.queue is queue and not job.is_done
        ]

    def is_busy(self, queue):
        return any(batch.route.queue is queue for batch in self.executions)

    def end_execution(self, batch, *, may_have_started):
        self.ended_batches.append(batch)
        rows = self.executions.pop(batch).rows
        if may_have_started:
            self.started_rows.update(rows)

    def submit_job(self, *, is_bulk=False):
        route, job_id = self.random.choice(self.routes), self.scheduler.last_job_id + 1
        rows = [
            {"job": job_id, "row": index} if self.random.random() < 0.95 else {}
            for index in range(self.random.randint(1, 14) if is_bulk else 1)
        ]
        stop_on_error = not is_bulk or self.random.random() < 0.4
        timeout = self.random.choice([0, 0.5, 2, 2, 8, 8])
        pending_count = sum(
            request.route is route and not job.is_done for job, request in self.requests.items()
        )
        if is_bulk:
            job = Job.for_rows(self.scheduler, self.observer, "t", rows, timeout, stop_on_error=stop_on_error)
        else:
            job = Job.for_call(self.scheduler, self.observer, "t", rows[0], timeout)
        self.requests[job] = Request(route, rows, is_bulk, stop_on_error, trio.current_time())
        job.submit(route)
        assert (pending_count > QUEUE_LIMIT) == (job.is_done and job.outcomes[0].code == "overloaded")

    def submit_bulk_job(self):
        self.submit_job(is_bulk=True)

    def cancel_job(self):
        if jobs := list(self.requests)[-4:]:
            job = self.random.choice(jobs)
            self.requests[job].is_cancelled = True
            job.cancel()
            assert job.is_done or len(job.batch.inputs) > 1

    def pause_or_resume_route(self):
        route = self.random.choice(self.routes)
        route.is_accepting = not route.is_accepting or self.random.random() < 0.5
        route.queue.dispatch_next()

    def replace_route(self):
        route = self.routes.pop(self.random.randrange(len(self.routes)))
        self.routes.append(ModelRoute(self, route.queue))
        route.close("its definition changed")

    def report_progress(self):
        if not self.executions:
            return
        batch, execution = self.random.choice(list(self.executions.items()))
        weights = {"result": 14, "failure": 2, "not_started": 1, "interrupted": 1, "abort_acknowledged": 3}
        [kind] = self.random.choices(list(weights), list(weights.values()))
        if kind == "abort_acknowledged":
            if execution.aborted_at is not None and not execution.is_abort_acknowledged:
                execution.is_abort_acknowledged = True
                execution.rows = execution.rows[:1]
                self.started_rows.update(execution.rows)
                batch.acknowledge_abort()
        elif kind == "not_started":
            self.end_execution(batch, may_have_started=False)
            batch.end_batch()
        elif kind == "interrupted":
            self.end_execution(batch, may_have_started=True)
            batch.report_interrupted("its document was destroyed")
        else:
            self.end_row(batch, execution, has_succeeded=kind == "result")

    def end_row(self, batch, execution, *, has_succeeded):
        row = execution.rows.pop(0)
        self.started_rows.add(row)
        execution.row_started_at = trio.current_time()
        if has_succeeded and execution.aborted_at is None:
            self.succeeded_rows.add(row)
        is_last = not execution.rows or (not has_succeeded and self.requests[batch.job].stop_on_error)
        if is_last:
            self.end_execution(batch, may_have_started=False)
        if has_succeeded:
            batch.report_result(row)
        else:
            batch.report_exception("an error")
        if is_last:
            batch.end_batch()

    def report_on_ended_batch(self):
        if self.ended_batches:
            batch = self.random.choice(self.ended_batches[-3:])
            reports = [
                lambda: batch.report_result("late"),
                lambda: batch.report_interrupted("late"),
                batch.end_batch,
                batch.acknowledge_abort,
                batch.decline,
            ]
            self.random.choice(reports)()

    def check_invariants(self):
        now = trio.current_time()
        pending_jobs = [job for job in self.requests if not job.is_done]
        assert self.scheduler.pending_count == len(pending_jobs)
        for job in pending_jobs:
            request = self.requests[job]
            assert request.is_bulk or now < request.submitted_at + job.timeout, "a call outlived its deadline"
            assert request.route.close_reason is None or job.batch is not None
            assert job.state is (JobState.QUEUED if job.batch is None else JobState.RUNNING)
        for batch, execution in self.executions.items():
            if execution.aborted_at is None:
                assert batch.state is BatchState.ACTIVE
                assert now < execution.row_started_at + batch.job.timeout, "a row outlived its deadline"
            else:
                assert batch.state is BatchState.ABORTING
                assert batch.route.waits_for_aborted_call or now < execution.aborted_at + ABORT_GRACE_SECONDS
        for route in self.routes:
            if (jobs := self.list_pending_jobs(route.queue)) and self.requests[jobs[0]].route.is_accepting:
                assert self.is_busy(route.queue), "a job waits in an idle queue"

    def check_outcomes(self):
        for job, request in self.requests.items():
            assert job.is_done and len(job.outcomes) == len(request.rows)
            for index, outcome in enumerate(job.outcomes):
                row = (job.id, index)
                if isinstance(outcome, CallResult):
                    assert outcome.value == row
                    assert outcome.queue_time >= 0 and outcome.run_time >= 0
                    continue
                assert row not in self.succeeded_rows, "a result was lost"
                assert outcome.may_have_run or row not in self.started_rows
                assert (
                    not (outcome.retryable and outcome.may_have_run) or request.route.definition.is_idempotent
                )
            if request.stop_on_error:
                failed_indexes = [
                    i for i, outcome in enumerate(job.outcomes) if isinstance(outcome, WebToolError)
                ]
                later_indexes = range(min(failed_indexes, default=99), 99)
                assert not any((job.id, index) in self.succeeded_rows for index in later_indexes)
        codes = Counter(getattr(outcome, "code", None) for job in self.requests for outcome in job.outcomes)
        counts = self.observer.counts
        assert counts.success_count == codes.pop(None, 0) and counts.failure_counts == codes


async def advance_clock(seconds):
    await trio.sleep(seconds)
    await trio.testing.wait_all_tasks_blocked()


async def run_model(seed):
    timers = TimerHeap()
    model = Model(random.Random(seed), timers)
    weights = {
        model.submit_job: 4,
        model.submit_bulk_job: 3,
        model.report_progress: 14,
        model.report_on_ended_batch: 2,
        model.cancel_job: 1,
        model.pause_or_resume_route: 1,
        model.replace_route: 0.5,
    }
    async with trio.open_nursery() as nursery:
        nursery.start_soon(timers.run)
        for run_step in model.random.choices(list(weights), list(weights.values()), k=80):
            run_step()
            await advance_clock(model.random.choice([0] * 12 + [0.25, 0.5, 1, 2]))
            model.check_invariants()
        # The page reports nothing from here on, so only deadlines can end the remaining jobs.
        await advance_clock(10_000)
        model.check_invariants()
        for batch in list(model.executions):
            model.end_execution(batch, may_have_started=True)
        model.check_outcomes()
        assert not any(route.jobs or route.queue.jobs for route in model.routes)
        assert not timers._heap
        nursery.cancel_scope.cancel()


@settings(max_examples=400)
@given(st.integers(0, 2**32))
def test_scheduler_under_random_operations_keeps_its_guarantees(seed):
    with enforce_transitions():
        trio.run(run_model, seed, clock=trio.testing.MockClock(autojump_threshold=0))


@pytest.fixture
async def model(nursery):
    timers = TimerHeap()
    nursery.start_soon(timers.run)
    return Model(random.Random(0), timers)


async def test_job_whose_waiting_task_is_cancelled_aborts_its_batch(autojump_clock, model):
    route, row = model.routes[0], {"job": 1, "row": 0}
    job = Job.for_call(model.scheduler, model.observer, "t", row, 30)
    model.requests[job] = Request(route, [row], is_bulk=False, stop_on_error=True, submitted_at=0)
    job.submit(route)
    model.requests[job].is_cancelled = True
    with trio.move_on_after(1) as scope:
        await job.wait()
    assert scope.cancelled_caught and job.is_done
    assert [execution.aborted_at for execution in model.executions.values()] == [1]


async def test_route_when_closed_interrupts_each_queued_job_once(autojump_clock, model):
    route = model.routes[0]
    route.is_accepting = False
    jobs = [Job.for_call(model.scheduler, model.observer, "t", {"job": 1}, 30) for _ in range(2)]
    for job in jobs:
        job.submit(route)
    route.close("its definition changed")
    assert [[outcome.code for outcome in job.outcomes] for job in jobs] == [["interrupted"]] * 2
