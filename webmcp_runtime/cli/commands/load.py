"""``webmcp-runtime load``."""

import os
import signal
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import trio
from cyclopts import Group, Parameter

from webmcp_runtime import Runtime
from webmcp_runtime.cli.errors import CommandError, UsageError, convert_errors
from webmcp_runtime.cli.load_display import open_progress_display, print_summary
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, RuntimeOptions
from webmcp_runtime.cli.output import format_count, print_status, to_single_line
from webmcp_runtime.cli.tool_input import read_input
from webmcp_runtime.cli.url import resolve_page_url
from webmcp_runtime.load import (
    Journey,
    Load,
    LoadError,
    Plan,
    Report,
    Scenario,
    ScenarioError,
    Search,
    Step,
    prepare,
    read_report,
    read_scenario,
    run_load,
)
from webmcp_runtime.load.report.html import render_html
from webmcp_runtime.load.report.junit import render_junit
from webmcp_runtime.load.report.tables import format_headline
from webmcp_runtime.load.scenario.templates import escape_template
from webmcp_runtime.util.tasks import open_background_nursery
lazy from webmcp_runtime import connect_runtime

_KEY_VARIABLE = "WEBMCP_RUNTIME_KEY"
# The scenario fields whose flag has a different name.
_FLAGS_BY_FIELD = frozendict(
    users="--tabs", arrivals="--poisson", thresholds="--threshold", journeys="--tool", url="URL"
)


class ThresholdError(CommandError):
    exit_status = 99


