"""Parsing and evaluation of pass/fail criteria such as ``p95<200ms``."""

import operator
import re
from dataclasses import dataclass

import msgspec

from webmcp_runtime.load.metrics.results import CallStatistics, Results, sum_statistics
from webmcp_runtime.load.units import format_duration, format_number, parse_duration

_EXPRESSION = re.compile(r"(?:(?P<scope>.+):)?\s*(?P<metric>[^<>=:]+?)\s*(?P<op>[<>]=?|==?)\s*(?P<limit>.+)")
_DURATION_METRIC = re.compile(r"(?:(queue|run)\.)?(?:p\(?(\d{1,2}(?:\.\d+)?)\)?|(max|mean))")
_COUNT_METRIC = re.compile(r"calls|ok|dropped|rate|errors(\.[\w.-]+)?")
_NUMBER_PATTERN = r"\d+(?:\.\d+)?"
_OPERATORS = frozendict({"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge})
_JOURNEY_PREFIX = "journey "


class ThresholdResult(msgspec.Struct, frozen=True):
    """The outcome of one threshold.

    ``value`` and ``limit`` are in milliseconds, percent, calls per second, or are counts, depending on
    the metric. ``found`` is the formatted value, or the reason why there is none.
    """

    threshold: str
    passed: bool
    value: float | None
    limit: float | None
    found: str


@dataclass(frozen=True)
class Metric:
    """A statistic of a run. ``scope`` is a tool name, ``journey NAME``, or None for all calls."""

    scope: str | None
    name: str
    is_percentage: bool = False

    def compute_value(self, results: Results) -> float | None:
        """Return the value, or None without samples. A duration also requires a successful sample."""
        statistics = self.select_statistics(results)
        if not statistics.count:
            return None
        if match := _DURATION_METRIC.fullmatch(self.name):
            if not statistics.ok:  # Fast failures do not show that a site is fast.
                return None
            histogram = {"queue": statistics.queue, "run": statistics.run}.get(match[1], statistics.latency)
            percent = float(match[2] or 100)
            return histogram.mean if match[3] == "mean" else histogram.compute_percentile(percent)
        if self.name == "rate":
            return statistics.count / results.seconds if results.seconds else None
        total = statistics.count
        count = {"calls": total, "ok": statistics.ok, "errors": total - statistics.ok}.get(self.name)
        if self.name == "dropped":
            count, total = results.dropped, results.dropped + sum_statistics(results.journeys).count
        elif count is None:
            count = statistics.errors.get(self.name.removeprefix("errors."), 0)
        return 100 * count / max(total, 1) if self.is_percentage else count

    def format_value(self, value: float | None) -> str:
        if _DURATION_METRIC.fullmatch(self.name) or value is None:
            return format_duration(value)
        if self.is_percentage:
            return f"{format_number(value)}%"
        return f"{format_number(value)}/s" if self.name == "rate" else format_number(value)

    def select_statistics(self, results: Results) -> CallStatistics:
        if self.scope is None:
            return sum_statistics(results.tools)
        by_name = results.journeys if self.scope.startswith(_JOURNEY_PREFIX) else results.tools
        return by_name.get(self.scope.removeprefix(_JOURNEY_PREFIX)) or CallStatistics()


@dataclass(frozen=True)
class Threshold:
    """A limit on a metric. If ``is_relative``, ``limit`` is a factor on the baseline's value."""

    text: str
    metric: Metric
    operator: str
    limit: float
    is_relative: bool = False

    def evaluate(self, results: Results, baseline: Results | None = None) -> ThresholdResult:
        value, limit = self.metric.compute_value(results), self.limit
        if value is None:
            reason = "no successful sample" if self.metric.select_statistics(results).count else "no samples"
            return ThresholdResult(self.text, False, None, None if self.is_relative else limit, reason)
        description = self.metric.format_value(value)
        if self.is_relative:
            if baseline is None or (baseline_value := self.metric.compute_value(baseline)) is None:
                return ThresholdResult(self.text, False, value, None, "no samples in the baseline")
            limit *= baseline_value
            description += f" (baseline: {self.metric.format_value(baseline_value)})"
        has_passed = _OPERATORS.get(self.operator, operator.eq)(value, limit)
        return ThresholdResult(self.text, has_passed, value, limit, description)


def parse_threshold(text: str) -> Threshold:
    """Parse ``[SCOPE:]METRIC OPERATOR LIMIT``. Raise ``ValueError`` if ``text`` is invalid."""
    if (match := _EXPRESSION.fullmatch(text.strip())) is None:
        raise ValueError(f"Expected a threshold such as 'p95<200ms' or 'search:errors<1%', got {text!r}.")
    scope, name, limit = match["scope"] and match["scope"].strip(), match["metric"].strip(), match["limit"]
    is_duration = _DURATION_METRIC.fullmatch(name) is not None
    if not is_duration and not _COUNT_METRIC.fullmatch(name):
        raise ValueError(
            f"{text!r} has the unknown metric {name!r}. Use p50, p95, p99.9, mean or max (optionally "
            "prefixed with queue. or run.), errors, errors.CODE, ok, calls, dropped or rate."
        )
    if scope and name == "dropped":
        raise ValueError(f"{text!r}: a dropped iteration has no tool or journey. Remove '{scope}:'.")
    can_be_percentage = not is_duration and name not in ("calls", "rate")
    if change := re.fullmatch(rf"baseline\s*(?:([+-])\s*({_NUMBER_PATTERN})\s*%)?", limit):
        factor = 1 + float(f"{change[1] or ''}{change[2] or 0}") / 100
        metric = Metric(scope, name, is_percentage=can_be_percentage)
        return Threshold(text, metric, match["op"], factor, is_relative=True)
    if is_duration:
        if not limit[-1].isalpha():
            raise ValueError(f"{text!r} must end in a time unit, as in 200ms or 1.5s.")
        return Threshold(text, Metric(scope, name), match["op"], parse_duration(limit) * 1000)
    unit = {"calls": "", "rate": "/s"}.get(name, "%")
    if (number := re.fullmatch(rf"({_NUMBER_PATTERN})\s*({unit})?", limit)) is None:
        raise ValueError(f"{text!r} must end in a number{unit and f', optionally followed by {unit}'}.")
    if can_be_percentage and not number[2] and not float(number[1]).is_integer():
        raise ValueError(f"{text!r} compares a count with a fraction. For a percentage, add %, as in 1%.")
    return Threshold(text, Metric(scope, name, is_percentage=number[2] == "%"), match["op"], float(number[1]))
