"""The benchmark cases and their targets."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

type Targets = dict[str, float | None]


@dataclass(frozen=True)
class BenchmarkCase:
    """One workload with fixed options.

    Attributes:
        workload: A key of the workload table of the runtime's client and of each peer's client.
        targets: The minimum ratio to each peer, or None to report the ratio without a target.
        options: The values that every client receives in its job.
        metric: The value that the client reports, its CPU time, or the PSS of its browser.
        baseline_options: The overrides of `options` for the peer "baseline", which is the runtime itself.
        limit: The upper bound of the runtime's value, in `unit`.
        rss_limit_megabytes: The upper bound of the RSS of the runtime's process.
    """

    name: str
    workload: str
    targets: Targets
    options: dict[str, Any] = field(default_factory=dict)
    unit: str = "/s"
    is_lower_better: bool = False
    metric: Literal["value", "cpu", "pss"] = "value"
    baseline_options: dict[str, Any] = field(default_factory=dict)
    limit: float | None = None
    rss_limit_megabytes: float | None = None

    def with_peer(self, peer: str, target: float) -> BenchmarkCase:
        """Return a copy whose only peer is `peer`."""
        return replace(self, targets={peer: target})


_DEFAULT_OPTIONS = {
    "tab_count": 16,
    "tool_count": 4,
    "callers_per_tool": 1,  # Applies only to the runtime's client.
    "result_kind": "echo",  # A key of TOOL_FACTORIES in fixtures/page.html.
    "dispatch": "auto",
    "batch_size": 0,  # If not 0, the runtime's client passes this many inputs to each `call_many`.
    "round_trip_seconds": 0,  # If not 0, the browser is reached over a WebSocket with this latency.
    "uses_python_tools": False,  # Whether the runtime's client calls tools that are defined in Python.
    "interface": "library",  # Any other value puts a server between the runtime and its callers.
}


def _create_rate_case(name: str, targets: Targets, workload: str = "calls", **options: Any) -> BenchmarkCase:
    """Create a case that measures calls per second. Each caller awaits one call at a time."""
    return BenchmarkCase(name, workload, targets, _DEFAULT_OPTIONS | options)


def _create_latency_case(name: str, targets: Targets, workload: str, **options: Any) -> BenchmarkCase:
    """Create a case that measures the duration of one operation, on a page with one tool."""
    case = _create_rate_case(name, targets, workload, tool_count=1, **options)
    return replace(case, unit="ms", is_lower_better=True)


def _create_signature_case(parameter_count: int) -> BenchmarkCase:
    name = f"signature-{parameter_count}"
    options = {"parameter_count": parameter_count}
    return BenchmarkCase(name, "signatures", {"node": 1.0}, options, unit="µs", is_lower_better=True)


def _create_scaling_case(name: str, baseline_options: dict[str, Any], **options: Any) -> BenchmarkCase:
    """Create a case whose CPU time per call may exceed that with `baseline_options` by at most 25%."""
    case = _create_rate_case(name, {"baseline": 1 / 1.25}, **options)
    return replace(case, baseline_options=baseline_options, metric="cpu", unit="µs", is_lower_better=True)


def _create_recovery_case(failed_process: str, *, tab_count: int, limit: float) -> BenchmarkCase:
    options = {"failed_process": failed_process, "tab_count": tab_count}
    return replace(_create_latency_case(f"recover-{failed_process}", {}, "recovery", **options), limit=limit)


CASES = {
    case.name: case
    for case in (
        BenchmarkCase(
            "flow",
            "flow",
            {"puppeteer-generic": 2, "puppeteer-tuned": 2, "playwright-mcp": 10},
            {"tab_count": 16, "jitter": 0.02, "dispatch": "auto"},
        ),
        _create_rate_case("fleet", {"puppeteer": 3, "playwright": 15}),
        _create_rate_case("large", {"puppeteer": 3}, result_kind="rows"),
        _create_rate_case("large-text", {"puppeteer": 2.5}, result_kind="prose"),
        _create_rate_case("backlog", {"puppeteer": 30}, tab_count=1, tool_count=1, batch_size=1000),
        _create_rate_case(
            "backlog-remote",
            {"puppeteer": 15},
            tab_count=1,
            tool_count=1,
            batch_size=1000,
            round_trip_seconds=0.020,
        ),
        _create_rate_case("wide", {"puppeteer": 1.2}, tool_count=1),
        _create_rate_case("backend", {"puppeteer": 1.15}, result_kind="fetch"),
        _create_rate_case("single", {"puppeteer": 1.0}, tab_count=1, tool_count=1),
        _create_rate_case("native", {"puppeteer": 1.0}, dispatch="native"),
        _create_rate_case("websocket", {"puppeteer": 1.0}, interface="websocket"),
        replace(
            _create_rate_case("http", {"baseline": 0.7}, "http", interface="http"),
            baseline_options={"interface": "echo"},
        ),
        _create_rate_case("mcp-single", {"chrome-devtools-mcp": 1.0}, "mcp", tab_count=1, tool_count=1),
        _create_rate_case("mcp-16", {"chrome-devtools-mcp": 2.0}, "mcp", tool_count=1),
        _create_signature_case(parameter_count=4),
        _create_signature_case(parameter_count=40),
        _create_latency_case("update", {"node": 5}, "update", tab_count=1),
        _create_latency_case("update-50", {"node": 5}, "update", tab_count=50),
        _create_rate_case("python-tool", {"puppeteer": None}, uses_python_tools=True),
        _create_latency_case("session", {"puppeteer": 2}, "session", pause_seconds=0.4),
        replace(
            _create_rate_case("memory", {"puppeteer": 1.0}, tab_count=40, tool_count=1),
            metric="pss",
            unit="MB",
            is_lower_better=True,
        ),
        replace(
            _create_scaling_case("growth-tabs", {"tab_count": 16}, tab_count=200), rss_limit_megabytes=150
        ),
        _create_scaling_case(
            "growth-queue", {"callers_per_tool": 10}, tab_count=1, tool_count=1, callers_per_tool=10_000
        ),
        _create_recovery_case("renderer", tab_count=1, limit=1000),
        _create_recovery_case("browser", tab_count=16, limit=3000),
    )
}
