"""Call order, deadlines and backpressure. This module does no I/O, and only callers ever wait in it.

A `Job` is one ``call``, or all rows of one ``call_many``. Once its tool is resolved to a `ToolRoute`, it
waits in a `CallQueue`. At the head of the queue its rows are sent to the route, one `Batch` at a time. The
batch's `Lane` reports the outcome of each row, and the queue is blocked until the batch finishes.

The transition tables are not checked at run time, because that path is hot. The model tests enforce them.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, Literal, Protocol, Self

import trio
from msgspec.structs import force_setattr

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.definition import Definition
from webmcp_runtime.model.result import MAX_MESSAGE_LENGTH, CallResult, Outcome, parse_tool_error
from webmcp_runtime.scheduler.call import DEFAULT_OPTIONS, CallOptions
from webmcp_runtime.scheduler.observer import CallObserver
from webmcp_runtime.scheduler.rate_limit import RateLimiter
from webmcp_runtime.scheduler.settling import Settler, SettlingRow, SettlingState, TabSummary
from webmcp_runtime.util.timers import Timer, TimerHeap


class JobState(Enum):
    RESOLVING = auto()  # The job has no route yet.
    QUEUED = auto()  # It is in a queue, before its first batch or between two batches.
    RUNNING = auto()  # `Job.batch` has rows without an outcome.
    DONE = auto()  # Every row has an outcome.


class BatchState(Enum):
    ACTIVE = auto()  # The lane's reports become outcomes.
    ABORTING = auto()  # The running row already has its error, but the batch still blocks the queue.
    FINISHED = auto()  # The queue is released, and further reports are ignored.
    ABORTED = auto()  # Like FINISHED, after an abort.


JOB_TRANSITIONS = {
    JobState.RESOLVING: {JobState.QUEUED, JobState.DONE},
    JobState.QUEUED: {JobState.RUNNING, JobState.DONE},
    JobState.RUNNING: {JobState.QUEUED, JobState.DONE},
}
BATCH_TRANSITIONS = {
    BatchState.ACTIVE: {BatchState.FINISHED, BatchState.ABORTING},
    BatchState.ABORTING: {BatchState.ABORTED},
}

ABORT_GRACE_SECONDS = 1.0
LEASE_EXPIRED_MESSAGE = "this node's cluster lease has expired. Try again shortly"
_CHECK_EFFECT_ADVICE = " Check its effect before you retry."
_SKIPPED_REASON = "an earlier row ended in an error"
_MAX_BATCH_BYTES = 2**20
_BATCH_GROWTH_FACTOR = 4
_TRANSIENT_ERROR_CODES = frozenset({"timeout", "interrupted", "overloaded"})

CURRENT_BATCH: ContextVar[Batch | None] = ContextVar("CURRENT_BATCH", default=None)
"""The batch of the defined tool that the current task executes."""

BATCH_IDS = itertools.count(2)
"""Ids are unique in the process, because a document can outlive its lane in the back-forward cache.
Page scripts tag asynchronous work with the id of the batch that caused it, which they call its epoch. Epoch 0
is untracked work, and epoch 1 is the page load."""

type UserAction = Literal["submit", "confirmation"]


class Scheduler:
    """The state that all queues of a runtime share.

    Attributes:
        lease_expires_at: No call starts after this time. A cluster node extends it on each heartbeat.
        pending_count: The number of jobs that are not done.
    """

    def __init__(self, timers: TimerHeap, queue_limit: int, settle_timeout: float = 0.0) -> None:
        self.timers = timers
        self.settle_timeout = settle_timeout
        self.queue_limit = queue_limit
        self.now: Callable[[], float] = trio.lowlevel.current_clock().current_time
        self.is_draining = False
        self.lease_expires_at = math.inf
        self.last_job_id = 0
        self.pending_count = 0


class Lane(Protocol):
    """Executes batches, and calls their ``report_`` methods."""

    def abort_batch(self, batch: Batch) -> None:
        """Signal the running row to stop, and start no further row."""

    def discard_batch(self, batch: Batch) -> None:
        """Release all state of ``batch``. The caller reports its remaining rows."""


class ToolRoute(ABC):
    """The destination of calls to one tool, in one document, with one signature.

    Attributes:
        lane: The lane of new batches. It can change while a batch is running.
        registered_at: When the page last registered the tool.
        is_accepting: Batches may be sent. After setting it to true, call ``queue.dispatch_next()``.
        waits_for_aborted_call: An aborted batch blocks the queue without the limit `ABORT_GRACE_SECONDS`.
        is_defined_tool: It is a defined tool, whose calls publish ``step`` events.
    """

    definition: Definition
    lane: Lane
    frame = ""
    origin = ""
    registered_at = -math.inf
    is_accepting = True
    max_batch_size = 1
    waits_for_aborted_call = False
    is_defined_tool = False
    rate_limiter: RateLimiter | None = None
    settler: Settler[Batch] | None = None

    def __init__(self, page: TabSummary, queue: CallQueue) -> None:
        self.page = page
        self.queue = queue
        self.jobs: dict[Job, None] = {}
        self.close_reason: str | None = None

    @abstractmethod
    def check_dispatch(self, job: Job) -> WebToolError | None:
        """Return an error to end ``job`` with, or None to send its next batch."""

    @abstractmethod
    def send_batch(self, batch: Batch) -> None:
        """Start the rows of ``batch`` in order. Report outcomes later, never from inside this call."""

    @abstractmethod
    def on_batch_aborted(self, batch: Batch) -> None:
        """React to an abort, which the batch's lane has already received."""

    def close(self, reason: str) -> None:
        """Reject every queued job of this route. A running batch continues."""
        self.close_reason = reason
        self.is_accepting = False
        for job in list(self.jobs):
            if job.state is JobState.QUEUED:
                job.reject("interrupted", reason)


