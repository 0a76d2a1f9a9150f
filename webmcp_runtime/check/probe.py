"""Calls read-only tools with input that violates their schemas, to find tools that do not validate it."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import trio

from webmcp_runtime.api.session import Tab
from webmcp_runtime.cdp.world import parse_evaluation
from webmcp_runtime.check.lint import Finding, create_finding
from webmcp_runtime.errors import CdpError
from webmcp_runtime.model.definition import Tool, get_input_dialect
from webmcp_runtime.model.options import Limits
from webmcp_runtime.schema import traversal
from webmcp_runtime.schema.generate import generate_minimal_input
from webmcp_runtime.schema.validator import Validator
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.resources import load_script

_MAX_PROBES_PER_TOOL = 25
_MAX_STRING_LENGTH = 10_000
_TIMEOUT_GRACE_SECONDS = 1
# The keys are outcomes of probe.js.
_STOP_REASONS = frozendict(
    timeout="the call timed out",
    unavailable="the tool was removed, or is in a cross-site frame",
    rejected="the tool also rejected valid input. Add accepted `examples` to its properties",
)


class ProbeResult(msgspec.Struct):
    """The labels of the invalid inputs that a tool accepted and refused, and why probing stopped early."""

    tool: str
    accepted: list[str] = []
    refused: list[str] = []
    stopped: str | None = None

    def iter_findings(self) -> Iterator[Finding]:
        if self.accepted:
            message = f"The tool accepted {'; '.join(self.accepted)}. It must validate its own input."
            yield create_finding("unvalidated-input", self.tool, message)
        if self.stopped:
            yield create_finding("not-probed", self.tool, f"Probing stopped, because {self.stopped}.")


async def probe_tools(tab: Tab, tools: Sequence[Tool], timeout: float) -> list[ProbeResult]:
    """Probe the tools that are marked read-only, and are neither destructive nor consequential."""
    return [await _probe_tool(tab, tool, timeout) for tool in tools if _is_safe(tool) and not tool.problem]


def _is_safe(tool: Tool) -> bool:
    has_side_effects = tool.annotations.get("destructiveHint") or tool.annotations.get("consequentialHint")
    return tool.annotations.get("readOnlyHint") is True and not has_side_effects


async def _probe_tool(tab: Tab, tool: Tool, timeout: float) -> ProbeResult:
    validator = Validator(tool.input_schema, Limits().schema_nodes, get_input_dialect(tool))
    valid_input = generate_minimal_input(tool.input_schema)
    if valid_input is None or not validator.is_acceptable(valid_input):
        return ProbeResult(tool.name, stopped="no valid input could be generated. Add schema `examples`")
    mutations = _iter_mutations(valid_input, tool.input_schema)
    invalid_inputs = ((label, input) for label, input in mutations if not validator.is_acceptable(input))
    probes = list(islice(invalid_inputs, _MAX_PROBES_PER_TOOL))
    # A rejection is evidence of validation only if the tool accepts the input before its mutation.
    if probes and (outcome := await _call_unvalidated(tab, tool, valid_input, timeout)) != "accepted":
        return ProbeResult(tool.name, stopped=_STOP_REASONS[outcome])
    result = ProbeResult(tool.name)
    for label, input in probes:
        if (outcome := await _call_unvalidated(tab, tool, input, timeout)) not in ("accepted", "rejected"):
            result.stopped = f"{_STOP_REASONS[outcome]} (given {label})"
            break
        (result.accepted if outcome == "accepted" else result.refused).append(label)
    return result


async def _call_unvalidated(tab: Tab, tool: Tool, input: dict[str, Any], timeout: float) -> str:
    """Call the page's ``executeTool``, because `Tab.call` validates input. Return the outcome of probe.js."""
    try:
        with trio.move_on_after(timeout + _TIMEOUT_GRACE_SECONDS):
            world = await tab.cdp("Page.createIsolatedWorld", {"frameId": tool.frame, "worldName": "probe"})
            arguments = (tool.name, encode_json(input).decode(), math.ceil(timeout * 1000))
            params = {
                "functionDeclaration": load_script("check/probe.js"),
                "executionContextId": world["executionContextId"],
                "arguments": [{"value": argument} for argument in arguments],
                "awaitPromise": True,
            }
            return str(parse_evaluation(await tab.cdp("Runtime.callFunctionOn", params)))
    except CdpError:
        return "unavailable"
    return "timeout"


def _iter_mutations(
    valid_input: dict[str, Any], root: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield labeled inputs that each differ from ``valid_input`` in one property. Some may still be valid."""
    schema = traversal.resolve_schema(root, root)
    for name in sorted(traversal.get_required_names(schema)):
        yield f"no {name}", {key: value for key, value in valid_input.items() if key != name}
    yield "an unknown property", valid_input | {"unknown_property": 1}
    for name, property_schema in traversal.get_properties(schema).items():
        for label, value in _iter_invalid_values(traversal.resolve_schema(property_schema, root)):
            yield f"{name} {label}", valid_input | {name: value}


def _iter_invalid_values(schema: dict[str, Any]) -> Iterator[tuple[str, object]]:
    types = traversal.get_types(schema)
    yield "of the wrong type", 12345 if "string" in types else "text"
    if "enum" in schema:
        yield "outside its enum", "not-a-choice" if "string" in types else -12345
    if "pattern" in schema:
        yield "against its pattern", "~ ~"
    if "integer" in types:
        yield "as a fraction", (traversal.get_number(schema, "minimum") or 0) + 0.5
    for key, offset in (("minimum", -1), ("maximum", 1), ("exclusiveMinimum", 0), ("exclusiveMaximum", 0)):
        if (bound := traversal.get_number(schema, key)) is not None:
            yield f"past its {key}", bound + offset
    for key, offset in (("minLength", -1), ("maxLength", 1)):
        if (bound := traversal.get_number(schema, key)) is not None and bound < _MAX_STRING_LENGTH:
            yield f"past its {key}", "a" * int(bound + offset)
