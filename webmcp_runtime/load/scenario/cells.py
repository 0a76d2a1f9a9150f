"""Untyped cells of a data file. A tool's schema determines their type, so ``007`` can stay a string."""

import re
from decimal import Decimal
from typing import Any, Self, override

from webmcp_runtime.schema.references import inline_reference
from webmcp_runtime.schema.traversal import get_list, get_properties, get_types
from webmcp_runtime.util.json import decode_json

_BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_GROUP_SEPARATOR_TEMPLATE = "[ '\u2019\u00a0\u202f{}]"
SCALAR_TYPE_NAMES = frozendict({str: "string", bool: "boolean", int: "number", float: "number"})


def normalize_column(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class CsvRow(dict[str, Any]):
    """A row whose column lookup ignores case, and treats spaces, hyphens and underscores as equal."""

    def __missing__(self, name: str) -> Any:
        for column, value in self.items():
            if normalize_column(column) == normalize_column(name):
                return value
        raise KeyError(name)

    @override
    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or normalize_column(str(name)) in map(normalize_column, self)


class Cell(str):
    """The text of a cell.

    Attributes:
        location: The file name and line, for error messages.
        decimal: The file's decimal separator, or None if it is unknown.
    """

    __slots__ = ("decimal", "location")
    decimal: str | None
    location: str

    @classmethod
    def from_text(cls, text: str, location: str, decimal: str | None) -> Self:
        cell = cls(text)
        cell.location, cell.decimal = location, decimal
        return cell

    def parse_as(self, type_name: str) -> Any:
        """Convert the text to a JSON Schema type other than string. Raise ``ValueError`` on failure."""
        if type_name in ("integer", "number"):
            return self._parse_number()
        try:
            return _BOOLEANS[self.lower()] if type_name == "boolean" else decode_json(str(self))
        except KeyError, ValueError, RecursionError:
            expected = "true or false" if type_name == "boolean" else "JSON"
            raise ValueError(f"{self.location}: {str(self)!r} must be {expected}.") from None

    def _parse_number(self) -> int | float:
        text, candidates = self.replace("\u2212", "-"), set()
        for decimal in self.decimal or ".,":
            separator = _GROUP_SEPARATOR_TEMPLATE.format("," if decimal == "." else ".")
            integer = rf"\d*|[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}"
            pattern = rf"[+-]?(?=[.,]?\d)(?:{integer})(?:[{decimal}]\d*)?(?:[eE][+-]?\d{{1,2}})?"
            if re.fullmatch(pattern, text):
                candidates.add(Decimal(re.sub(separator, "", text).replace(decimal, ".")))
        if len(candidates) == 1:
            [number] = candidates
            return int(number) if number == int(number) else float(number)
        reason = "is an ambiguous number" if candidates else "is not a number"
        advice = "Remove any group separators, or set the data's decimal to '.' or ','."
        raise ValueError(f"{self.location}: {str(self)!r} {reason}. {advice}")


def coerce_cells(value: Any, schema: Any, root: Any) -> Any:
    """Convert each `Cell` in ``value`` to its type in ``schema``. Omit empty cells of non-string types."""
    if not isinstance(value, Cell | dict | list):
        return value
    branches = _list_branches(schema, root)
    if isinstance(value, Cell):
        types = [type_name for branch in branches for type_name in _infer_types(branch)]
        if not types or "string" in types:
            return str(value)
        return value.parse_as(next((name for name in types if name != "null"), "null")) if value else None
    if isinstance(value, list):
        item_schema: Any = next((branch["items"] for branch in branches if "items" in branch), {})
        return [coerce_cells(item, item_schema, root) for item in value]
    properties = {
        normalize_column(name): (name, property_schema)
        for branch in branches
        for name, property_schema in get_properties(branch).items()
    }
    result = {}
    for key, item in value.items():
        name, property_schema = properties.get(normalize_column(key), (key, {}))
        if (coerced := coerce_cells(item, property_schema, root)) is not None or item is None:
            result[name if isinstance(value, CsvRow) else key] = coerced
    return result


def _list_branches(schema: Any, root: Any) -> list[dict[str, Any]]:
    """Return ``schema`` and its ``anyOf``, ``oneOf`` and ``allOf`` branches, with ``$ref`` resolved."""
    schema = inline_reference(schema, root)
    branches = [*get_list(schema, "anyOf"), *get_list(schema, "oneOf"), *get_list(schema, "allOf")]
    return [schema, *(inline_reference(branch, root) for branch in branches)]


def _infer_types(schema: dict[str, Any]) -> list[str]:
    """Return the declared types of ``schema``, or else the types of its ``const`` or ``enum`` values."""
    if types := get_types(schema):
        return types
    choices = [schema["const"]] if "const" in schema else get_list(schema, "enum")
    return [SCALAR_TYPE_NAMES.get(type(choice), "null") for choice in choices]
