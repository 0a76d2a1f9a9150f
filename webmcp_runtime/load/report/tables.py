"""The headline, warnings and tables of a report, which the terminal and HTML formats share."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from webmcp_runtime.load.metrics.results import sum_statistics
from webmcp_runtime.load.report.model import Report, Summary
from webmcp_runtime.load.units import format_duration, format_number

STATUS_LABELS = frozendict({True: "pass", False: "FAIL"})
# The column types, which are also class names in report.css.
TEXT, NUMBER, STATUS = "text", "number", "status"


@dataclass(frozen=True)
class Table:
    """``columns`` maps each heading to its type. A status cell contains one of `STATUS_LABELS`."""

    title: str
    columns: Mapping[str, str]
    rows: Sequence[Sequence[str]]

    @property
    def has_status(self) -> bool:
        return STATUS in self.columns.values()


def format_headline(report: Report) -> str:
    count = len(report.thresholds)
    if not report.ok:
        headline = "No call succeeded" if report.calls else "No call was made"
    elif failed_count := sum(not outcome.passed for outcome in report.thresholds):
        headline = f"{failed_count} of {count} thresholds failed" if count > 1 else "The threshold failed"
    elif report.search is not None:
        headline = f"The highest passing rate is {format_number(report.search.rate)} iterations per second"
    elif count:
        headline = f"All {count} thresholds passed" if count > 1 else "The threshold passed"
    else:
        headline = f"{report.ok:,} of {report.calls:,} calls succeeded"
    return f"{headline} (stopped early)" if report.interrupted else headline


def list_warnings(report: Report) -> list[str]:
    warnings = list(report.bottlenecks.values())
    if lost_nodes := [node_id for node_id, node in report.nodes.items() if node.lost]:
        warnings.append(
            f"The cluster lost {', '.join(lost_nodes)} during the run. "
            "The results include the calls that failed or waited while sessions migrated to other nodes."
        )
    if report.disconnected:
        warnings.append("The node that this run was connected to was lost. All later calls failed.")
    failures = [trial for trial in report.search.trials if not trial.passed] if report.search else []
    if failures and (lowest := min(failures, key=lambda trial: trial.rate)).bottlenecks:
        warnings.append(
            f"At the lowest failing rate, {format_number(lowest.rate)}/s, the load generator was saturated "
            f"({', '.join(lowest.bottlenecks)}). The site may sustain a higher rate."
        )
    return warnings


def build_tables(report: Report) -> list[Table]:
    """Return the tables that have at least one row."""
    thresholds = [
        (STATUS_LABELS[result.passed], result.threshold, result.found) for result in report.thresholds
    ]
    tools = report.tools | ({"(all)": report} if len(report.tools) > 1 else {})
    iteration_counts = {name: summary.calls for name, summary in report.journeys.items()}
    # Journeys that each consist of one call would repeat the table of tools.
    is_redundant = iteration_counts == {name: summary.calls for name, summary in report.tools.items()}
    nodes = {f"{node_id} (lost)" if node.lost else node_id: node for node_id, node in report.nodes.items()}
    tables = [
        Table("Thresholds", {"": STATUS, "Threshold": TEXT, "Actual": TEXT}, thresholds),
        _build_search_table(report),
        _build_summary_table("Tool", "Calls", tools),
        _build_summary_table("Journey", "Iterations", {} if is_redundant else report.journeys),
        _build_summary_table("Page", "Loads", report.pages),
        _build_summary_table("Node", "Calls", nodes),
        _build_error_table(report),
        _build_comparison_table(report),
        Table("Skipped tools", {"Tool": TEXT, "Reason": TEXT}, list(report.left_out.items())),
    ]
    return [table for table in tables if table.rows]


def _build_search_table(report: Report) -> Table:
    rows = []
    for trial in report.search.trials if report.search else ():
        numbers = f"{format_number(trial.rate)}/s", f"{trial.calls:,}", format_duration(trial.p95_ms)
        rows.append((STATUS_LABELS[trial.passed], *numbers, "; ".join(trial.faults)))
    columns = {"": STATUS, "Rate": NUMBER, "Calls": NUMBER, "p95": NUMBER, "Reason": TEXT}
    return Table("Search", columns, rows)


def _build_summary_table(subject: str, count_heading: str, summaries: Mapping[str, Summary]) -> Table:
    rows = []
    for name, summary in summaries.items():
        latency = summary.latency_ms
        times = latency.p50, latency.p95, latency.p99, latency.max, summary.queue_ms.p95, summary.run_ms.p95
        rows.append((name, *map(format_number, (summary.calls, summary.calls - summary.ok, *times))))
    headings = count_heading, "Failed", "p50", "p95", "p99", "Max", "Queue p95", "Run p95"
    return Table(f"{subject}s (times in ms)", {subject: TEXT} | dict.fromkeys(headings, NUMBER), rows)


def _build_error_table(report: Report) -> Table:
    # An error such as missing_value ends an iteration without belonging to a call or a page load.
    counts = sum_statistics(report.raw.journeys).errors | sum_statistics(report.raw.pages).errors
    rows = []
    for code, count in Counter(counts | report.errors).most_common():
        examples = [" ".join(message.split()) for message in report.error_examples.get(code, ())]
        rows.append((code, f"{count:,}", "\n".join(examples)))
    return Table("Errors", {"Code": TEXT, "Count": NUMBER, "Examples": TEXT}, rows)


def _build_comparison_table(report: Report) -> Table:
    rows = []
    for change in report.comparison:
        percent = "-" if change.percent is None else f"{change.percent:+.1f}%"
        rows.append((change.metric, change.before, change.after, percent))
    columns = {"Metric": TEXT, "Baseline": NUMBER, "Current": NUMBER, "Change": NUMBER}
    return Table("Baseline comparison", columns, rows)
