"""Conversion of a schema of any draft to a flat schema: draft 2020-12, with every reference resolved.

The cost estimate and the validator read the same flat schema, so they cannot disagree about a reference.
An unusable keyword is left out, and reported in `Flattener.problems`.
"""

from typing import Any

import jsonschema_rs

from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.engine import (
    DEFERRED_PATTERN,
    DEFERRED_PROPERTIES,
    Schema,
    add_conjunct,
    add_pattern_property,
)
from webmcp_runtime.schema.graph import APPLICATORS, IN_PLACE, SchemaGraph, format_reference
from webmcp_runtime.schema.patterns import CompiledPattern, PatternCompiler
from webmcp_runtime.schema.references import (
    DEFINITION_KEYWORDS,
    DynamicScope,
    Location,
    ReferenceResolver,
    SchemaTooComplexError,
)
from webmcp_runtime.schema.relaxation import relax_dependent_keywords
from webmcp_runtime.util.json import encode_json

_ASSERTIONS = frozenset(
    {"type", "enum", "const", "multipleOf", "uniqueItems", "required", "dependentRequired"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    | {bound + unit for bound in ("min", "max") for unit in ("Length", "Items", "Contains", "Properties")}
)
_ANNOTATIONS = frozenset(
    {"title", "description", "format", "examples", "deprecated", "readOnly", "writeOnly"}
)
_REFERENCES = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})
_EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_BYTES_PER_NODE = 32
# Dynamic scopes multiply subschemas, so the limit also follows the size of the schema.
_BASE_NODE_LIMIT = 2_000


