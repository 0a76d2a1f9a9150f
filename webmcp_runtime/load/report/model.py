"""The report of a run. `protocols/load-report.schema.json` describes its versioned JSON format."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import asdict

from webmcp_runtime.load.errors import LoadError
from webmcp_runtime.load.metrics.histogram import Histogram
from webmcp_runtime.load.metrics.results import CallStatistics, Results, StatisticsByName, sum_statistics
from webmcp_runtime.load.metrics.saturation import find_bottlenecks
from webmcp_runtime.load.metrics.thresholds import Metric, Threshold, ThresholdResult
from webmcp_runtime.load.scenario.data import read_text_file


class DurationSummary(msgspec.Struct, frozen=True):
    """Durations in milliseconds. Each is null if there are no samples."""

    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None
    mean: float | None


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """``calls`` counts the calls that started: ``ok`` plus ``errors``. The durations include failed calls."""

    calls: int
    ok: int
    errors: dict[str, int]
    rate: float
    latency_ms: DurationSummary
    queue_ms: DurationSummary
    run_ms: DurationSummary


class NodeSummary(Summary, frozen=True, kw_only=True):
    """One cluster node. ``users`` started on it. It is ``lost`` if it crashed, was partitioned or drained."""

    users: int
    lost: bool


class Trial(msgspec.Struct, frozen=True):
    """One arrival rate that a search tried. ``faults`` lists the reasons why it failed."""

    rate: float
    passed: bool
    calls: int
    p95_ms: float | None
    faults: list[str]
    bottlenecks: list[str]


class SearchOutcome(msgspec.Struct, frozen=True):
    """``rate`` is the highest arrival rate that passed, or null if none passed."""

    rate: float | None
    trials: list[Trial]


class MetricChange(msgspec.Struct, frozen=True):
    """One metric compared with the baseline. ``percent`` is null if the baseline's value is 0 or missing."""

    metric: str
    before: str
    after: str
    percent: float | None


class Report(Summary, frozen=True, kw_only=True):
    """The report of a load test. The inherited fields summarize the calls of all tools.

    Attributes:
        version: The version of the report format.
        url: The scenario's URL, without credentials.
        started: The time at which all users were ready.
        load: A description of the load profile.
        seconds: The measured duration.
        dropped: The number of iterations that were scheduled and never started.
        unmeasured_calls: The number of calls in setup and warm-up.
        passed: At least one call succeeded, and every threshold passed.
        interrupted: The run was stopped early.
        thresholds: The outcome of each threshold.
        bottlenecks: A warning for each resource of the load generator that was saturated.
        tools: The calls of each tool.
        journeys: The iterations of each journey, including their pauses.
        pages: The loads of each page.
        error_examples: Up to three messages for each error code.
        left_out: For a scenario without journeys, the reason why each skipped tool was not called.
        search: The trials of a rate search.
        comparison: The changes from the baseline.
        nodes: In a cluster, the calls of each node.
        disconnected: The connection to the service was lost.
        raw: The histograms and the timeline. ``raw.merge`` adds those of a concurrent run.
    """

    version: Literal[1]
    url: str
    started: datetime
    load: str
    seconds: float
    dropped: int
    unmeasured_calls: int
    passed: bool
    interrupted: bool
    thresholds: list[ThresholdResult]
    bottlenecks: dict[str, str]
    tools: dict[str, Summary]
    journeys: dict[str, Summary]
    pages: dict[str, Summary]
    error_examples: dict[str, list[str]]
    left_out: dict[str, str]
    search: SearchOutcome | None
    comparison: list[MetricChange]
    nodes: dict[str, NodeSummary] = {}
    disconnected: bool = False
    raw: Results

    def to_json(self) -> bytes:
        """Encode the report in the format that `read_report` reads.

        Returns:
            Indented UTF-8 JSON.
        """
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def build_report(
    results: Results,
    thresholds: list[Threshold],
    baseline: Results | None,
    *,
    url: str,
    search: SearchOutcome | None,
    user_counts: Mapping[str, int],
    lost_nodes: Collection[str],
    **metadata: Any,
) -> Report:
    """Summarize ``results``. ``metadata`` has the fields of `Report` that are not derived from them."""

    def summarize_each(by_name: StatisticsByName) -> dict[str, Summary]:
        return {name: _summarize_calls(by_name[name], results.seconds) for name in sorted(by_name)}

    total = _summarize_calls(sum_statistics(results.tools), results.seconds)
    outcomes = [threshold.evaluate(results, baseline) for threshold in thresholds]
    if search is not None and search.rate is None:
        outcomes.append(ThresholdResult("a rate that passes", False, None, None, "none found"))
    url_parts = urlsplit(url)
    return Report(
        **asdict(total),
        version=1,
        url=url_parts._replace(netloc=url_parts.netloc.rpartition("@")[2]).geturl(),
        seconds=round(results.seconds, 3),
        dropped=results.dropped,
        unmeasured_calls=results.unmeasured_calls,
        passed=total.ok > 0 and all(outcome.passed for outcome in outcomes),
        thresholds=outcomes,
        bottlenecks=find_bottlenecks(results),
        tools=summarize_each(results.tools),
        journeys=summarize_each(results.journeys),
        pages=summarize_each(results.pages),
        nodes={
            node: NodeSummary(**asdict(summary), users=user_counts.get(node, 0), lost=node in lost_nodes)
            for node, summary in summarize_each(results.nodes).items()
        },
        error_examples=results.examples,
        search=search,
        comparison=[] if baseline is None else _compare_with_baseline(results, baseline),
        raw=results,
        **metadata,
    )


