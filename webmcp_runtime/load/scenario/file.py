"""Reads a scenario from a TOML or Python file."""

import os
import runpy
import tomllib
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from webmcp_runtime.load.errors import ScenarioError, ValidationErrors, suggest_name
from webmcp_runtime.load.scenario.data import read_text_file
from webmcp_runtime.load.scenario.model import Scenario
from webmcp_runtime.load.scenario.plan import Plan, build_plan


def read_scenario(path: str | os.PathLike[str], *, url: str | None = None, **overrides: Any) -> Plan:
    """Read and validate a scenario file, and the files that it references.

    Args:
        path: A TOML file, or a ``.py`` file, which is executed and must define ``scenario``.
        url: Replaces the scenario's ``url``.
        **overrides: Replace other fields of `Scenario`, with two exceptions: ``load`` is a dictionary
            of the `Load` fields to replace, and ``thresholds`` are added to those of the file.

    Returns:
        A plan to pass to `run_load`.

    Raises:
        ScenarioError: The file is unreadable or invalid. The exception lists every error.
    """
    path, errors = Path(path), ValidationErrors()
    is_python = path.suffix.lower() == ".py"
    try:
        text = read_text_file(path)
        if not is_python:
            scenario = _convert_value(Scenario, tomllib.loads(text), "", errors)
    except tomllib.TOMLDecodeError as error:
        raise ScenarioError(str(path), [("", f"Invalid TOML: {error}.")]) from None
    except ValueError as error:
        raise ScenarioError(str(path), [("", str(error))]) from None
    if is_python and not isinstance(scenario := runpy.run_path(str(path)).get("scenario"), Scenario):
        raise ScenarioError(str(path), [("", "The file must define `scenario = Scenario(...)`.")])
    overrides["load"] = msgspec.structs.replace(scenario.load, **overrides.get("load", {}))
    overrides["thresholds"] = [*scenario.thresholds, *overrides.get("thresholds", [])]
    scenario = msgspec.structs.replace(scenario, url=url or scenario.url, **overrides)
    return build_plan(scenario, path.parent, str(path), errors)


def _convert_value(annotation: Any, raw: Any, location: str, errors: ValidationErrors) -> Any:
    """Convert ``raw`` field by field, because msgspec stops at the first error. Return UNSET if invalid."""
    struct = next((member for member in (annotation, *get_args(annotation)) if _is_struct(member)), None)
    container = get_origin(annotation)
    # An invalid item becomes a default struct, so that the locations of later items stay correct.
    if struct and container is list and isinstance(raw, list):
        items = [_convert_value(struct, item, f"{location}[{i}]", errors) for i, item in enumerate(raw, 1)]
        return [struct() if item is msgspec.UNSET else item for item in items]
    if struct and container is dict and isinstance(raw, dict):
        entries = {
            key: _convert_value(struct, item, f"{location}.{key}", errors) for key, item in raw.items()
        }
        return {key: struct() if item is msgspec.UNSET else item for key, item in entries.items()}
    if struct and container not in (list, dict) and isinstance(raw, dict):
        types = {field.name: field.type for field in msgspec.structs.fields(struct) if field.name != "run"}
        values = {}
        for key, item in raw.items():
            field_location = f"{location}.{key}".lstrip(".")
            if key not in types:
                errors.add(field_location, f"Unknown key. {suggest_name(key, types)}")
            elif (value := _convert_value(types[key], item, field_location, errors)) is not msgspec.UNSET:
                values[key] = value
        return struct(**values)
    try:
        # to_builtins converts TOML dates and times to strings, which a tool's JSON input requires.
        return msgspec.convert(msgspec.to_builtins(raw), annotation)
    except msgspec.ValidationError as error:
        advice = " Enclose the value in [ ]." if container is list else ""
        if choices := [repr(choice) for choice in get_args(annotation) if isinstance(choice, str | int)]:
            advice = f" Use {' or '.join(choices)}."
        errors.add(location, f"{error}.{advice}")
        return msgspec.UNSET


def _is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)
