"""Lint rules for a page's tools. No rule calls a tool."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from webmcp_runtime.check.observe import Observation, RegistrationHistory
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.schema.traversal import get_properties, get_required_names, resolve_schema

type Severity = Literal["error", "warning"]

RULE_SEVERITIES: dict[str, Severity] = {
    "no-tools": "error",
    "broken-schema": "error",
    "unsatisfiable-schema": "error",
    "name-clash": "error",
    "refused-registration": "error",
    "conflicting-hints": "error",
    "similar-names": "warning",
    "unportable-name": "warning",
    "missing-description": "warning",
    "undescribed-input": "warning",
    "undeclared-input": "warning",
    "missing-hints": "warning",
    "needless-registration": "warning",
    "unvalidated-input": "warning",
    "not-probed": "warning",
}

_SIDE_EFFECT_HINTS = {"readOnlyHint", "consequentialHint", "destructiveHint", "idempotentHint"}
_COMPOSITION_KEYWORDS = {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"}
# In development, React's strict mode registers every tool twice.
_MAX_REPEAT_COUNT = 1


class Finding(msgspec.Struct, frozen=True):
    level: Severity
    rule: str
    tool: str | None
    message: str


def create_finding(rule: str, tool_name: str | None, message: str) -> Finding:
    return Finding(RULE_SEVERITIES[rule], rule, tool_name, message)


def lint_page(page: Observation) -> list[Finding]:
    findings = []
    for tool in page.tools:
        for rule, message in (*_check_metadata(tool), *_check_input_schema(tool)):
            findings.append(create_finding(rule, tool.name, message))
    if not page.tools:
        message = "The page has no tools. If it registers them late, increase --watch."
        findings.append(create_finding("no-tools", None, message))
    findings += [*_check_names(page.tools), *_check_registrations(page.registrations)]
    return list(dict.fromkeys(findings))


def _check_metadata(tool: Tool) -> Iterator[tuple[str, str]]:
    if _normalize_text(tool.description) in ("", _normalize_text(tool.name)):
        yield "missing-description", "The description is empty or repeats the name. State the tool's purpose."
    if not re.fullmatch(r"[\w-]{1,64}", tool.name, re.ASCII):
        yield "unportable-name", "Some clients will rename this tool. Use up to 64 letters, digits, _ and -."
    hints = tool.annotations
    if tool.kind != "form" and not _SIDE_EFFECT_HINTS & hints.keys():  # A form cannot declare hints.
        yield "missing-hints", "No hint states whether it has side effects. Set annotations.readOnlyHint."
    if hints.get("readOnlyHint") is True and hints.get("destructiveHint") is True:
        yield "conflicting-hints", "readOnlyHint and destructiveHint are both true. Remove the incorrect one."


def _check_input_schema(tool: Tool) -> Iterator[tuple[str, str]]:
    if tool.problem:
        yield "broken-schema", tool.problem
        return
    root = tool.input_schema
    schema = resolve_schema(root, root)
    fields = {name: resolve_schema(field, root) for name, field in get_properties(schema).items()}
    names = [name for name, field in fields.items() if not (field.get("description") or field.get("title"))]
    if names:
        yield "undescribed-input", f"Add a description to {_format_names(names)}, for agents to read."
    undeclared = sorted(get_required_names(schema) - fields.keys())
    if undeclared and not _COMPOSITION_KEYWORDS & schema.keys():
        rule = "unsatisfiable-schema" if schema.get("additionalProperties") is False else "undeclared-input"
        yield rule, f"`properties` lacks the required {_format_names(undeclared)}. Check the spelling."


def _check_names(tools: Sequence[Tool]) -> Iterator[Finding]:
    similar_names = defaultdict[str, list[str]](list)
    for tool in tools:
        similar_names[_normalize_text(tool.name)].append(tool.name)
    for names in similar_names.values():
        first, *others = distinct_names = sorted(set(names))
        for name in distinct_names:
            if (frame_count := names.count(name)) > 1:
                message = f"{frame_count} frames register this name, so calls are ambiguous. Rename one tool."
                yield create_finding("name-clash", name, message)
        if others:
            message = f"The name is easily confused with {_format_names(others)}. Rename one tool."
            yield create_finding("similar-names", first, message)


def _check_registrations(histories: Sequence[RegistrationHistory]) -> Iterator[Finding]:
    for history in histories:
        if history.rejection is not None:
            rule = "name-clash" if "Duplicate" in history.rejection else "refused-registration"
            message = f"The browser rejected a registration: {history.rejection.rstrip('.')}."
            yield create_finding(rule, history.name, message)
        if history.repeat_count > _MAX_REPEAT_COUNT:
            message = f"The same tool was re-registered {history.repeat_count:,} times. Register it once."
            yield create_finding("needless-registration", history.name, message)


def _normalize_text(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
