"""Prometheus metrics. No label contains text from a page or a tenant."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.service.errors import HTTP_STATUS_BY_CODE
from webmcp_runtime.util.log import get_logger

_DURATION_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_GAUGES = ("sessions", "sessions_waiting", "sessions_warm", "tools", "definitions", "calls_pending")
_COUNTERS = ("browsers_lost", "browsers_retired", "sessions_recovered", "sessions_moved", "tabs_recovered")


class Telemetry:
    """The service's metrics and its logger.

    Attributes:
        error_responses: Counts HTTP error responses, with the status as the label.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        calls = Counter("webmcp_calls", "Calls by outcome.", ["outcome"], registry=registry)
        self._call_counters = {
            code: calls.labels(code) for code in ("ok", "site_error", *HTTP_STATUS_BY_CODE)
        }
        self._call_duration = Histogram(
            "webmcp_call_seconds",
            "Time from request to outcome.",
            buckets=_DURATION_BUCKETS,
            registry=registry,
        )
        self.error_responses = Counter(
            "webmcp_requests_refused", "Requests that ended in an error.", ["status"], registry=registry
        )
        self.log = get_logger().bind()

    def record_call_metrics(self, codes: list[str], seconds: float) -> None:
        """Count one request's calls. ``codes`` has ``ok`` or an error code for each row."""
        for code in codes:
            self._call_counters.get(code, self._call_counters["site_error"]).inc()
        self._call_duration.observe(seconds)

    def render_metrics(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the runtime's statistics. This is prometheus_client's collector interface."""
        statistics = self._runtime.statistics()
        yield GaugeMetricFamily("webmcp_browsers", "Connected browsers.", len(statistics.browsers))
        for name in _GAUGES:
            yield GaugeMetricFamily(f"webmcp_{name}", name.replace("_", " "), getattr(statistics, name))
        for name in _COUNTERS:
            yield CounterMetricFamily(f"webmcp_{name}", name.replace("_", " "), getattr(statistics, name))
        tabs = GaugeMetricFamily("webmcp_tabs", "Tabs by state.", labels=["state"])
        for state in ("ready", "unresponsive", "recovering", "moving", "failed"):
            tabs.add_metric([state], statistics.tab_states.get(state, 0))
        yield tabs