class Flattener:
    """Flattens item schema. Raises `SchemaTooComplexError` if it has more than ``node_limit`` subschemas.

    Attributes:
        problems: The reason that each unusable keyword is left out, by its path.
    """

    def __init__(self, schema: Any, dialect: Dialect, node_limit: int) -> None:
        self._resolver = ReferenceResolver(schema, dialect)
        self._node_limit = min(node_limit, _BASE_NODE_LIMIT + len(encode_json(schema)))
        self._node_count = 0
        self._indexes: dict[tuple[int, DynamicScope], int] = {}
        self._targets: list[tuple[Location, DynamicScope]] = []
        self._reference_paths: dict[int, str] = {}
        self._disabled: list[tuple[Schema, str]] = []
        self.patterns = PatternCompiler(dialect)
        self.problems: dict[str, str] = {}
        self.graph = SchemaGraph([])
        self._add_target(self._resolver.root, frozenset())
        for location, scope in self._targets:  # Converting a target appends the targets that it refers to.
            self.graph.definitions.append(self._convert(location, scope))
        if self._reference_paths:
            self._disable_reference_cycles()
        if self._disabled:
            relax_dependent_keywords(self.graph, self._disabled)

    def _add_target(self, location: Location, scope: DynamicScope) -> int:
        scope = self._resolver.extend_scope(scope, location)
        index = self._indexes.setdefault((id(location.schema), scope), len(self._targets))
        if index == len(self._targets):
            self._targets.append((location, scope))
        return index

    def _count_nodes(self, count: int) -> None:
        self._node_count += count
        if self._node_count > self._node_limit:
            raise SchemaTooComplexError(f"it expands to more than {self._node_limit:,} subschemas")

    def _disable_keyword(self, node: Schema, keyword: str, path: str, reason: object) -> None:
        self.problems.setdefault(path or "the root", str(reason))
        if keyword not in _ANNOTATIONS:
            self._disabled.append((node, keyword))

    def _convert(self, location: Location, scope: DynamicScope) -> Schema | bool:
        schema, dialect = location.schema, location.dialect
        self._count_nodes(1)
        if isinstance(schema, bool):
            return schema
        node: Schema = {}
        if not isinstance(schema, dict):
            self._disable_keyword(node, "type", location.path, "a schema must be an object or a boolean")
            return node
        self._count_nodes(len(schema) // 8)
        scope = self._resolver.extend_scope(scope, location)
        has_only_reference = dialect.ignores_reference_siblings and "$ref" in schema
        for keyword in ["$ref"] if has_only_reference else schema:
            if dialect.has_keyword(keyword):
                try:
                    self._convert_keyword(node, keyword, location, scope)
                except ValueError as error:
                    self._disable_keyword(node, keyword, location.join_path(keyword), error)
        if dialect is Dialect.DRAFT_2019 and "contains" in node:
            # In this draft the items that match `contains` stay unevaluated. `not` drops annotations.
            contains = {
                key: node.pop(key) for key in ("contains", "minContains", "maxContains") if key in node
            }
            add_conjunct(node, {"not": {"not": contains}})
        return node

    def _convert_keyword(self, node: Schema, keyword: str, location: Location, scope: DynamicScope) -> None:
        """Add the equivalent of ``keyword`` to ``node``. Raises ``ValueError`` if it is unusable."""
        schema = location.schema
        value = schema[keyword]

        def convert_child(child: Any, *steps: object) -> Schema | bool:
            return self._convert(self._resolver.locate(child, location, keyword, *steps), scope)

        def convert_array() -> list[Schema | bool]:
            if not isinstance(value, list) or not value:
                raise ValueError("it must be a non-empty array of schemas")
            return [convert_child(child, index) for index, child in enumerate(value)]

        if keyword in _ASSERTIONS or keyword in _ANNOTATIONS:
            self._convert_assertion(node, keyword, location)
        elif keyword in _REFERENCES:
            index = self._add_target(self._resolver.resolve(keyword, location, scope), scope)
            holder = node if keyword == "$ref" else add_conjunct(node, {})
            holder["$ref"] = format_reference(index)
            self._reference_paths[id(holder)] = location.join_path(keyword)
        elif keyword in DEFINITION_KEYWORDS:
            for name, child in _require_object(value).items():
                self._add_target(self._resolver.locate(child, location, keyword, name), scope)
        elif keyword == "pattern":
            pattern = self._compile_pattern(value)
            node[DEFERRED_PATTERN if pattern.is_deferred else keyword] = pattern.source
        elif keyword == "patternProperties":
            for source, child in _require_object(value).items():
                try:
                    pattern = self._compile_pattern(source)
                except ValueError as error:
                    self._disable_keyword(node, keyword, location.join_path(keyword, source), error)
                    continue
                subschemas = node.setdefault(DEFERRED_PROPERTIES if pattern.is_deferred else keyword, {})
                add_pattern_property(subschemas, pattern.source, convert_child(child, source))
        elif keyword in ("properties", "dependentSchemas"):
            node[keyword] = {
                name: convert_child(child, name) for name, child in _require_object(value).items()
            }
        elif keyword == "dependencies":
            names = {name: item for name, item in _require_object(value).items() if isinstance(item, list)}
            self._require_valid("dependentRequired", names)
            subschemas = {
                name: convert_child(item, name) for name, item in value.items() if name not in names
            }
            add_conjunct(node, {"dependentRequired": names, "dependentSchemas": subschemas})
        elif keyword == "allOf":
            node[keyword] = convert_array() + node.get(keyword, [])
        elif keyword in ("anyOf", "oneOf", "prefixItems"):
            node[keyword] = convert_array()
        elif keyword == "items" and isinstance(value, list):
            if value:
                node["prefixItems"] = convert_array()
        elif keyword == "additionalItems":
            if isinstance(schema.get("items"), list):
                node["items"] = convert_child(value)
        elif keyword in APPLICATORS and keyword != DEFERRED_PROPERTIES:
            node[keyword] = convert_child(value)

    def _compile_pattern(self, source: object) -> CompiledPattern:
        pattern = self.patterns.compile(source)
        self._count_nodes(len(pattern.source) // (8 * _BYTES_PER_NODE))
        return pattern

    def _convert_assertion(self, node: Schema, keyword: str, location: Location) -> None:
        schema = location.schema
        value = schema[keyword]
        if keyword in _EXCLUSIVE_BOUNDS and isinstance(value, bool):
            # Draft 4 makes `minimum` or `maximum` exclusive with a flag.
            if not value:
                return
            value = schema.get(_EXCLUSIVE_BOUNDS[keyword])
        elif keyword in ("required", "type") and isinstance(value, list):
            value = list(dict.fromkeys(value)) if all(isinstance(item, str) for item in value) else value
        elif keyword == "enum" and value == [] and location.dialect is Dialect.FORM:
            # Chromium does not update the schema when a <select> gets its options later.
            raise ValueError("the field had no options when the form was registered")
        self._require_valid(keyword, value)
        if keyword in _ASSERTIONS:
            node[keyword] = value

    def _require_valid(self, keyword: str, value: Any) -> None:
        self._count_nodes(len(encode_json(value)) // _BYTES_PER_NODE)
        if not jsonschema_rs.meta.is_valid({keyword: value}):
            raise ValueError(f"{encode_json(value).decode()[:100]} is not a valid value for {keyword}")

    def _disable_reference_cycles(self) -> None:
        """Remove each ``$ref`` through which a subschema applies itself to the same value."""
        sources: list[Schema] = []
        # Only a `$ref` can lead to a definition, so a search that starts from these has no other back edge.
        self.graph.sort_nodes(self.graph.definitions, IN_PLACE, sources.append)
        for node in sources:
            del node["$ref"]
            self._disable_keyword(node, "$ref", self._reference_paths[id(node)], "it leads back to itself")


def _require_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError("it must be an object")
    return value
