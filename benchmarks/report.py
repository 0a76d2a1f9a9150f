"""Formats the results as a text table and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from statistics import median

from benchmarks.clients.worker import Sample
from benchmarks.compare import Comparison, LimitCheck

_NAME_HEADINGS = ("case", "peer")
_VALUE_HEADINGS = (
    "runtime value",
    "peer value",
    "ratio",
    "range",
    "target",
    "met",
    "runtime CPU",
    "peer CPU",
)
_MET_LABELS = {True: "yes", False: "NO", None: "-"}
_LEGEND = """\
Values are medians. A ratio above 1 means that the runtime is better. The range is that of all rounds.
CPU is the time per call in the client's process, which excludes the browser and Playwright's Node.js driver.
For the mcp cases and playwright-mcp, it is the time of the MCP client. The flow case counts journeys.
The peer "baseline" is the runtime with other options. A case without a peer has a limit as its target."""


def print_table(comparisons: list[Comparison], limit_checks: list[LimitCheck]) -> None:
    rows = [
        (*_NAME_HEADINGS, *_VALUE_HEADINGS),
        *map(_format_comparison, comparisons),
        *map(_format_limit_check, limit_checks),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if index < len(_NAME_HEADINGS) else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        print("  ".join(cells))
    print(f"\n{_LEGEND}")


def write_json(
    path: Path,
    comparisons: list[Comparison],
    limit_checks: list[LimitCheck],
    failures: dict[str, str],
    trial_seconds: float,
) -> None:
    results = [
        asdict(comparison)
        | {"ratio": comparison.ratio, "target": comparison.target, "met": comparison.is_met}
        for comparison in comparisons
    ]
    limits = [asdict(check) | {"met": check.is_met} for check in limit_checks]
    document = {"seconds": trial_seconds, "results": results, "limits": limits, "failures": failures}
    path.write_text(json.dumps(document, indent=2))


def _format_comparison(comparison: Comparison) -> tuple[str, ...]:
    return (
        comparison.case.name,
        comparison.peer,
        _format_quantity(comparison.runtime_median, comparison.case.unit),
        _format_quantity(comparison.peer_median, comparison.case.unit),
        f"{comparison.ratio:.2f}x",
        f"{min(comparison.round_ratios):.2f}-{max(comparison.round_ratios):.2f}",
        "-" if comparison.target is None else f"{comparison.target:g}x",
        _MET_LABELS[comparison.is_met],
        _format_cpu_time(comparison.runtime_samples),
        _format_cpu_time(comparison.peer_samples),
    )


def _format_limit_check(check: LimitCheck) -> tuple[str, ...]:
    value = _format_quantity(median(check.values), check.unit)
    limit = _format_quantity(check.limit, check.unit)
    return (check.name, "-", value, "-", "-", "-", f"< {limit}", _MET_LABELS[check.is_met], "-", "-")


def _format_cpu_time(samples: list[Sample]) -> str:
    return _format_quantity(median(sample.cpu_seconds for sample in samples) * 1e6, "µs")


def _format_quantity(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
