"""Validates a scenario and reads the files that it references, before a browser starts."""

import inspect
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from webmcp_runtime.load.errors import ScenarioError, ValidationErrors, suggest_name
from webmcp_runtime.load.metrics.thresholds import Threshold, parse_threshold
from webmcp_runtime.load.scenario.data import DataRow, read_rows
from webmcp_runtime.load.scenario.model import Journey, Load, Scenario, Step
from webmcp_runtime.load.scenario.profile import LoadProfile, is_open_model
from webmcp_runtime.load.scenario.templates import iter_references, render_template
from webmcp_runtime.load.units import parse_duration
from webmcp_runtime.model.storage_state import read_storage_state

_MAX_USERS = 10_000
_MAX_RATE = 1_000_000
_MAX_BACKLOG = 1_000_000
_BUILT_IN_VARIABLES = ("user", "iteration")


@dataclass(frozen=True)
class Plan:
    """A validated scenario with the contents of its files, from `prepare` or `read_scenario`.

    Attributes:
        scenario: The scenario, with any overrides applied.
        thresholds: The parsed thresholds.
        rows: The rows of each data file, by variable name.
        storage_states: The initial storage state of each user, or None. Its length is the number of users.
    """

    scenario: Scenario
    thresholds: list[Threshold]
    rows: dict[str, list[DataRow]]
    storage_states: list[dict[str, Any] | None]


def prepare(scenario: Scenario, *, base_directory: Path = Path()) -> Plan:
    """Validate a scenario, and read its data files and storage states.

    Args:
        scenario: The scenario to validate.
        base_directory: The directory that the scenario's file paths are relative to.

    Returns:
        A plan to pass to `run_load`.

    Raises:
        ScenarioError: The scenario is invalid. The exception lists every error.
    """
    return build_plan(scenario, base_directory, "The scenario", ValidationErrors())


def build_plan(scenario: Scenario, base_directory: Path, source: str, errors: ValidationErrors) -> Plan:
    """Implement `prepare`. A `ScenarioError` names ``source``, and includes the earlier ``errors``."""
    with errors.capture("url"):
        if urlsplit(scenario.url).scheme not in ("http", "https", "file"):
            raise ValueError("Must be an http, https or file URL, such as 'http://localhost:3000/'.")
    with errors.capture("timeout"):
        errors.require(parse_duration(scenario.timeout), "timeout", "Must be greater than 0.")
    user_count = _validate_load(scenario.load, errors)
    if scenario.load.search is not None:
        errors.require(scenario.thresholds, "thresholds", "A search requires one, such as 'p95<200ms'.")
    columns = _validate_journeys(scenario, errors)
    thresholds = []
    for number, text in enumerate(scenario.thresholds, 1):
        with errors.capture(f"thresholds[{number}]"):
            thresholds.append(parse_threshold(text))
    rows = {}
    for name, data in scenario.data.items():
        errors.require(name not in _BUILT_IN_VARIABLES, f"data.{name}", "The name is reserved. Use another.")
        with errors.capture(f"data.{name}.file"):
            if not data.file:
                raise ValueError("Must be the path of a CSV or JSON Lines file.")
            rows[name] = read_rows(data, base_directory, columns[name])
            if data.per == "user" and len(rows[name]) < user_count:
                raise ValueError(f"per='user' requires {user_count} rows, got {len(rows[name])}. Add rows.")
    storage_states: list[dict[str, Any] | None] = [None] * user_count
    if scenario.storage_state is not None and len(rows) == len(scenario.data):
        with errors.capture("storage_state"):
            paths = []
            for number in range(1, user_count + 1):
                variables = create_user_variables(scenario, rows, number)
                paths.append(base_directory / str(render_template(scenario.storage_state, variables)))
            by_path = {path: msgspec.to_builtins(read_storage_state(path)) for path in dict.fromkeys(paths)}
            storage_states = [by_path[path] for path in paths]
    if errors:
        raise ScenarioError(source, list(errors.items()))
    return Plan(scenario, thresholds, rows, storage_states)


def create_user_variables(scenario: Scenario, rows: dict[str, list[DataRow]], number: int) -> dict[str, Any]:
    """Return the initial variables of user ``number``: the built-in ones, and its per-user data rows."""
    names = [name for name in rows if scenario.data[name].per == "user"]
    user_rows = {name: rows[name][(number - 1) % len(rows[name])] for name in names}
    return {"user": number, "iteration": 0} | user_rows


def get_journey_name(journey: Journey, number: int) -> str:
    return journey.name or getattr(journey.run, "__name__", str(number))


