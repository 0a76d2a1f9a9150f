"""Substitution of ``${name.path}`` references in the values of a step."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from webmcp_runtime.load.scenario.cells import CsvRow
from webmcp_runtime.model.result import format_result_text, unwrap_json
from webmcp_runtime.util.json import encode_json

# The first group is the second "$" of an escaped reference.
_REFERENCE = re.compile(r"\$(\$?)\{([^{}]*)\}")


def iter_references(value: Any) -> Iterator[str]:
    """Yield the path of each reference in ``value``, at any depth."""
    if isinstance(value, str):
        yield from (path.strip() for escaped, path in _REFERENCE.findall(value) if not escaped)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_references(item)


def render_template(value: Any, variables: Mapping[str, Any], escape: Callable[[str], str] = str) -> Any:
    """Substitute the references in ``value``. Raise ``LookupError`` for a path that has no value.

    A string that is exactly one reference becomes the referenced value, with its type. If ``value`` is
    any other string, ``escape`` is applied to the text of each referenced value.
    """
    if isinstance(value, dict):
        return {key: render_template(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [render_template(item, variables) for item in value]
    if not isinstance(value, str) or "${" not in value:
        return value
    if (match := _REFERENCE.fullmatch(value)) and not match[1]:
        return resolve_path(variables, match[2].strip())

    def substitute(match: re.Match[str]) -> str:
        return match[0][1:] if match[1] else escape(to_text(resolve_path(variables, match[2].strip())))

    return _REFERENCE.sub(substitute, value)


def escape_template(value: Any) -> Any:
    """Escape the references in ``value``, so that `render_template` returns the original."""
    if isinstance(value, dict):
        return {key: escape_template(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_template(item) for item in value]
    return re.sub(r"\$\{[^{}]*\}", r"$\g<0>", value) if isinstance(value, str) else value


def resolve_path(value: Any, path: str) -> Any:
    """Return the part of ``value`` at a dotted ``path``, or raise ``LookupError``."""
    keys = path.split(".") if path else []
    while keys:
        if isinstance(value, CsvRow) and ".".join(keys) in value:
            return value[".".join(keys)]
        key = keys.pop(0)
        if not (isinstance(value, Mapping) and key in value):
            value = unwrap_json(value)
        if isinstance(value, Mapping) and key in value:
            value = value[key]
        elif isinstance(value, list) and _is_valid_index(key, len(value)):
            value = value[int(key)]
        elif isinstance(value, list | str) and key == "length":
            value = len(value)
        else:
            raise LookupError(f"there is no value at {path}")
    return value


def to_text(value: Any) -> str:
    return encode_json(value).decode() if isinstance(value, CsvRow) else format_result_text(value)


def _is_valid_index(key: str, length: int) -> bool:
    return re.fullmatch(r"-?\d{1,9}", key) is not None and -length <= int(key) < length
