"""Records the calls, page loads and iterations of one measurement period in `Results`."""

import trio

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.load.metrics.results import Results, StatisticsByName, get_statistics


class MetricsCollector:
    """The clock, gauges and results of one measurement period. All times are on trio's clock.

    Attributes:
        measurement_start: Work that was scheduled before this time is warm-up.
        stop_event: No iteration, call or navigation starts after it is set.
        active_user_count: The number of users that are running an iteration.
        peak_user_count: The maximum of ``active_user_count`` since the last sample.
        backlog_length: The number of iterations that are waiting for an idle user.
    """

    def __init__(self, warmup_seconds: float, total_seconds: float) -> None:
        self.results = Results()
        self.start_time = trio.current_time()
        self.measurement_start = self.start_time + warmup_seconds
        self.end_time = self.start_time + total_seconds
        self.stop_event = trio.Event()
        self.active_user_count = 0
        self.peak_user_count = 0
        self.backlog_length = 0
        self.last_iteration_start = self.start_time

    def is_measured(self, scheduled_at: float) -> bool:
        # The first measured iteration is scheduled at measurement_start, within floating-point error.
        return scheduled_at >= self.measurement_start - 1e-7

    def record_call(
        self,
        tool_name: str,
        scheduled_at: float,
        sent_at: float,
        ended_at: float,
        error: WebToolError | None,
        browser_id: str | None,
    ) -> None:
        """Record a call. In a cluster, also record it under ``browser_id``, for `NodeTracker`."""
        if not self.is_measured(scheduled_at):
            self.results.unmeasured_calls += 1
            return
        queue_time, run_time = sent_at - scheduled_at, ended_at - sent_at
        bin_key = self._add_sample(self.results.tools, tool_name, queue_time, run_time, error)
        if browser_id is not None:
            self._add_sample(self.results.nodes, browser_id, queue_time, run_time, error)
        bucket = self.results.timeline.get_bucket(max(0, ended_at - self.measurement_start))
        bucket.latency.add((ended_at - scheduled_at) * 1000, bin_key)
        if error is not None:
            bucket.errors += 1

    def record_page_load(self, name: str, started_at: float, error: WebToolError | None) -> None:
        if self.is_measured(started_at):
            self._add_sample(self.results.pages, name, 0, trio.current_time() - started_at, error)

    def record_iteration(
        self, name: str, scheduled_at: float, started_at: float, error: WebToolError | None
    ) -> None:
        if self.is_measured(scheduled_at):
            run_time = trio.current_time() - started_at
            self._add_sample(self.results.journeys, name, started_at - scheduled_at, run_time, error)

    def record_dropped_iteration(self, scheduled_at: float) -> None:
        if self.is_measured(scheduled_at):
            self.results.dropped += 1
            self.results.timeline.get_bucket(max(0, scheduled_at - self.measurement_start)).dropped += 1

    def record_duration(self, stopped_at: float) -> None:
        """Set ``results.seconds``. ``stopped_at`` is infinite unless the run was interrupted."""
        ended_at = max(min(self.end_time, stopped_at), self.last_iteration_start)
        self.results.seconds = max(0.0, ended_at - self.measurement_start)

    def _add_sample(
        self,
        by_name: StatisticsByName,
        name: str,
        queue_time: float,
        run_time: float,
        error: WebToolError | None,
    ) -> int:
        code = None if error is None else self.results.record_error(error.code, error.message)
        return get_statistics(by_name, name).add(queue_time * 1000, run_time * 1000, code)
