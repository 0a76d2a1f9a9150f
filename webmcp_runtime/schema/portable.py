"""Conversion of a page's schema to one that other programs' validators compile and agree on.

A keyword that is not portable is left out, so a portable schema accepts more values than the page's.
"""

import copy
import re
from typing import Any, override

from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.ecmascript import compile_pattern
from webmcp_runtime.schema.engine import Schema, list_subschemas
from webmcp_runtime.schema.flatten import Flattener
from webmcp_runtime.schema.graph import APPLICATORS, IN_PLACE, format_reference
from webmcp_runtime.schema.patterns import CompiledPattern
from webmcp_runtime.schema.references import (
    SUBSCHEMA_KEYWORDS,
    DynamicScope,
    Location,
    SchemaTooComplexError,
)
from webmcp_runtime.schema.traversal import get_list, get_properties
from webmcp_runtime.util.json import encode_json

_DRAFT_2020_12 = "https://json-schema.org/draft/2020-12/schema"
_ANNOTATION_TYPES: dict[str, type] = {
    "title": str,
    "description": str,
    "default": object,
    "examples": list,
    "deprecated": bool,
    "readOnly": bool,
    "writeOnly": bool,
    "format": str,
    "contentEncoding": str,
    "contentMediaType": str,
}
_KEYWORDS_AFTER_DRAFT_7 = frozenset(
    {"prefixItems", "minContains", "maxContains", "dependentRequired", "dependentSchemas"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
# Validators disagree on regular expressions and on floating-point division, and some implement only draft 7.
_AMBIGUOUS_KEYWORDS = _KEYWORDS_AFTER_DRAFT_7 | {
    "pattern",
    "patternProperties",
    "multipleOf",
    "contains",
    "dependencies",
    "additionalItems",
}
# Ajv finds these members of Object.prototype on every object.
_INHERITED_NAMES = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString"}
    | {"valueOf", "__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)
# Named groups, code point escapes and empty classes.
_JAVASCRIPT_ONLY_SYNTAX = re.compile(r"\(\?<|\\u\{|\[\^?\]")
# Model APIs reject these keywords at the root of an input schema.
_ROOT_COMBINATORS = IN_PLACE | {"enum", "const"}
_DESCRIBED_KEYWORDS = ("pattern", "multipleOf")
_MAX_NOTE_LENGTH = 500
_MAX_MERGED_SUBSCHEMAS = 200


def to_portable_input_schema(schema: object, dialect: Dialect, node_limit: int) -> Schema:
    """Return an object schema without combinators at its root. Descriptions state what is left out."""
    try:
        flattener = _PortableFlattener(schema, dialect, node_limit)
        flattener.merge_root_combinators()
    except SchemaTooComplexError, RecursionError:
        return {"type": "object"}
    # A client that assumes draft 7 would ignore the newer keywords.
    is_draft_7 = all(map(_KEYWORDS_AFTER_DRAFT_7.isdisjoint, flattener.list_nodes()))
    portable = flattener.build_schema()
    return portable if is_draft_7 and "$defs" not in portable else {"$schema": _DRAFT_2020_12} | portable


def to_portable_output_schema(schema: object, node_limit: int) -> Schema | None:
    """Return an object schema with the same meaning in drafts 7 to 2020-12, or None if there is none."""
    if not isinstance(schema, dict) or schema.get("type") != "object":
        return None
    try:
        return _OutputFlattener(schema, Dialect.UNDECLARED, node_limit).build_schema()
    except SchemaTooComplexError, RecursionError:
        return None


def expand_nullable(schema: Any) -> Any:
    """Return a copy of ``schema`` in which OpenAPI's ``nullable: true`` adds null to ``type``."""
    expanded = copy.deepcopy(schema)
    pending = [expanded]
    while pending:
        if isinstance(node := pending.pop(), dict):
            if node is not expanded and node.get("nullable") is True and "type" in node:
                node["type"] = [*(get_list(node, "type") or [node["type"]]), "null"]
            for keyword in SUBSCHEMA_KEYWORDS.intersection(node):
                pending += list_subschemas(keyword, node[keyword])
    return expanded


class _PortableFlattener(Flattener):
    """Keeps annotations, the source of each portable pattern, and the names of definitions."""

    def list_nodes(self) -> list[Schema]:
        return self.graph.sort_nodes(self.graph.definitions, APPLICATORS, lambda _: None)

    def merge_root_combinators(self) -> None:
        """Replace the root's combinators with the properties that their subschemas declare."""
        original = self.graph.definitions[0]
        if not isinstance(original, dict) or _ROOT_COMBINATORS.isdisjoint(original):
            return
        subschemas = self.graph.sort_nodes([original], IN_PLACE - {"not", "if"}, lambda _: None)
        conjuncts = self.graph.sort_nodes([original], frozenset({"allOf", "$ref"}), lambda _: None)
        variants: dict[str, dict[bytes, Any]] = {}
        for node in subschemas[-_MAX_MERGED_SUBSCHEMAS:]:
            for name, child in get_properties(node).items():
                variants.setdefault(name, {})[encode_json(child)] = child
        properties = {
            name: {"anyOf": [*children.values()]} if len(children) > 1 else next(iter(children.values()))
            for name, children in variants.items()
        }
        root = {key: value for key, value in original.items() if key not in _ROOT_COMBINATORS}
        root.pop("unevaluatedProperties", None)
        root["properties"] = properties | get_properties(original)
        if required := [name for node in conjuncts for name in get_list(node, "required")]:
            root["required"] = list(dict.fromkeys(required))
        for node in conjuncts:
            if constraints := {
                key: node[key] for key in node if key in _ROOT_COMBINATORS - {"allOf", "$ref"}
            }:
                _add_note(root, constraints)
        self.graph.definitions[0] = root

    def build_schema(self) -> Schema:
        """Return the schema in the shape that MCP requires. The graph cannot be traversed afterwards."""
        nodes = self.list_nodes()
        references = {format_reference(0): "#"}
        definitions: Schema = {}
        for index, (location, _) in enumerate(self._targets[1:], 1):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", location.path.rpartition(".")[2])
            while not name or name in definitions or name in _INHERITED_NAMES:
                name += f"_{index}"
            definitions[name] = self.graph.definitions[index]
            references[format_reference(index)] = f"#/$defs/{name}"
        for node in nodes:
            if "$ref" in node:
                node["$ref"] = references[node["$ref"]]
        root: Schema = _expand_boolean_schema(self.graph.definitions[0] or True) | {"type": "object"}
        if "properties" in root:
            root["properties"] = {
                key: _expand_boolean_schema(item) for key, item in root["properties"].items()
            }
        return root | {"$defs": definitions} if definitions else root

    @override
    def _convert(self, location: Location, scope: DynamicScope) -> Schema | bool:
        node = super()._convert(location, scope)
        if isinstance(node, dict) and isinstance(schema := location.schema, dict):
            for keyword, value in schema.items():
                if isinstance(value, _ANNOTATION_TYPES.get(keyword, ())):
                    node[keyword] = value
            self._describe_omitted_keywords(node, schema)
        return node

    def _describe_omitted_keywords(self, node: Schema, schema: Schema) -> None:
        if omitted := {key: schema[key] for key in _DESCRIBED_KEYWORDS if key in schema and key not in node}:
            _add_note(node, omitted)

    @override
    def _convert_keyword(self, node: Schema, keyword: str, location: Location, scope: DynamicScope) -> None:
        if keyword == "enum" and location.schema[keyword] == []:
            raise ValueError("Ajv does not compile an empty enum")
        if keyword == "multipleOf" and not isinstance(location.schema[keyword], int):
            raise ValueError("floating-point division rejects valid values, such as 19.99 for 0.01")
        if keyword not in _ANNOTATION_TYPES:
            super()._convert_keyword(node, keyword, location, scope)

    @override
    def _compile_pattern(self, source: object) -> CompiledPattern:
        is_deferred = super()._compile_pattern(source).is_deferred
        assert isinstance(source, str)
        if is_deferred or _JAVASCRIPT_ONLY_SYNTAX.search(source):
            raise ValueError("the pattern has syntax that not every engine supports")
        compile_pattern(source, ["u"])  # Ajv compiles every pattern with this flag.
        return CompiledPattern(source, is_deferred=False)


class _OutputFlattener(_PortableFlattener):
    """Also leaves out each keyword with which a client could reject a result that is valid here."""

    @override
    def _describe_omitted_keywords(self, node: Schema, schema: Schema) -> None:
        node.pop("format", None)  # Ajv asserts it.

    @override
    def _convert_keyword(self, node: Schema, keyword: str, location: Location, scope: DynamicScope) -> None:
        value = location.schema[keyword]
        has_inherited_name = (
            keyword in ("properties", "required")
            and isinstance(value, dict | list)
            and any(name in value for name in _INHERITED_NAMES)
        )
        is_tuple = keyword == "items" and isinstance(value, list)
        if keyword in _AMBIGUOUS_KEYWORDS or has_inherited_name or is_tuple:
            raise ValueError("validators disagree on its meaning")
        super()._convert_keyword(node, keyword, location, scope)


def _add_note(node: Schema, constraints: Schema) -> None:
    """Append ``constraints`` to the description of ``node``, where a model can still read them."""
    text = encode_json(constraints).decode()
    note = f"Must also match: {text[:_MAX_NOTE_LENGTH]}{'...' if len(text) > _MAX_NOTE_LENGTH else ''}"
    node["description"] = f"{node.get('description', '')} {note}".lstrip()


def _expand_boolean_schema(schema: Schema | bool) -> Schema:
    if isinstance(schema, dict):
        return schema
    return {} if schema else {"not": {}}
