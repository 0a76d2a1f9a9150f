"""Terminal output of a load test: progress on stderr, and the summary on stdout."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import trio
from rich import box
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from webmcp_runtime.cli.output import format_count, print_status
from webmcp_runtime.cli.tables import console, render_status, render_text
from webmcp_runtime.load import Report
from webmcp_runtime.load.metrics.collector import MetricsCollector
from webmcp_runtime.load.report.tables import (
    NUMBER,
    STATUS,
    STATUS_LABELS,
    build_tables,
    format_headline,
    list_warnings,
)
from webmcp_runtime.load.units import format_duration, format_number

_LOG_INTERVAL_SECONDS = 5
_BAR_WIDTH = 16


@contextmanager
def open_progress_display() -> Iterator[Callable[[MetricsCollector], None]]:
    """Yield a callback that updates a progress bar on a terminal, or else logs a line periodically."""
    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    logged_at = -math.inf

    def update_bar(collector: MetricsCollector) -> None:
        fraction = (trio.current_time() - collector.start_time) / (collector.end_time - collector.start_time)
        filled_width = min(_BAR_WIDTH, int(_BAR_WIDTH * fraction))
        bar = Text("━" * filled_width, "cyan", no_wrap=True).append("─" * (_BAR_WIDTH - filled_width), "dim")
        live.update(bar.append(f" {_format_progress(collector)}", "default"), refresh=True)

    def log_progress(collector: MetricsCollector) -> None:
        nonlocal logged_at
        if trio.current_time() - logged_at >= _LOG_INTERVAL_SECONDS:
            logged_at = trio.current_time()
            print_status(_format_progress(collector))

    if live.console.is_terminal:
        with live:
            yield update_bar
    else:
        yield log_progress


def _format_progress(collector: MetricsCollector) -> str:
    results, start = collector.results, collector.measurement_start
    if (elapsed := trio.current_time() - start) < 0:
        return f"Warming up, {-elapsed:.0f} s remaining"
    call_count = sum(statistics.count for statistics in results.tools.values())
    failed_count = call_count - sum(statistics.ok for statistics in results.tools.values())
    parts = [f"{elapsed:.0f}/{collector.end_time - start:.0f} s", format_count(call_count, "call")]
    if len(buckets := results.timeline.buckets) > 1:
        latency = buckets[-2].latency  # The last bucket is incomplete.
        parts.append(f"{format_number(latency.count / results.timeline.width)}/s")
        parts.append(f"p95 {format_duration(latency.compute_percentile(95))}")
    counts = {"failed": failed_count, "queued": collector.backlog_length, "dropped": results.dropped}
    return "  ".join(parts + [f"{count:,} {label}" for label, count in counts.items() if count])


def print_summary(report: Report) -> None:
    console.print(render_text(f"{report.url}: {report.load}", "dim"))
    for table in sorted(build_tables(report), key=lambda table: table.has_status):
        rendered = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for heading, column_type in table.columns.items():
            rendered.add_column(
                heading, justify="right" if column_type == NUMBER else "left", overflow="fold"
            )
        for row in table.rows:
            rendered.add_row(*map(_render_cell, table.columns.values(), row, strict=True))
        console.print(Text(f"\n{table.title}", "bold cyan"), rendered)
    for warning in list_warnings(report):
        console.print(Text(f"\n{warning}", "yellow"))
    totals = f"{format_count(report.calls, 'call')}, {report.ok:,} ok, {report.dropped:,} dropped"
    console.print(f"\n{totals}, {format_number(report.rate)} per second")
    console.print(render_text(f"{format_headline(report)}.", "bold green" if report.passed else "bold red"))


def _render_cell(column_type: str, text: str) -> Text:
    if column_type == STATUS:
        return render_status(ok=text == STATUS_LABELS[True])
    return Text("\n").join(map(render_text, text.split("\n")))
