"""Catalogs of `Script` tools, and their serialized form in a TOML or JSON file."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NoReturn

import msgspec
import trio

from webmcp_runtime.api.catalog import AnyTool, Catalog, Changes, notify_observers
from webmcp_runtime.api.web_tool import WebTool
from webmcp_runtime.errors import CatalogError
from webmcp_runtime.model.locator import Locator, Script
from webmcp_runtime.model.options import DEFAULT_TIMEOUT, MIB
from webmcp_runtime.util.files import read_limited_bytes

_MAX_FILE_BYTES = 64 * MIB
_POLL_SECONDS = 0.25
_REGEX_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}


class _StrictStruct(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class PatternSpec(_StrictStruct):
    """A regular expression."""

    pattern: str


class LocatorSpec(_StrictStruct):
    """A locator. As a target, it can instead have a JavaScript function that returns the control."""

    role: str | None = None
    name: str | PatternSpec | None = None
    within: LocatorSpec | str | None = None
    script: str | None = None


class ToolEntry(_StrictStruct):
    """The options of define_web_tool. `execute` and `fill` are JavaScript functions."""

    id: str
    description: str
    execute: str
    title: str | None = None
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    target: LocatorSpec | str | None = None
    fields: dict[str, LocatorSpec | str | bool] = {}
    fill: str | None = None
    require_confirmation: bool = False
    match: str | list[str | PatternSpec] | PatternSpec | None = None
    read_only: bool | None = None
    destructive: bool | None = None
    repeatable: bool | None = None
    external: bool | None = None
    safe_response: bool | None = None
    consequential: bool | None = None
    annotations: dict[str, Any] | None = None
    exposed_to: list[str] | None = None


class CatalogFile(_StrictStruct, kw_only=True):
    """A catalog of tools that run in the page."""

    version: Literal[1] = 1
    schema: str | None = msgspec.field(default=None, name="$schema")
    origins: list[str] | None = None
    frames: Literal["top", "all"] = "top"
    timeout: float = DEFAULT_TIMEOUT
    tools: list[ToolEntry]


def load_catalog(path: str | os.PathLike[str]) -> Catalog:
    """Read a catalog of `Script` tools from a file.

    Args:
        path: A ``.toml`` or ``.json`` file.

    Returns:
        A new catalog.

    Raises:
        CatalogError: The file is unreadable or invalid. The message names the file and the error's location.
    """
    path = Path(path)
    try:
        content, suffix = read_limited_bytes(path, _MAX_FILE_BYTES), path.suffix.lower()
        if suffix not in (".toml", ".json"):
            raise ValueError("the file name must end in .toml or .json")
        data = tomllib.loads(content.decode("utf-8-sig")) if suffix == ".toml" else json.loads(content)
        return build_catalog(msgspec.convert(data, CatalogFile))
    except UnicodeDecodeError:
        raise CatalogError(f"Cannot use the catalog {path}: it is not UTF-8. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error)
        raise CatalogError(f"Cannot use the catalog {path}: {str(reason).rstrip('.')}.") from None


def build_catalog(serialized: CatalogFile) -> Catalog:
    """Deserialize a catalog. Raises ``ValueError`` that lists the errors of every tool."""
    tools, errors = [], []
    for entry in serialized.tools:
        try:
            tools.append(_build_tool(entry))
        except TypeError as error:
            errors.append(str(error))
    if errors:
        raise CatalogError(" ".join(errors))
    return Catalog(tools, origins=serialized.origins, frames=serialized.frames, timeout=serialized.timeout)


async def replace_catalog(catalog: Catalog, source: Catalog) -> Changes:
    """Copy the tools, ``origins``, ``frames`` and ``timeout`` of ``source`` to a ``catalog`` in use."""
    has_scope_changed = (catalog.origins, catalog.frames) != (source.origins, source.frames)
    catalog.origins, catalog.frames, catalog.timeout = source.origins, source.frames, source.timeout
    changes = await catalog.update(source.tools)
    if has_scope_changed:
        await notify_observers(catalog)
    return changes


async def follow_catalog_file(
    catalog: Catalog,
    path: str | os.PathLike[str],
    report: Callable[[Changes | CatalogError], None],
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> NoReturn:
    """Update a catalog whenever its file changes, until cancelled. Start it with ``nursery.start``.

    Args:
        catalog: The catalog to update.
        path: The file, as for `load_catalog`.
        report: Receives the changes of each update, or the error of an invalid file, which changes nothing.
    """
    last_revision = await _get_file_revision(path)
    task_status.started()
    while True:
        await trio.sleep(_POLL_SECONDS)
        if (revision := await _get_file_revision(path)) != last_revision:
            last_revision = revision
            try:
                report(await replace_catalog(catalog, await trio.to_thread.run_sync(load_catalog, path)))
            except CatalogError as error:
                report(error)


async def _get_file_revision(path: str | os.PathLike[str]) -> tuple[int, ...] | None:
    try:
        status = await trio.Path(path).stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def serialize_catalog(catalog: Catalog) -> CatalogFile:
    """Invert `build_catalog`. Raises ``CatalogError`` if a tool has a Python function."""
    origins = None if catalog.origins is None else sorted(catalog.origins)
    tools = list(map(_serialize_tool, catalog.tools))
    return CatalogFile(origins=origins, frames=catalog.frames, timeout=catalog.timeout, tools=tools)


def serialize_locator(value: Any) -> Any:
    """Return the serialized form of a locator, pattern, script or tuple. Other values are unchanged."""
    match value:
        case re.Pattern():
            flags = "".join(letter for letter, flag in _REGEX_FLAGS.items() if value.flags & flag)
            return PatternSpec(pattern=f"(?{flags}){value.pattern}" if flags else value.pattern)
        case Script():
            return LocatorSpec(script=value.source)
        case Locator(role, name, within):
            return LocatorSpec(role=role, name=serialize_locator(name), within=serialize_locator(within))
        case tuple():
            return list(map(serialize_locator, value))
    return value


def deserialize_locator(value: Any) -> Any:
    """Invert `serialize_locator`."""
    match value:
        case PatternSpec():
            return re.compile(value.pattern)
        case LocatorSpec() if value.script:
            return Script(value.script)
        case LocatorSpec():
            return Locator(value.role, deserialize_locator(value.name), deserialize_locator(value.within))
        case list():
            return list(map(deserialize_locator, value))
    return value


def _serialize_tool(tool: AnyTool) -> ToolEntry:
    if not isinstance(tool.handler, Script) or callable(tool.fill) or callable(tool.target):
        raise CatalogError(f"{tool.id} has a Python function, which a service cannot run. Use a Script.")
    return ToolEntry(
        id=tool.id,
        description=tool.description,
        execute=tool.handler.source,
        title=tool.title,
        input_schema=tool.declared_json_schema,
        output_schema=tool.output_json_schema,
        target=serialize_locator(tool.target),
        fields={name: serialize_locator(target) for name, target in tool.fields.items()},
        fill=tool.fill.source if isinstance(tool.fill, Script) else None,
        require_confirmation=tool.require_confirmation,
        match=serialize_locator(tool.match),
        annotations=dict(tool.annotations),
        exposed_to=list(tool.exposed_to),
    )


def _build_tool(entry: ToolEntry) -> AnyTool:
    """Deserialize a tool. Raises ``TypeError`` that names it."""
    options = msgspec.structs.asdict(entry)
    try:
        options["handler"] = Script(options.pop("execute"))
        options["fill"] = entry.fill and Script(entry.fill)
        options["target"] = deserialize_locator(entry.target)
        options["match"] = deserialize_locator(entry.match)
        options["fields"] = {name: deserialize_locator(target) for name, target in entry.fields.items()}
    except (TypeError, re.error) as error:
        raise TypeError(f"{entry.id}: {error}") from None
    return WebTool(**options)
