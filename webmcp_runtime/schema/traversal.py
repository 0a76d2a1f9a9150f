"""Accessors for a page's JSON Schemas. A keyword whose value has the wrong type is treated as absent."""

from typing import Any

from webmcp_runtime.schema.engine import Schema as Schema
from webmcp_runtime.schema.references import get_reference_target

_MAX_MERGE_COUNT = 32


def resolve_schema(schema: object, root: object) -> Schema:
    """Merge the ``$ref`` target or single ``allOf`` item into a copy of ``schema``, unless they conflict."""
    node = dict(schema) if isinstance(schema, dict) else {}
    for _ in range(_MAX_MERGE_COUNT):
        if len(get_list(node, "allOf")) == 1:
            key, inner = "allOf", node["allOf"][0]
        else:
            key, inner = "$ref", get_reference_target(node.get("$ref"), root)
        siblings = {name: value for name, value in node.items() if name != key}
        if (merged := merge_schemas(inner, siblings)) is None:
            break
        node = merged
    return node


def merge_schemas(inner: object, outer: Schema) -> Schema | None:
    """Merge two schemas. Return None if an assertion keyword has different values in them."""
    if not isinstance(inner, dict):
        return None
    shared_keywords = inner.keys() & outer.keys() - {"title", "description", "default", "examples"}
    return inner | outer if all(inner[key] == outer[key] for key in shared_keywords) else None


def get_list(schema: Schema, key: str) -> list[Any]:
    return value if isinstance(value := schema.get(key), list) else []


def get_properties(schema: Schema) -> Schema:
    return value if isinstance(value := schema.get("properties"), dict) else {}


def get_required_names(schema: Schema) -> set[str]:
    return {name for name in get_list(schema, "required") if isinstance(name, str)}


def get_types(schema: Schema) -> list[str]:
    """Return the type names of ``schema``. The list is empty if it has no ``type``."""
    return [name for name in get_list(schema, "type") or [schema.get("type")] if isinstance(name, str)]


def get_number(schema: Schema, key: str) -> float | None:
    value = schema.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
