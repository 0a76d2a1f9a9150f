"""One HTML file that needs nothing else, and runs no script."""

from html import escape
from importlib.resources import files

from webmcp_runtime.load.report.charts import Series, chart
from webmcp_runtime.load.report.model import Report
from webmcp_runtime.load.report.tables import PASS, Table, headline, tables, warnings
from webmcp_runtime.load.units import figure, time_text

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render_html(report: Report) -> bytes:
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    found = tables(report)
    first = [table for table in found if table.kinds[0] == "v" or (table.title == "Errors" and not report.ok)]
    mood = "bad" if not report.passed else "good" if report.thresholds or not report.errors else "plain"
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Load test of {escape(report.url)}</title>
<style>{style}</style>
<main>
<header class="{mood}"><p>Load test of <b>{escape(report.url)}</b></p>
<h1>{escape(headline(report))}</h1>
<p>{escape(report.load)} · {report.started:%Y-%m-%d %H:%M} UTC</p></header>
{"".join(f'<p class="warning">{escape(warning)}</p>' for warning in warnings(report))}
<dl>{_tiles(report)}</dl>
{"".join(map(_table, first))}
<div class="charts">{_charts(report)}</div>
{"".join(_table(table) for table in found if table not in first)}
<footer>Latency counts from when a call was due, and covers failed calls too. Queue time is the wait before
it was sent, and run time is the rest. Made by webmcp-runtime.</footer>
</main></html>
""".encode(errors="replace")


def _tiles(report: Report) -> str:
    failed, latency = report.calls - report.ok, report.latency_ms
    tiles = [
        ("Calls", f"{report.calls:,}", False),
        ("Rate", f"{figure(report.rate)}/s", False),
        ("Failed", f"{figure(100 * failed / report.calls)}%" if report.calls else "-", failed),
        ("Dropped", f"{report.dropped:,}", report.dropped),
    ]
    for name in ("p50", "p95", "p99"):
        tiles.append((name, time_text(getattr(latency, name) if report.ok else None), False))
    return "".join(
        f'<div class="{"bad" if alarming else ""}"><dt>{name}</dt><dd>{value}</dd></div>'
        for name, value, alarming in tiles
    )


def _table(table: Table) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        html = ""
        for kind, text in zip(table.kinds, cells, strict=True):
            mood = f" {'good' if text == PASS else 'bad'}" if kind == "v" and text else ""
            html += f'<{tag} class="{kind}{mood}">{escape(text)}</{tag}>'
        return f"<tr>{html}</tr>"

    body = "".join(row("td", cells) for cells in table.rows)
    return f"<section><h2>{table.title}</h2><table>{row('th', table.headings)}{body}</table></section>"


def _charts(report: Report) -> str:
    width, buckets = report.raw.timeline.width, report.raw.timeline.buckets
    # The last bucket is cut short by the end of the run, and would look like a fall in the rate.
    whole = buckets[: max(1, int(report.seconds / width))]
    rest: list[None] = [None] * (len(buckets) - len(whole))

    def peaks(label: str, colour: str, gauge: str) -> Series:
        return label, colour, [bucket.peaks.get(gauge) for bucket in buckets]

    rates: list[Series] = [("ok", "green", [*((b.latency.count - b.errors) / width for b in whole), *rest])]
    if report.errors:
        rates.insert(0, ("failed", "red", [*(bucket.errors / width for bucket in whole), *rest]))
    if report.dropped:
        rates.append(("dropped", "amber", [*(bucket.dropped / width for bucket in whole), *rest]))
    latencies: list[Series] = [
        (f"p{percent}", colour, [bucket.latency.percentile(percent) for bucket in buckets])
        for percent, colour in ((50, "blue"), (95, "violet"), (99, "amber"))
        if report.ok
    ]
    users = [peaks("busy tabs", "blue", "busy"), peaks("waiting arrivals", "amber", "backlog")]
    cpu = [
        peaks("generator", "blue", "generator"),
        peaks("browser", "violet", "browser"),
        peaks("top tab", "green", "renderer"),
        peaks("machine", "grey", "machine"),
    ]
    return (
        chart("Latency", "ms", width, latencies, "No call succeeded, so there is no latency to show")
        + chart("Calls", "a second", width, rates)
        + chart("Concurrency", "at peak", width, users)
        + chart("Our CPU", "%", width, cpu)
    )
