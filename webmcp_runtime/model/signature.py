"""Tool signatures: the fields that an agent can observe, encoded exactly as by ``JSON.stringify``."""

import json
import math
import re
from hashlib import sha256
from typing import Any, NamedTuple

import rfc8785

from webmcp_runtime.util.json import decode_json, encode_json

_MAX_ARRAY_INDEX = 2**32 - 2
_ARRAY_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")

_CHARACTER_CLASSES = bytes.maketrans(b"123456789{]}", b"000000000,,,")
_MAY_DIFFER = re.compile(rb'[{,]"\d+":|\d(?:\.0[,\]}]|e|\d{15})')


class SignatureFields(NamedTuple):
    """The elements of a signature, in order."""

    name: str
    title: str | None
    description: str
    input_schema: Any
    annotations: dict[str, Any] | None
    require_confirmation: bool
    target: Any

    def to_mcp_tool(self, output_schema: object = None) -> dict[str, Any]:
        """Return the tool definition that MCP and ``registerTool`` accept, without null members."""
        members = {
            "name": self.name,
            "title": self.title,
            "description": self.description,
            "inputSchema": self.input_schema,
            "outputSchema": output_schema,
            "annotations": self.annotations,
        }
        return {key: value for key, value in members.items() if value is not None}


def parse_signature(signature: str) -> SignatureFields:
    """Decode ``signature``. Each call returns new objects, which the caller may modify."""
    return SignatureFields(*decode_json(signature))


def compute_signature(*fields: *tuple[str, str | None, str, Any, Any, bool, Any]) -> tuple[bytes, str]:
    """Return the signature as UTF-8, and its SHA-256 in hexadecimal.

    Args:
        fields: The elements of `SignatureFields`, as JSON data.
    """
    try:
        text = encode_json(fields)
    except UnicodeEncodeError:
        text = _stringify(fields).encode()
    else:
        # msgspec's output equals JavaScript's, except for index keys, whole floats, exponents and integers
        # above 2**53. Reverse substring searches exclude those cases much faster than the pattern does.
        find = text.translate(_CHARACTER_CLASSES).rfind
        may_differ = find(b',"0') & find(b".0,") & find(b"0e") & find(b"0000000000000000") >= 0
        if may_differ and _MAY_DIFFER.search(text):
            text = _stringify(fields).encode()
    return text, sha256(text).hexdigest()


def _stringify(value: object) -> str:
    """Return ``JSON.stringify(value)``. This is the slow path, which encodes one value at a time."""
    match value:
        case None | bool():
            return json.dumps(value)
        case str():
            joined = value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            quoted = json.dumps(joined, ensure_ascii=False)
            return _LONE_SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)
        case int() | float():
            number = float(str(value))  # float() of a huge int raises, but of its text is infinity.
            return rfc8785.dumps(number).decode() if math.isfinite(number) else "null"
        case list() | tuple():
            return f"[{','.join(map(_stringify, value))}]"
        case dict():
            members = sorted(((str(key), item) for key, item in value.items()), key=_get_property_order)
            return f"{{{','.join(f'{_stringify(key)}:{_stringify(item)}' for key, item in members)}}}"
    raise TypeError(f"A {type(value).__name__} is not JSON data.")


def _get_property_order(member: tuple[str, object]) -> float:
    """Sort array indexes first, ascending. The sort is stable, so other keys keep their insertion order."""
    key = member[0]
    return int(key) if _ARRAY_INDEX.fullmatch(key) and int(key) <= _MAX_ARRAY_INDEX else math.inf
