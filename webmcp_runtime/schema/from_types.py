"""Schemas and decoding for Python types: a msgspec Struct, dataclass, TypedDict or pydantic model."""

import dataclasses
import re
from typing import Any

import msgspec

from webmcp_runtime.util.json import decode_json, encode_json

_REFERENCE_TEMPLATE = "#/definitions/{name}"


def is_record_type(python_type: object) -> bool:
    """Return whether ``python_type`` describes an object with named fields."""
    return isinstance(python_type, type) and (
        issubclass(python_type, msgspec.Struct)
        or dataclasses.is_dataclass(python_type)
        or hasattr(python_type, "__required_keys__")
        or _is_pydantic_model(python_type)
    )


def _is_pydantic_model(python_type: object) -> bool:
    return hasattr(python_type, "model_json_schema")


def build_type_schema(python_type: Any) -> dict[str, Any]:
    """Return the draft-07 JSON Schema of ``python_type``, with the type itself at the root."""
    if _is_pydantic_model(python_type):
        root = python_type.model_json_schema(ref_template=_REFERENCE_TEMPLATE.replace("name", "model"))
        definitions = root.pop("$defs", {})
    else:
        (root,), definitions = msgspec.json.schema_components([python_type], ref_template=_REFERENCE_TEMPLATE)
    if (reference := root.get("$ref")) is not None:
        name = reference.rpartition("/")[2]
        root = definitions[name]
        if encode_json(reference) not in encode_json(definitions):
            del definitions[name]
    if definitions:
        root = root | {"definitions": definitions}
    schema: dict[str, Any] = decode_json(encode_json(root))
    _convert_tuples_to_draft_7(schema)
    return schema


def _convert_tuples_to_draft_7(node: object) -> None:
    if isinstance(node, dict):
        if isinstance(node.get("prefixItems"), list):
            if "items" in node:
                node["additionalItems"] = node.pop("items")
            node["items"] = node.pop("prefixItems")
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _convert_tuples_to_draft_7(child)


def decode_as_type(text: bytes, python_type: Any) -> Any:
    """Decode JSON ``text`` as ``python_type``. Raises ``ValueError`` that names each invalid field."""
    if _is_pydantic_model(python_type):
        try:
            return python_type.model_validate_json(text)
        except ValueError as error:
            details = error.errors()  # type: ignore[attr-defined]  # pydantic is not a dependency.
            messages = (f"{'.'.join(map(str, item['loc'])) or 'input'}: {item['msg']}" for item in details)
            raise ValueError("; ".join(messages)) from None
    try:
        return msgspec.json.decode(text, type=python_type)
    except msgspec.ValidationError as error:
        message, _, json_path = str(error).partition(" - at `$")
        dotted_path = re.sub(r"\[(\d+)\]", r".\1", json_path).strip(".`")
        raise ValueError(f"{dotted_path or 'input'}: {message}") from None