class CallQueue:
    """A FIFO queue of jobs, with at most one batch in progress."""

    def __init__(self) -> None:
        self.jobs: OrderedDict[Job, ToolRoute] = OrderedDict()
        self.active_batch: Batch | None = None
        self._is_dispatching = False

    def dispatch_next(self) -> None:
        """Send the next batch if possible. Every scheduling decision is made here."""
        if self._is_dispatching:
            return  # A job ended inside the loop below, which continues with the next job.
        self._is_dispatching = True
        while self.jobs:
            job = next(iter(self.jobs))
            route, active = self.jobs[job], self.active_batch
            if route.close_reason is not None and job.state is JobState.QUEUED:
                job.reject("interrupted", route.close_reason)
                continue
            # An aborted form call may never end, so the next job's timeout must already run.
            if active is None or (active.route.waits_for_aborted_call and active.is_aborted):
                job.start_row_deadline()
            if active is not None or not route.is_accepting:
                break
            if route.rate_limiter is not None and not route.rate_limiter.try_acquire(self.dispatch_next):
                break
            self.active_batch = job.create_next_batch(route, self)
            if self.active_batch is not None:
                route.send_batch(self.active_batch)
                break
        self._is_dispatching = False
        if self.active_batch is not None and self.active_batch.nested_queue is not None:
            self.active_batch.nested_queue.dispatch_next()


