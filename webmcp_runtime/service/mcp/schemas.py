"""The schemas that a tool is listed with, and the validation of its results."""

from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from webmcp_runtime.model.definition import Tool, get_input_dialect
from webmcp_runtime.schema.portable import (
    expand_nullable,
    to_portable_input_schema,
    to_portable_output_schema,
)
from webmcp_runtime.schema.validator import Validator
from webmcp_runtime.util.json import encode_json


class ListedSchemas:
    """A tool's portable schemas. One schema that a client cannot compile can fail its whole list."""

    def __init__(self, tool: Tool, node_limit: int) -> None:
        self._tool = tool
        self._node_limit = node_limit

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        dialect = get_input_dialect(self._tool)
        return to_portable_input_schema(self._tool.input_schema, dialect, self._node_limit)

    @cached_property
    def output_schema(self) -> dict[str, Any] | None:
        return to_portable_output_schema(self._page_output_schema, self._node_limit)

    def is_result_acceptable(self, value: Any) -> bool:
        """Return False if ``value`` violates `output_schema` or the page's own output schema."""
        return isinstance(value, dict) and all(
            validator.is_acceptable(value) for validator in self._validators
        )

    @cached_property
    def _page_output_schema(self) -> Any:
        try:
            return expand_nullable(self._tool.output_schema)
        except RecursionError:
            return None

    @cached_property
    def _validators(self) -> list[Validator]:
        # The page's schema can have patterns that only a JavaScript engine decides, so both are needed.
        return [
            Validator(schema, self._node_limit) for schema in (self.output_schema, self._page_output_schema)
        ]


_SHARED_SCHEMAS: WeakValueDictionary[tuple[object, ...], ListedSchemas] = WeakValueDictionary()


def get_listed_schemas(tool: Tool, node_limit: int) -> ListedSchemas:
    """Return the instance that all tabs with the same tool share, so that it is converted once."""
    key = (tool.digest, get_input_dialect(tool), encode_json(tool.output_schema), node_limit)
    return _SHARED_SCHEMAS.setdefault(key, ListedSchemas(tool, node_limit))
