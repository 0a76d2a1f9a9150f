"""Finds the candidate fields for a call's values. ``fields.js`` selects the nearest ones and writes them."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

from webmcp_runtime.cdp.world import ObjectHandle
from webmcp_runtime.dom.locate import FIELD_ROLES, locate_elements, match_nodes_by_name, query_nodes_by_role
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.model.locator import FieldTarget, Locator, split_identifier

Scalar = str | int | float | bool


def select_scalar_values(input: dict[str, Any], fields: Mapping[str, FieldTarget]) -> dict[str, Scalar]:
    """Return the scalar members of ``input``, except those that ``fields`` excludes."""
    return {
        name: value
        for name, value in input.items()
        if isinstance(value, Scalar) and fields.get(name) is not False
    }


def list_omitted_parameters(
    input: dict[str, Any], fields: Mapping[str, FieldTarget], schema: Any
) -> list[str]:
    """Return the properties of ``schema`` that have no value in ``input`` and may have a field."""
    names = schema.get("properties", ())
    return [name for name in names if input.get(name) is None and fields.get(name) is not False]


async def fill_fields(
    scope: DomScope,
    control: ObjectHandle | None,
    values: Mapping[str, Scalar | None],
    fields: Mapping[str, FieldTarget],
    schema: Any,
    *,
    visuals: bool,
    write: bool = True,
    track: bool = False,
) -> list[tuple[str, str]]:
    """Write ``values``. Return each written parameter with ``written``, ``password`` or ``rejected``.

    Args:
        write: If False, the cursor visits the fields but nothing is written.
        track: Record later edits of the fields for ``fields.listEdits``, also where the value is None.
    """
    # The search starts at the control, so without one only the explicit fields can be found.
    values = {name: value for name, value in values.items() if control is not None or name in fields}
    if not values:
        return []
    uses_labels = any(not isinstance(fields.get(name), Locator) for name in values)
    nodes = await query_nodes_by_role(scope, FIELD_ROLES) if uses_labels else []
    elements: list[ObjectHandle] = []
    parameters = []
    for name, value in values.items():
        target = fields.get(name)
        if isinstance(target, Locator):
            candidates = await locate_elements(scope, target, FIELD_ROLES)
        else:
            labels = [target] if target else [_get_property_title(schema, name), split_identifier(name)]
            groups = (group for label in labels if label for group in match_nodes_by_name(nodes, label))
            candidates = [await scope.resolve_node(node.backend_node_id) for node in chain(*groups)]
        indexes = list(range(len(elements), len(elements) + len(candidates)))
        elements += candidates
        parameters.append({"name": name, "value": value, "isExplicit": name in fields, "indexes": indexes})
    plan = {"parameters": parameters, "visuals": visuals, "write": write, "track": track}
    try:
        return list(await scope.call("fields.fillFields", scope.id, plan, control, *elements))
    except BaseException:
        scope.send_call("fields.stopFill", scope.id)
        raise


def _get_property_title(schema: Any, name: str) -> str | None:
    try:
        return str(schema["properties"][name]["title"])
    except LookupError, TypeError:
        return None