@Parameter(name="*", group=Group("Load options (these override the scenario)", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    tabs: Annotated[int | None, Parameter(help="Virtual users, one tab each. By default 1.")] = None
    rate: Annotated[
        float | None, Parameter(help="Iterations per second. By default, each user iterates continuously.")
    ] = None
    duration: Annotated[str | None, Parameter(help="Measured time, such as 5m. By default 10s.")] = None
    warmup: Annotated[str | None, Parameter(help="Time under load before measurement starts.")] = None
    poisson: Annotated[bool, Parameter(help="Use Poisson arrivals instead of even intervals.")] = False
    backlog: Annotated[int | None, Parameter(help="Maximum queued iterations. By default 10,000.")] = None
    search: Annotated[bool, Parameter(help="Find the highest rate that meets the thresholds.")] = False

    def to_load_fields(self) -> dict[str, Any]:
        """Return the fields of `Load` that the flags set."""
        return _omit_none(
            users=self.tabs,
            rate=self.rate,
            duration=self.duration,
            warmup=self.warmup,
            backlog=self.backlog,
            arrivals="poisson" if self.poisson else None,
            search=Search() if self.search else None,
            stages=None if self.duration is None else [],
        )


_DEFAULT_LOAD_OPTIONS = LoadOptions()


async def run_command(
    target: Annotated[str, Parameter(help="The page's URL, or a scenario's .toml or .py file.")],
    /,
    *,
    tool: Annotated[str | None, Parameter(help="The tool to call. By default, all read-only tools.")] = None,
    input: Annotated[str | None, Parameter(help="JSON, @file or -. By default, generated.")] = None,
    url: Annotated[str | None, Parameter(help="Override the URL of a scenario file.")] = None,
    threshold: Annotated[
        list[str] | None, Parameter(help="Exit 99 unless this holds, such as 'p95<200ms'. Can be repeated.")
    ] = None,
    compare: Annotated[Path | None, Parameter(help="An earlier --json report, as the baseline.")] = None,
    json: Annotated[Path | None, Parameter(help="Write the report to this file as JSON.")] = None,
    html: Annotated[Path | None, Parameter(help="Write the report to this file as HTML.")] = None,
    junit: Annotated[Path | None, Parameter(help="Write the report to this file as JUnit XML.")] = None,
    storage_state: Annotated[Path | None, Parameter(help="Each user's initial storage state file.")] = None,
    seed: Annotated[int | None, Parameter(help="The seed for generated inputs and random choices.")] = None,
    service: Annotated[
        str | None, Parameter(help=f"Use the browsers of the service at this URL. Requires {_KEY_VARIABLE}.")
    ] = None,
    load_options: LoadOptions = _DEFAULT_LOAD_OPTIONS,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """Load test a page's tools. Ctrl-C stops the test early, and still writes the reports."""
    overrides = _omit_none(
        load=load_options.to_load_fields(),
        thresholds=threshold,
        seed=seed,
        storage_state=storage_state and str(storage_state.absolute()),
        timeout=options.explicit_timeout,
    )
    with convert_errors(LoadError):
        plan = _create_plan(target, tool, input, url, overrides)
        baseline = None if compare is None else read_report(compare)
    if baseline is None and any(threshold.is_relative for threshold in plan.thresholds):
        raise UsageError("A threshold refers to the baseline. Pass an earlier report with --compare.")
    formats = (json, Report.to_json), (html, render_html), (junit, render_junit)
    outputs = [(path, render) for path, render in formats if path is not None]
    _validate_output_paths([path for path, _ in outputs])
    async with _open_runtime(service, options) as runtime, open_background_nursery() as nursery:
        report = await _run_plan(runtime, plan, baseline, nursery)
        write_errors = [message for path, render in outputs if (message := _write_file(path, render(report)))]
    print_summary(report)
    if write_errors:
        raise CommandError("\n".join(write_errors))
    if report.interrupted:
        raise KeyboardInterrupt
    if failed := [outcome.threshold for outcome in report.thresholds if not outcome.passed]:
        raise ThresholdError(f"{format_count(len(failed), 'threshold')} failed: {', '.join(failed)}.")
    if not report.passed:
        raise CommandError(f"{format_headline(report)}.")


async def _run_plan(runtime: Runtime, plan: Plan, baseline: Report | None, nursery: trio.Nursery) -> Report:
    """Run ``plan``. From when the users are ready until ``nursery`` exits, a signal only stops the test."""
    stop = trio.Event()

    async def receive_signals() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async for _ in signals:
                stop.set()

    def on_ready(skipped_tools: dict[str, str]) -> None:
        nursery.start_soon(receive_signals)
        if skipped_tools:
            names = to_single_line(", ".join(skipped_tools))
            print_status(f"Skipping {format_count(len(skipped_tools), 'tool')}: {names}")

    print_status(f"Opening {format_count(len(plan.storage_states), 'tab')}")
    with convert_errors(LoadError, into=CommandError), open_progress_display() as progress:
        return await run_load(runtime, plan, baseline=baseline, stop=stop, ready=on_ready, progress=progress)


def _create_plan(
    target: str, tool: str | None, input: str | None, url: str | None, overrides: dict[str, Any]
) -> Plan:
    if "://" not in target and target.lower().endswith((".toml", ".py")):
        if tool is not None or input is not None:
            raise UsageError("--tool and --input cannot be combined with a scenario file.")
        return read_scenario(target, url=url and resolve_page_url(url), **overrides)
    if url is not None:
        raise UsageError("--url requires a scenario file. Pass the page's URL only once.")
    if input is not None and tool is None:
        raise UsageError("--input requires --tool.")
    value = None if input is None else read_input(input)
    if input is not None and not isinstance(value, dict):
        raise UsageError("""--input must be a JSON object, such as '{"name": "value"}'.""")
    fields: dict[str, Any] = overrides | {"url": resolve_page_url(target), "load": Load(**overrides["load"])}
    if tool is not None:
        fields["journeys"] = [Journey(name=tool, steps=[Step(call=tool, input=escape_template(value))])]
    try:
        return prepare(Scenario(**fields))
    except ScenarioError as error:
        problems = [(_get_flag(location), message) for location, message in error.problems]
        raise ScenarioError("The command", problems) from None


def _get_flag(location: str) -> str:
    """Return the flag that sets the scenario field at ``location``, such as ``--tabs`` for ``load.users``."""
    field = location.removeprefix("load.").partition(".")[0].partition("[")[0]
    return _FLAGS_BY_FIELD.get(field, f"--{field.replace('_', '-')}")


def _omit_none(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _validate_output_paths(paths: list[Path]) -> None:
    """Reject an unwritable path before the test runs, so that the results are not lost."""
    for path in paths:
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UsageError(f"Cannot write {path}. It must be a file in an existing, writable directory.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("--json, --html and --junit must be different files.")


def _write_file(path: Path, content: bytes) -> str | None:
    """Write ``content``. Return an error message instead of raising, so that other reports are written."""
    try:
        path.write_bytes(content)
    except OSError as error:
        return f"Cannot write {path}: {error.strerror}."
    print_status(f"Wrote {path}")
    return None


def _open_runtime(service_url: str | None, options: RuntimeOptions) -> AbstractAsyncContextManager[Runtime]:
    if service_url is None:
        return options.open_runtime()
    if options != RuntimeOptions(explicit_timeout=options.explicit_timeout):
        raise UsageError("--service uses the service's browsers, and allows no runtime option but --timeout.")
    if not (key := os.environ.get(_KEY_VARIABLE)):
        raise UsageError(f"--service requires the service's key in {_KEY_VARIABLE}.")
    return connect_runtime(resolve_page_url(service_url), key)
