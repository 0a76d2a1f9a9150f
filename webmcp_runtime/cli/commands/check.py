"""``webmcp-runtime check``."""

import math
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from webmcp_runtime.check.diff import ToolChange, diff_snapshots
from webmcp_runtime.check.lint import Finding, lint_page
from webmcp_runtime.check.observe import observe_page
from webmcp_runtime.check.probe import probe_tools
from webmcp_runtime.check.snapshot import (
    SnapshotError,
    ToolSnapshot,
    read_snapshot,
    take_snapshot,
    write_snapshot,
)
from webmcp_runtime.cli.errors import CommandError, UsageError, convert_errors
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, RuntimeOptions
from webmcp_runtime.cli.output import JsonFlag, format_count, print_json, print_status
from webmcp_runtime.cli.url import PageArgument, raise_for_http_status, resolve_page_url
lazy from webmcp_runtime.cli.tables import console, print_tools_heading, render_text


async def run_command(
    url: PageArgument,
    /,
    *,
    snapshot: Annotated[Path | None, Parameter(help="Compare the tools with this saved snapshot.")] = None,
    save: Annotated[Path | None, Parameter(help="Save a snapshot of the tools to this file.")] = None,
    probe: Annotated[bool, Parameter(help="Call the read-only tools with invalid input.")] = False,
    strict: Annotated[bool, Parameter(help="Fail on warnings too.")] = False,
    watch: Annotated[float, Parameter(help="Seconds to record registrations after the page loads.")] = 1.0,
    json: JsonFlag = False,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """Lint a page's tools, and compare them with a snapshot. An error or a breaking change exits 1."""
    if not 0 <= watch < math.inf:
        raise UsageError(f"--watch must be finite and at least 0 seconds, got {watch:g}.")
    url = resolve_page_url(url)
    baseline = None if snapshot is None else _read_baseline(snapshot, options)
    async with options.open_runtime() as runtime:
        tab = await runtime.open_tab(timeout=options.timeout)
        page = await observe_page(tab, url, watch_seconds=watch, timeout=options.timeout)
        if not page.tools:
            await raise_for_http_status(tab)
        probes = await probe_tools(tab, page.tools, options.timeout) if probe else None

    findings = lint_page(page) + [finding for result in probes or () for finding in result.iter_findings()]
    findings.sort(key=lambda finding: (finding.level, finding.tool or ""))
    current = take_snapshot(page, options.dispatch)
    changes = None if baseline is None else diff_snapshots(baseline, current)
    error_count = sum(finding.level == "error" for finding in findings)
    breaking_count = sum(change.breaking for change in changes or ())
    has_passed = not (error_count or breaking_count or (strict and findings))
    totals = [format_count(error_count, "error"), format_count(len(findings) - error_count, "warning")]
    if changes is not None:
        totals.append(format_count(breaking_count, "breaking change"))
        totals.append(format_count(len(changes) - breaking_count, "compatible change"))
    if probes is not None:
        totals.append(f"{format_count(len(probes), 'read-only tool')} probed")

    if json:
        summary = {"version": 1, "ok": has_passed, "tools": len(page.tools)}
        print_json(summary | {"findings": findings, "changes": changes, "probes": probes})
    else:
        print_tools_heading(len(page.tools), url)
        _print_sections(findings, changes or [])
        console.print(f"\n{', '.join(totals)}.", soft_wrap=True)
    # Saving would make the next run pass, or would let a page that failed to initialize empty the snapshot.
    if save is not None and (breaking_count or not page.tools):
        reason = "To accept breaking changes, omit --snapshot." if page.tools else "There are no tools."
        print_status(f"{save} was not written. {reason}")
    elif save is not None:
        with convert_errors(SnapshotError, into=CommandError):
            write_snapshot(current, save)
        print_status(f"Saved {format_count(len(current.tools), 'tool')} to {save}.")
    if not has_passed:
        raise CommandError("The check failed.")


def _read_baseline(path: Path, options: RuntimeOptions) -> ToolSnapshot:
    with convert_errors(SnapshotError):
        snapshot = read_snapshot(path)
    if snapshot.dispatch != options.dispatch:
        raise UsageError(f"{path} was saved with --dispatch {snapshot.dispatch}. Use the same value.")
    return snapshot


def _print_sections(findings: list[Finding], changes: list[ToolChange]) -> None:
    """Print a section for each severity, in the order of ``findings`` and ``changes``."""
    sections: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for finding in findings:
        section = ("Errors", "red") if finding.level == "error" else ("Warnings", "yellow")
        sections[section].append((finding.tool or "page", f"{finding.message} [{finding.rule}]"))
    for change in changes:
        section = ("Breaking changes", "red") if change.breaking else ("Compatible changes", "green")
        sections[section].append((f"{change.tool} {change.path}", change.message))
    for (title, color), rows in sections.items():
        console.print(f"\n{title}", style=f"bold {color}")
        for subject, message in rows:
            console.print(" ", render_text(subject, "cyan").append(":"), render_text(message), soft_wrap=True)