def read_report(path: str | os.PathLike[str]) -> Report:
    """Read a JSON report, for example to use it as the ``baseline`` of `run_load`.

    Args:
        path: A file that `Report.to_json` or ``webmcp-runtime load --json`` wrote.

    Returns:
        The decoded report.

    Raises:
        LoadError: The file is unreadable or is not a report.
    """
    try:
        return msgspec.json.decode(read_text_file(Path(path)), type=Report)
    except (ValueError, RecursionError) as error:
        raise LoadError(f"Invalid report {path}: {str(error).rstrip('.')}. Use a --json report.") from None


def _summarize_calls(statistics: CallStatistics, duration_seconds: float) -> Summary:
    return Summary(
        calls=statistics.count,
        ok=statistics.ok,
        errors=dict(Counter(statistics.errors).most_common()),
        rate=round(statistics.count / duration_seconds, 3) if duration_seconds else 0.0,
        latency_ms=_summarize_durations(statistics.latency),
        queue_ms=_summarize_durations(statistics.queue),
        run_ms=_summarize_durations(statistics.run),
    )


def _summarize_durations(histogram: Histogram) -> DurationSummary:
    values = *map(histogram.compute_percentile, (50, 95, 99, 100)), histogram.mean
    return DurationSummary(*(None if value is None else round(value, 3) for value in values))


def _compare_with_baseline(results: Results, baseline: Results) -> list[MetricChange]:
    metrics = [Metric(None, name) for name in ("rate", "p50", "p95", "p99")]
    metrics.append(Metric(None, "errors", is_percentage=True))
    if len(tool_names := sorted(results.tools.keys() | baseline.tools.keys())) > 1:
        metrics += [Metric(tool_name, "p95") for tool_name in tool_names]
    changes = []
    for metric in metrics:
        before, after = metric.compute_value(baseline), metric.compute_value(results)
        percent = round(100 * (after / before - 1), 1) if before and after is not None else None
        label = f"{metric.scope}:{metric.name}" if metric.scope else metric.name
        changes.append(MetricChange(label, metric.format_value(before), metric.format_value(after), percent))
    return changes