class Job:
    """Rows of input for one tool. Each row gets exactly one outcome, in order.

    Create a job with `for_call` or `for_rows`.

    Attributes:
        rows: The inputs. The only row of a single call is replaced by its JSON once it is validated.
        parent: The batch of the defined tool that made this call.
        row_queued_at: When the job was created, or its previous row ended.
        on_resolve_timeout: Called instead of the default handling if the timeout expires while resolving.
        edited_input: The parameters of the running row that the user changed in the page.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        observer: CallObserver,
        name: str,
        rows: Sequence[Any],
        timeout: float,
        options: CallOptions,
    ) -> None:
        if not timeout >= 0:
            raise ValueError(f"timeout must be a number of seconds that is at least 0, got {timeout!r}.")
        scheduler.last_job_id += 1
        scheduler.pending_count += 1
        self.id = scheduler.last_job_id
        self.scheduler = scheduler
        self.name = name
        self.rows = rows
        self.timeout = timeout
        self.options = options
        self.state = JobState.RESOLVING
        self.is_bulk = False
        self.parent = CURRENT_BATCH.get()
        self.row_queued_at = self.submitted_at = scheduler.now()
        self.on_resolve_timeout: Callable[[], None] | None = None
        self.outcomes: list[Outcome] = []
        self.edited_input: dict[str, Any] | None = None
        self.route: ToolRoute | None = None
        self.batch: Batch | None = None
        self._observer = observer
        self._stops_on_error = True
        self._is_stopping = False
        self._batch_size = 1
        self._deadline = math.inf
        self._queue: CallQueue | None = None
        self._waiter: trio.lowlevel.Task | None = None
        self._timer: Timer | None = None

    @classmethod
    def for_call(
        cls,
        scheduler: Scheduler,
        observer: CallObserver,
        name: str,
        input: object,
        timeout: float,
        options: CallOptions = DEFAULT_OPTIONS,
    ) -> Self:
        """Create the job of a single call, whose ``timeout`` starts now."""
        job = cls(scheduler, observer, name, (input,), timeout, options)
        job._deadline = job.submitted_at + timeout
        if timeout != math.inf:  # `_arm_timer`, inlined because each call passes here.
            job._timer = scheduler.timers.call_at(job._deadline, job._check_deadline)
        return job

    @classmethod
    def for_rows(
        cls,
        scheduler: Scheduler,
        observer: CallObserver,
        name: str,
        rows: Sequence[object],
        timeout: float,
        options: CallOptions = DEFAULT_OPTIONS,
        *,
        stop_on_error: bool,
    ) -> Self:
        """Create the job of a bulk call. Each row's ``timeout`` starts at the head of the queue."""
        job = cls(scheduler, observer, name, rows, timeout, options)
        job.is_bulk = True
        job._stops_on_error = stop_on_error
        return job

    @property
    def is_done(self) -> bool:
        return self.state is JobState.DONE

    def submit(self, route: ToolRoute) -> None:
        """Append the job to the queue of ``route``, or end it with an error."""
        self.route = route
        queue = route.queue
        if self.options.digest not in (None, route.definition.digest):
            self.reject("unavailable", "the page's tool with that name has a different digest")
            return
        if self.parent is not None:
            self.parent.survives_navigation = True
            ancestors = list(self.parent.iter_ancestors())
            if any(batch.route is route for batch in ancestors):
                self.reject("unavailable", "it would wait for itself, because it is the calling tool")
                return
            # If an ancestor blocks the tab's shared queue, use its nested queue to avoid a deadlock.
            if blocker := next((batch for batch in ancestors if batch.route.queue is queue), None):
                queue = blocker.nested_queue = blocker.nested_queue or CallQueue()
        if len(route.jobs) > self.scheduler.queue_limit:
            reason = f"{self.scheduler.queue_limit:,} calls are already queued for it"
            self.reject("overloaded", f"{reason}. Reduce the call rate, or use more tabs")
            return
        try:
            if not self.is_bulk:
                self.rows = (route.definition.validate_and_encode(self.rows[0]),)
            if self.options.authorize is not None:
                self.options.authorize(self, route)
        except WebToolError as error:
            self._finish_with_error(error)
            return
        self.state = JobState.QUEUED
        self._queue = queue
        route.jobs[self] = None
        queue.jobs[self] = route
        queue.dispatch_next()

    async def wait(self) -> list[Outcome]:
        """Return the outcomes of all rows. Cancelling the waiting task cancels the job."""
        if self.state is JobState.DONE:
            await trio.lowlevel.cancel_shielded_checkpoint()
        else:
            self._waiter = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(self._on_waiter_cancelled)
        return self.outcomes

    def _on_waiter_cancelled(self, _: object) -> trio.lowlevel.Abort:
        self._waiter = None
        self.cancel()
        return trio.lowlevel.Abort.SUCCEEDED

    def cancel(self) -> None:
        """Abort the running row, and skip the remaining rows."""
        if self.is_done:
            return
        self._is_stopping = True
        if self.batch is None:
            self.reject("cancelled", "it was cancelled")
        elif self.batch.is_aborted:
            self.batch.abandon_abort()
        else:
            self.batch.interrupt_row("cancelled", f"The call to {self.name} was cancelled while it ran.")

    def reject(self, code: str, reason: str) -> None:
        """End a job that has no running row with the error ``code``."""
        self._finish_with_error(self.create_rejection(code, reason))

    def create_rejection(self, code: str, reason: str) -> WebToolError:
        """Return the error of a row that certainly did not run."""
        return self.create_error(code, f"{self.name} was not called: {reason}.", may_have_run=False)

    def create_error(self, code: str, message: str, *, may_have_run: bool) -> WebToolError:
        can_repeat = not may_have_run or (self.route is not None and self.route.definition.is_idempotent)
        return WebToolError(code, message, can_repeat and code in _TRANSIENT_ERROR_CODES, may_have_run)

    def start_row_deadline(self) -> None:
        """Start the timeout of a bulk job's next row, unless it has already started."""
        if self._deadline == math.inf:
            self._deadline = self.scheduler.now() + self.timeout
            self._arm_timer()

    def create_next_batch(self, route: ToolRoute, queue: CallQueue) -> Batch | None:
        """Return the next batch to send, or None if a row ended without being sent."""
        now = self.scheduler.now()
        if now >= self._deadline:
            self._expire_queued_row()
            return None
        if now >= self.scheduler.lease_expires_at:
            self.reject("interrupted", LEASE_EXPIRED_MESSAGE)
            return None
        inputs = self._encode_next_rows(route) if self.is_bulk else self.rows
        if not inputs:
            return None
        if (error := route.check_dispatch(self)) is not None:
            self._finish_with_error(error)
            return None
        self.state = JobState.RUNNING
        self.batch = Batch(self, route, queue, inputs, now)
        if any(self._observer.events.subscriber_lists):
            self.publish_event("call.started", row=len(self.outcomes), rows=len(inputs))
        return self.batch

    def _encode_next_rows(self, route: ToolRoute) -> list[bytes]:
        """Return the JSON of the next valid rows. An invalid row ends once it is the first one."""
        inputs: list[bytes] = []
        size_bytes = 0
        start = len(self.outcomes)
        for row in self.rows[start : start + min(self._batch_size, route.max_batch_size)]:
            try:
                inputs.append(route.definition.validate_and_encode(row))
            except WebToolError as error:
                if not inputs:
                    self.record_outcome(error, self.scheduler.now())
                    self.finish_batch(0)
                break
            size_bytes += len(inputs[-1])
            if size_bytes > _MAX_BATCH_BYTES:
                break
        return inputs

    def record_outcome(self, outcome: Outcome, now: float) -> None:
        """Set the outcome of the next row."""
        self._observer.on_row_ended(self, outcome, now, self.batch is not None)
        if type(outcome) is not CallResult and self._stops_on_error:
            self._is_stopping = True
        self.outcomes.append(outcome)
        self.edited_input = None
        self.row_queued_at = now
        self._deadline = now + self.timeout

    def finish_batch(self, completed_count: int) -> None:
        """Finish the job or queue its next batch. Every row that may have run has an outcome by now."""
        self.batch = None
        if self._is_stopping or len(self.outcomes) == len(self.rows):
            self._finish()
        elif self.route is not None and self.route.close_reason is not None:
            self.reject("interrupted", self.route.close_reason)
        else:
            self.state = JobState.QUEUED
            if self.is_bulk:
                # Batches grow gradually, because a crash marks every unreported row as may_have_run.
                self._batch_size = max(1, completed_count * _BATCH_GROWTH_FACTOR)
                self._deadline = math.inf

    def publish_event(self, type: str, **data: object) -> None:
        self._observer.publish_event(self, type, **data)

    def _arm_timer(self) -> None:
        # A later row only extends the deadline, so an existing timer is kept, and rearmed when it fires.
        if self._timer is None and self._deadline != math.inf:
            self._timer = self.scheduler.timers.call_at(self._deadline, self._check_deadline)

    def _check_deadline(self) -> None:
        self._timer = None
        if self.scheduler.now() < self._deadline:
            self._arm_timer()
        elif self.state is JobState.RESOLVING and self.on_resolve_timeout is not None:
            self.on_resolve_timeout()  # The resolver can explain why the tool is missing.
        elif self.batch is None:
            self._expire_queued_row()
        else:
            self.batch.expire_row()
        if self._queue is not None:
            self._queue.dispatch_next()

    def _expire_queued_row(self) -> None:
        reason = f"it was still queued when timeout={self.timeout:g} expired. Increase timeout"
        self.record_outcome(self.create_rejection("timeout", reason), self.scheduler.now())
        self.finish_batch(0)

    def _finish_with_error(self, error: WebToolError) -> None:
        self.record_outcome(error, self.scheduler.now())
        self._finish()

    def _finish(self) -> None:
        while len(self.outcomes) < len(self.rows):
            self.record_outcome(self.create_rejection("cancelled", _SKIPPED_REASON), self.row_queued_at)
        self.state = JobState.DONE
        self.scheduler.pending_count -= 1
        self.scheduler.timers.cancel(self._timer)
        if self._waiter is not None:
            trio.lowlevel.reschedule(self._waiter)
        if self._queue is not None:
            route = self._queue.jobs.pop(self)
            del route.jobs[self]
            self._queue.dispatch_next()


