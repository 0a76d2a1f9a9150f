"""Finds controls and fields by the roles and accessible names that the browser computes."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import trio

from webmcp_runtime.cdp.world import ObjectHandle
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.errors import CdpError
from webmcp_runtime.model.locator import Control, Locator, normalize_name, split_identifier

CONTROL_ROLES = ("button", "link", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "switch")
FIELD_ROLES = (
    *("textbox", "searchbox", "spinbutton", "slider", "checkbox", "radio", "switch", "combobox", "listbox"),
    *("Date", "DateTime", "InputTime", "ColorWell"),  # Chromium's names for inputs with no ARIA role.
)
_ANY_ROLE = ("",)
_TEXT_ROLES = ("StaticText", "InlineTextBox", "RootWebArea")
_MAX_MATCHES = 200


class AXNode(NamedTuple):
    """A node of the accessibility tree."""

    role: str
    name: str
    backend_node_id: int


async def query_nodes_by_role(
    scope: DomScope, roles: Sequence[str], roots: Sequence[ObjectHandle] = ()
) -> list[AXNode]:
    """Return the usable nodes that have one of ``roles``, under ``roots`` or else in the whole document."""
    responses: dict[int, Any] = {}

    async def query_tree(index: int, root: ObjectHandle, role: str) -> None:
        params = {"objectId": str(root)} | ({"role": role} if role else {})
        try:
            responses[index] = await scope.document.cdp_session.call("Accessibility.queryAXTree", params)
        except CdpError as error:
            responses[index] = error

    roots = roots or await scope.query_elements("controls.getDocument")
    # The browser responds at its next frame, so the queries are sent concurrently.
    async with trio.open_nursery() as nursery:
        for index, (root, role) in enumerate(product(roots, roles)):
            nursery.start_soon(query_tree, index, root, role)
    nodes: dict[AXNode, None] = {}
    for _, response in sorted(responses.items()):
        if isinstance(response, CdpError):
            raise response
        nodes |= dict.fromkeys(map(_parse_node, filter(_is_usable, response["nodes"])))
    return list(nodes)


def _parse_node(node: dict[str, Any]) -> AXNode:
    return AXNode(node["role"]["value"], node.get("name", {}).get("value", ""), node["backendDOMNodeId"])


def _is_usable(node: dict[str, Any]) -> bool:
    if node["ignored"] or "backendDOMNodeId" not in node or node["role"]["value"] in _TEXT_ROLES:
        return False
    properties = node.get("properties", ())
    return not any(entry["name"] == "disabled" and entry["value"].get("value") for entry in properties)


def match_nodes_by_name(nodes: list[AXNode], name: str | re.Pattern[str] | None) -> list[list[AXNode]]:
    """Return two lists: the ``nodes`` that match ``name`` exactly, and those that match it as a prefix."""
    if name is None:
        return [nodes[:_MAX_MATCHES], []]
    if isinstance(name, re.Pattern):
        return [[node for node in nodes if name.search(" ".join(node.name.split()))][:_MAX_MATCHES], []]
    name = normalize_name(name)
    prefixed = [node for node in nodes if normalize_name(node.name).startswith(name)]
    exact = [node for node in prefixed if normalize_name(node.name) == name]
    return [exact[:_MAX_MATCHES], [node for node in prefixed[:_MAX_MATCHES] if name and node not in exact]]


async def locate_elements(
    scope: DomScope, target: Locator | str, roles: Sequence[str] = CONTROL_ROLES
) -> list[ObjectHandle]:
    """Return the usable elements that match ``target``. ``roles`` applies to a locator without a role."""
    if isinstance(target, str):
        return await scope.query_elements("controls.queryUsable", target)
    roots = [] if target.within is None else await locate_elements(scope, target.within, _ANY_ROLE)
    if target.within is not None and not roots:
        return []
    if target.role:
        roles = [target.role if target.role in FIELD_ROLES else target.role.lower()]
    exact, prefixed = match_nodes_by_name(await query_nodes_by_role(scope, roles, roots), target.name)
    return [await scope.resolve_node(node.backend_node_id) for node in exact or prefixed]


async def locate_by_convention(
    scope: DomScope, tool_name: str, title: str | None, *, is_exhaustive: bool
) -> list[ObjectHandle]:
    """Return the controls of a tool that has no target: by ``toolname``, else by ``title`` or ``tool_name``.

    Unless ``is_exhaustive``, a text search runs first, which misses a name that only CSS generates.
    """
    names = [name for name in dict.fromkeys((title, split_identifier(tool_name))) if name and name.strip()]
    longest_words = [max(re.findall(r"\w+", normalize_name(name)) or [""], key=len) for name in names]
    if not is_exhaustive and not await scope.call("controls.mayHaveControl", tool_name, longest_words):
        return []
    if marked_elements := await locate_elements(scope, f'[toolname="{tool_name}"]'):
        return marked_elements
    nodes = await query_nodes_by_role(scope, CONTROL_ROLES)
    matches = [match_nodes_by_name(nodes, name) for name in names]
    groups = [exact for exact, _ in matches] + [prefixed for _, prefixed in matches]
    return [await scope.resolve_node(node.backend_node_id) for node in next(filter(None, groups), [])]


async def locate_controls(scope: DomScope, target: Locator | str) -> list[Control]:
    """Return the role, accessible name and bounding box of each control or field that matches ``target``."""
    controls = []
    for element in await locate_elements(scope, target, tuple(dict.fromkeys(CONTROL_ROLES + FIELD_ROLES))):
        params = {"objectId": str(element), "fetchRelatives": False}
        node = (await scope.document.cdp_session.call("Accessibility.getPartialAXTree", params))["nodes"][0]
        controls.append(Control(*_parse_node(node), *await scope.call("controls.getBoundingBox", element)))
    return controls