def _validate_load(load: Load, errors: ValidationErrors) -> int:
    """Validate ``load``, and return the number of users that it requires."""
    is_open = is_open_model(load)
    errors.require_range(load.users, 0 if load.stages and not is_open else 1, _MAX_USERS, "load.users")
    if load.rate is not None:
        errors.require(load.rate or load.stages, "load.rate", "Must be greater than 0 without stages.")
        errors.require_range(load.rate, 0, _MAX_RATE, "load.rate")
    errors.require_range(load.backlog, 0, _MAX_BACKLOG, "load.backlog")
    errors.require(is_open or load.arrivals == "even", "load.arrivals", "Poisson arrivals require a rate.")
    for name, duration in (("duration", load.duration), ("warmup", load.warmup), ("grace", load.grace)):
        with errors.capture(f"load.{name}"):
            if duration is not None and parse_duration(duration) == 0 and name == "duration":
                raise ValueError("Must be greater than 0.")
    if load.stages and load.duration is not None:
        errors.add("load.duration", "Cannot be combined with stages.")
    for number, stage in enumerate(load.stages, 1):
        location = f"load.stages[{number}]"
        level, other_level = (stage.rate, stage.users) if is_open else (stage.users, stage.rate)
        if level is None or other_level is not None:
            errors.add(location, "Either every stage must have only rate, or every stage only users.")
        errors.require_range(level or 0, 0, _MAX_RATE if is_open else _MAX_USERS, location)
        with errors.capture(f"{location}.duration"):
            parse_duration(stage.duration)
    if search := load.search:
        errors.require(not load.stages, "load.stages", "Cannot be combined with search.")
        errors.require(search.max_rate > 0, "load.search.max_rate", "Must be greater than 0.")
        errors.require_range(search.max_rate, load.rate or 0, _MAX_RATE, "load.search.max_rate")
        message = f"Must be at least 0.001 and less than 1, got {search.precision}."
        errors.require(0.001 <= search.precision < 1, "load.search.precision", message)
    if any(location.startswith("load") for location in errors):
        return 1
    profile = LoadProfile(load)
    has_load = profile.peak_level > 0 and profile.measured_seconds > 0
    errors.require(search or has_load, "load.stages", "The peak level and total duration must be above 0.")
    return load.users if is_open else int(profile.peak_level)


def _validate_journeys(scenario: Scenario, errors: ValidationErrors) -> dict[str, list[str]]:
    """Validate the setup steps and journeys, and return the columns that they read from each variable."""
    references = list(iter_references(scenario.storage_state))
    variables = {*_BUILT_IN_VARIABLES, *scenario.data}
    references += _validate_steps(scenario.setup, "setup", variables, scenario, errors)
    names = set()
    for number, journey in enumerate(scenario.journeys, 1):
        location, name = f"journeys[{number}]", get_journey_name(journey, number)
        if journey.run is None:
            errors.require(journey.steps, location, "Must have at least one step.")
        elif journey.steps or not inspect.iscoroutinefunction(journey.run):
            errors.add(f"{location}.run", "Must be an async function, and cannot be combined with steps.")
        errors.require(0 < journey.weight < math.inf, f"{location}.weight", "Must be positive and finite.")
        errors.require(name not in names, f"{location}.name", f"Duplicate journey name {name!r}.")
        names.add(name)
        references += _validate_steps(journey.steps, f"{location}.steps", set(variables), scenario, errors)
    columns = defaultdict(list)
    for name, _, column in (path.partition(".") for path in dict.fromkeys(references)):
        if column:
            columns[name].append(column)
    return columns


def _validate_steps(
    steps: list[Step], parent: str, variables: set[str], scenario: Scenario, errors: ValidationErrors
) -> list[str]:
    """Validate ``steps``, add the names that they save to ``variables``, and return their references."""
    references = []
    for number, step in enumerate(steps, 1):
        location = f"{parent}[{number}]"
        call_options = step.input, step.frame, step.submit, not step.settle, step.save, step.expect
        if sum(action not in (None, "") for action in (step.call, step.navigate, step.pause)) != 1:
            errors.add(location, "Must have exactly one of call, navigate and pause.")
        elif step.call is None and any(call_options):
            errors.add(location, "input, frame, submit, settle, save and expect require call.")
        with errors.capture(f"{location}.pause"):
            bounds = step.pause if isinstance(step.pause, tuple | list) else [step.pause or 0]
            if parse_duration(bounds[0]) > parse_duration(bounds[-1]):
                raise ValueError(f"The minimum {bounds[0]!r} exceeds the maximum {bounds[-1]!r}.")
        templates: dict[str, Any] = {"input": step.input, "navigate": step.navigate}
        for expect_number, expect in enumerate(step.expect, 1):
            field = f"expect[{expect_number}]"
            templates[field] = [expect.equals, expect.not_equals, expect.contains, expect.not_contains]
            with errors.capture(f"{location}.{field}.matches"):
                re.compile(expect.matches or "")
        for field, template in templates.items():
            paths = list(iter_references(template))
            references += paths
            undefined = sorted({path.partition(".")[0] for path in paths} - variables)
            messages = [f"{name!r} is not defined. {suggest_name(name, variables)}" for name in undefined]
            errors.require(not undefined, f"{location}.{field}", " ".join(messages))
        if step.save is not None:
            if not re.fullmatch(r"[\w-]+", step.save) or step.save in (*_BUILT_IN_VARIABLES, *scenario.data):
                errors.add(f"{location}.save", "Must be one word, and not a data name or built-in variable.")
            variables.add(step.save)
    return references