class Batch(SettlingState):
    """Consecutive rows of a job that are sent together. A lane calls its methods, and assigns no attribute.

    The lane reports one result or error for each row in order, or finishes the batch early with
    `end_batch` or `report_interrupted`. A row that must settle is the last of its batch, and
    blocks the queue until `finish_settling`.

    Attributes:
        may_have_run: False while the lane knows that the tool itself has not started.
        waiting_for: The user's action that the running row waits for.
        survives_navigation: The tool has navigated or called its own tab, so it outlives its document.
        nested_queue: The queue of the calls that the tool makes while it blocks the tab's shared queue.
    """

    def __init__(
        self, job: Job, route: ToolRoute, queue: CallQueue, inputs: Sequence[bytes], now: float
    ) -> None:
        should_settle = job.options.settle and not route.definition.is_read_only
        super().__init__(route.page, should_settle and job.scheduler.settle_timeout > 0)
        self.id = next(BATCH_IDS)
        self.job = job
        self.route = route
        self.lane = route.lane
        self.inputs = inputs
        self.sent_at = now
        self.state = BatchState.ACTIVE
        self.reported_count = 0
        self.may_have_run = True
        self.waiting_for: UserAction | None = None
        self.survives_navigation = False
        self.nested_queue: CallQueue | None = None
        self._queue = queue
        self._first_row_index = len(job.outcomes)
        self._abort_timer: Timer | None = None

    @property
    def is_aborted(self) -> bool:
        return self.state in (BatchState.ABORTING, BatchState.ABORTED)

    @property
    def is_finished(self) -> bool:
        return self.state in (BatchState.FINISHED, BatchState.ABORTED)

    @property
    def is_lease_expired(self) -> bool:
        """Whether the scheduler's ``lease_expires_at`` has passed, so that the tool must not start."""
        return self.job.scheduler.now() >= self.job.scheduler.lease_expires_at

    def iter_ancestors(self) -> Iterator[Batch]:
        """Yield this batch and the batches that called it, up to the first one that has finished."""
        batch: Batch | None = self
        while batch is not None and not batch.is_finished:
            yield batch
            batch = batch.job.parent

    def begin_preparation(self, lane: Lane) -> None:
        """Record that ``lane`` has steps to complete before the tool starts, such as filling a form."""
        self.lane = lane
        self.may_have_run = False

    def mark_started(self, inputs: Sequence[bytes] | None = None) -> None:
        """Record that the tool may start from now on, with ``inputs`` if they replace the original ones."""
        self.may_have_run = True
        self.inputs = inputs or self.inputs

    def resend(self, inputs: Sequence[bytes]) -> None:
        """Send ``inputs``, which are a prefix of the original ones, on the route's current lane."""
        self.mark_started(inputs)
        self.lane = self.route.lane
        self.sent_at = self.job.scheduler.now()
        self.tool_digests = self.route.page.get_tool_digests()
        self.route.send_batch(self)

    def begin_user_wait(self, action: UserAction) -> None:
        self.waiting_for = action
        self.job.publish_event("call.waiting", waiting_for=action)

    def end_user_wait(self) -> None:
        self.waiting_for = None

    def record_edits(self, edited_input: dict[str, Any]) -> None:
        """Record the parameters of the running row that the user changed in the page."""
        if self.state is BatchState.ACTIVE:
            self.job.edited_input = edited_input

    def report_result(self, value: Any, navigated_to: str | None = None) -> None:
        """Report that the running row returned ``value``, or navigated to a page with that JSON-LD."""
        if (failure := parse_tool_error(value)) is not None:
            self.report_failure(*failure)
            return
        job, route = self.job, self.route
        now, queued_at = job.scheduler.now(), job.row_queued_at
        started_at = self.sent_at if self.sent_at > queued_at else queued_at
        result = CallResult(
            value,
            route.definition.is_untrusted,
            started_at - queued_at,
            now - started_at,
            navigated_to,
            route.page.url,
            self.should_settle or route.definition.is_read_only,
        )
        if job.edited_input:
            force_setattr(result, "edited_input", job.edited_input)
        self._report_outcome(result, now)

    def report_error(self, error: WebToolError) -> None:
        """Report that the running row ended with ``error``."""
        self._report_outcome(error, self.job.scheduler.now())

    def report_failure(self, code: str, message: str, *, may_have_run: bool = True) -> None:
        self.report_error(self.job.create_error(code, message, may_have_run=may_have_run))

    def report_exception(self, description: str) -> None:
        reason = description[:MAX_MESSAGE_LENGTH] or "it gave no reason"
        self.report_failure("failed", f"{self.job.name} failed: {reason}")

    def report_too_large(self) -> None:
        problem = f"{self.job.name} ran, but its result exceeds result_bytes or json_depth"
        self.report_failure("too_large", f"{problem}. Request less data, or increase that limit.")

    def report_early_end(self) -> None:
        """Report that the page started no more rows. They are queued again, unless the tool is missing."""
        # Each registration has a new toolId, so a batch that raced one is sent again with the new id.
        may_return = not self.route.is_accepting or self.route.registered_at > self.sent_at
        has_lease = self.job.scheduler.lease_expires_at < math.inf
        if not (self.reported_count or self.is_aborted or may_return or has_lease):
            # A removal would have been reported by now, so sending the batch again would loop forever.
            message = f"{self.job.name} is listed, but the page does not have it. Reload the page."
            self.report_failure("unavailable", message, may_have_run=False)
        self.end_batch()

    def end_batch(self) -> None:
        """Release the queue, since no row is running. Any row without an outcome is queued again."""
        if not self.is_finished and self.settling_row is None:
            self._release_queue()

    def report_interrupted(self, reason: str) -> None:
        """Report that the document was destroyed, so that any unreported row may have run."""
        self.finish_settling(is_settled=False)
        self._fail_unreported_rows(len(self.inputs), "interrupted", reason)
        self.end_batch()

    def discard(self, reason: str) -> None:
        """Remove the batch from its lane, and report it as interrupted."""
        self.lane.discard_batch(self)
        self.report_interrupted(reason)

    def finish_settling(self, *, is_settled: bool) -> None:
        """End the row that is settling, if there is one, with the outcome that it reported."""
        if self.settling_row is None or self.route.settler is None:
            return
        outcome, started_at, scope = self.settling_row
        self.settling_row = None
        scope.cancel()
        now = self.job.scheduler.now()
        self.route.settler.record_effects(self, outcome)
        if isinstance(outcome, CallResult):
            force_setattr(outcome, "settled", is_settled)
            force_setattr(outcome, "settle_time", now - started_at)
        self.job.record_outcome(outcome, now)
        self.reported_count += 1
        self._release_queue()

    def expire_row(self) -> None:
        name, expiry = self.job.name, f"timeout={self.job.timeout:g} expired"
        if self.waiting_for is not None:
            self.interrupt_row("needs_user", f"{name} was still waiting for the user when {expiry}.")
        else:
            self.interrupt_row("timeout", f"{name} had not returned when {expiry}.{_CHECK_EFFECT_ADVICE}")

    def interrupt_row(self, code: str, message: str) -> None:
        """Abort the running row. A row that is settling has already returned, so it keeps its outcome."""
        if self.settling_row is not None:
            self.finish_settling(is_settled=False)
        else:
            self._abort(code, message)

    def decline(self) -> None:
        self._abort("cancelled", f"The user declined {self.job.name}.")

    def acknowledge_abort(self) -> None:
        """Report that the abort arrived while a row ran. The rows after that one will not start."""
        if self.settling_row is None:
            self._fail_unreported_rows(self.reported_count + 1, "cancelled", _SKIPPED_REASON)
            self._detach_job()

    def abandon_abort(self) -> None:
        """Stop waiting for the abort acknowledgement, and fail each unreported row as ``cancelled``."""
        self._fail_unreported_rows(len(self.inputs), "cancelled", "the page did not acknowledge the abort")
        self._detach_job()

    def _abort(self, code: str, message: str) -> None:
        """End the running row with the error ``code``, and signal the lane to stop it."""
        if self.state is not BatchState.ACTIVE or self.settling_row is not None:
            return
        self.state = BatchState.ABORTING
        self._fail_next_row(code, message)
        if not self.route.waits_for_aborted_call:
            self._abort_timer = self.job.scheduler.timers.call_later(ABORT_GRACE_SECONDS, self._on_grace_end)
        self.lane.abort_batch(self)
        self.route.on_batch_aborted(self)
        if self.reported_count + 1 == len(self.inputs):
            self._detach_job()

    def _on_grace_end(self) -> None:
        self.lane.discard_batch(self)
        self.abandon_abort()
        self.end_batch()

    def _report_outcome(self, outcome: Outcome, now: float) -> None:
        if self.settling_row is not None or (self.state is not BatchState.ACTIVE and self.is_finished):
            return
        job, page = self.job, self.route.page
        # An aborted row already has its outcome.
        if job.batch is self and self._first_row_index + self.reported_count == len(job.outcomes):
            page.last_call_ended_at = now
            if (
                (self.is_unsettled or self.request_sequence is not None or self.tool_version != page.version)
                and (settler := self.route.settler) is not None
                and not settler.try_finalize_outcome(self, outcome)
            ):
                self.waiting_for = None
                scope = trio.CancelScope(deadline=now + job.scheduler.settle_timeout)
                self.settling_row = SettlingRow(outcome, now, scope)
                settler.start_settling(self, scope)
                return
            job.record_outcome(outcome, now)
        self.reported_count += 1
        if self.reported_count == len(self.inputs):
            self._release_queue()

    def _fail_unreported_rows(self, row_count: int, code: str, reason: str) -> None:
        """Fail the first ``row_count`` rows, apart from those that already have an outcome."""
        end_index = self._first_row_index + min(row_count, len(self.inputs))
        advice = _CHECK_EFFECT_ADVICE if self.may_have_run else ""
        while self.job.batch is self and len(self.job.outcomes) < end_index:
            self._fail_next_row(code, f"{self.job.name} returned no result: {reason}.{advice}")

    def _fail_next_row(self, code: str, message: str) -> None:
        error = self.job.create_error(code, message, may_have_run=self.may_have_run)
        self.job.record_outcome(error, self.job.scheduler.now())

    def _detach_job(self) -> None:
        """Let the job finish or continue before the batch releases the queue."""
        if self.job.batch is self:
            self.job.finish_batch(self.reported_count)

    def _release_queue(self) -> None:
        if self.state is BatchState.ACTIVE:
            self.state = BatchState.FINISHED
        else:
            self.state = BatchState.ABORTED
            self.job.scheduler.timers.cancel(self._abort_timer)
        if self.job.batch is self:  # `_detach_job`, inlined because each call passes here.
            self.job.finish_batch(self.reported_count)
        self._queue.active_batch = None
        self._queue.dispatch_next()
