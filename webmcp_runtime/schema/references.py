"""Resolution of ``$ref``, ``$dynamicRef`` and ``$recursiveRef`` within one schema. Nothing is fetched."""

import re
from functools import cache
from typing import Any, NamedTuple, NoReturn
from urllib.parse import unquote, urljoin

import jsonschema_rs

from webmcp_runtime.schema.dialect import Dialect, get_dialect
from webmcp_runtime.schema.engine import list_subschemas
from webmcp_runtime.schema.graph import APPLICATORS

DynamicScope = frozenset[tuple[str, str]]
"""Each dynamic anchor name in scope, with the base URI of the outermost resource that defines it."""

DEFINITION_KEYWORDS = ("$defs", "definitions")
SUBSCHEMA_KEYWORDS = APPLICATORS | {*DEFINITION_KEYWORDS, "dependencies", "additionalItems"}

_DEFAULT_BASE_URI = "https://schema.invalid/root"
_RECURSIVE_ANCHOR = ""
_MAX_DYNAMIC_ANCHORS = 64
_MAX_INLINED_REFERENCES = 20
_MAX_URI_LENGTH = 2_000
_MAX_PATH_LENGTH = 200
_BUNDLED_URI = re.compile(
    r"http://json-schema\.org/draft-0[467]/schema|https://json-schema\.org/draft/(2019-09|2020-12)/"
    r"(schema|meta/(core|applicator|unevaluated|validation|meta-data|format|format-annotation|content))"
)


class SchemaTooComplexError(Exception):
    """A schema exceeds a limit, so no input can be validated against it."""


class Location(NamedTuple):
    """A subschema, with the context that it inherits. ``path`` is dotted, for messages."""

    schema: Any
    base_uri: str
    dialect: Dialect
    path: str

    def join_path(self, *steps: object) -> str:
        return ".".join(map(str, (self.path, *steps))).removeprefix(".")[:_MAX_PATH_LENGTH]


class ReferenceResolver:
    """The resources and anchors of one schema document."""

    def __init__(self, schema: Any, dialect: Dialect) -> None:
        self._locations: dict[int, Location] = {}
        self._resources: dict[str, Location] = {}
        self._anchors: dict[tuple[str, str], Location] = {}
        self._dynamic_anchors: dict[str, dict[str, Location]] = {}
        self.root = self._add_document(schema, _DEFAULT_BASE_URI, dialect)

    def locate(self, schema: Any, parent: Location, *steps: object) -> Location:
        """Return the location of ``schema``, which is at ``steps`` below ``parent``."""
        path = parent.join_path(*steps)
        location = self._locations.get(id(schema), parent)
        return Location(schema, location.base_uri, location.dialect, path)

    def extend_scope(self, scope: DynamicScope, location: Location) -> DynamicScope:
        """Add the dynamic anchors of the resource that contains ``location``."""
        anchors = self._dynamic_anchors.get(location.base_uri)
        if anchors is None:
            return scope
        if len(scope) + len(anchors) > _MAX_DYNAMIC_ANCHORS:
            raise SchemaTooComplexError(f"it has more than {_MAX_DYNAMIC_ANCHORS} dynamic anchors")
        return scope | {(name, location.base_uri) for name in anchors.keys() - dict(scope).keys()}

    def resolve(self, keyword: str, location: Location, scope: DynamicScope) -> Location:
        """Return the target of the reference ``keyword`` at ``location``.

        Raises:
            ValueError: The reference is malformed, or its target is not a subschema of this document.
        """
        reference = location.schema[keyword]
        if not isinstance(reference, str):
            raise ValueError("it must be a string")
        try:
            uri, fragment = _split_reference(location.base_uri, reference)
            resource = self._resources.get(uri) or self._add_document(
                _load_metaschema(uri), uri, Dialect.UNDECLARED
            )
            if keyword != "$ref" and fragment in self._dynamic_anchors.get(resource.base_uri, ()):
                return self._dynamic_anchors[dict(scope).get(fragment, resource.base_uri)][fragment]
            target = self._follow_fragment(resource, fragment)
        except LookupError, TypeError, ValueError:
            raise ValueError(f"{reference[:100]!r} is not in the schema, and nothing is fetched") from None
        if not isinstance(target.schema, dict | bool):
            raise ValueError(f"{reference[:100]!r} does not point to a schema")
        return target

    def _follow_fragment(self, location: Location, fragment: str) -> Location:
        if fragment and not fragment.startswith("/"):
            return self._anchors[location.base_uri, fragment]
        for token in fragment.split("/")[1:]:
            key = _parse_pointer_token(token, location.schema)
            location = self.locate(location.schema[key], location, key)
        return location

    def _add_document(self, schema: Any, uri: str, dialect: Dialect) -> Location:
        root = self._index_identifiers(Location(schema, uri, get_dialect(schema, dialect), ""), is_root=True)
        self._resources.setdefault(uri, root)
        pending = [root] if isinstance(schema, dict) else []
        while pending:
            parent = pending.pop()
            for keyword, value in parent.schema.items():
                if keyword in SUBSCHEMA_KEYWORDS:
                    path = parent.join_path(keyword)
                    pending += (
                        self._index_identifiers(
                            Location(child, parent.base_uri, parent.dialect, path), is_root=False
                        )
                        for child in list_subschemas(keyword, value)
                        if isinstance(child, dict)
                    )
        return root

    def _index_identifiers(self, location: Location, *, is_root: bool) -> Location:
        """Record the identifiers of a subschema, and return ``location`` with its own base URI."""
        schema = location.schema
        if not isinstance(schema, dict):
            return location
        try:
            uri, fragment = _split_reference(location.base_uri, _get_identifier(location, is_root=is_root))
        except ValueError:
            uri, fragment = location.base_uri, ""  # References to a malformed identifier are reported.
        if is_root or uri != location.base_uri:
            location = Location(schema, uri, get_dialect(schema, location.dialect), location.path)
            self._resources.setdefault(uri, location)
            if schema.get("$recursiveAnchor") is True and location.dialect.has_keyword("$recursiveAnchor"):
                self._dynamic_anchors.setdefault(uri, {})[_RECURSIVE_ANCHOR] = location
        if fragment:
            self._anchors.setdefault((uri, fragment), location)
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(name := schema.get(keyword), str) and location.dialect.has_keyword(keyword):
                self._anchors.setdefault((uri, name), location)
                if keyword == "$dynamicAnchor":
                    self._dynamic_anchors.setdefault(uri, {}).setdefault(name, location)
        self._locations[id(schema)] = location
        return location


def get_reference_target(reference: object, root: Any) -> Any:
    """Return the value in ``root`` that the JSON Pointer fragment ``reference`` identifies, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    try:
        for token in unquote(reference).split("/")[1:]:
            root = root[_parse_pointer_token(token, root)]
    except LookupError, TypeError, ValueError:
        return None
    return root


def inline_reference(schema: Any, root: Any) -> dict[str, Any]:
    """Return ``schema`` with its ``$ref`` replaced by the target's keywords, which its own override."""
    for _ in range(_MAX_INLINED_REFERENCES):
        if not isinstance(schema, dict):
            break
        if "$ref" not in schema:
            return schema
        target = get_reference_target(schema["$ref"], root)
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        schema = target | siblings if isinstance(target, dict) else siblings
    return {}


def _parse_pointer_token(token: str, container: object) -> int | str:
    """Return the index or key in ``container`` that a JSON Pointer ``token`` denotes."""
    is_index = isinstance(container, list) and token.isdigit()
    return int(token) if is_index else token.replace("~1", "/").replace("~0", "~")


def _get_identifier(location: Location, *, is_root: bool) -> str:
    """Return the ``$id`` of a subschema, or draft 4's ``id``. It is empty if there is none."""
    schema, dialect = location.schema, location.dialect
    if dialect.ignores_reference_siblings and "$ref" in schema and not is_root:
        return ""
    if isinstance(identifier := schema.get("$id"), str):
        return identifier
    if not isinstance(identifier := schema.get("id"), str):
        return ""
    # Without `$schema`, a nested `id` is more often a generator's label than a new base URI.
    is_inferred = dialect >= Dialect.UNDECLARED and (is_root or identifier.startswith("#"))
    return identifier if dialect is Dialect.DRAFT_4 or is_inferred else ""


def _split_reference(base_uri: str, reference: str) -> tuple[str, str]:
    """Return the absolute URI and the decoded fragment of ``reference``. Raises ``ValueError``."""
    relative_uri, _, fragment = reference.partition("#")
    uri = urljoin(base_uri, relative_uri) if relative_uri else base_uri
    if len(uri) > _MAX_URI_LENGTH:
        raise ValueError(f"the URI is longer than {_MAX_URI_LENGTH} characters")
    return uri, unquote(fragment)


def _reject_retrieval(uri: str) -> NoReturn:
    raise LookupError(uri)


@cache
def _load_metaschema(uri: str) -> Any:
    """Return a metaschema that jsonschema-rs bundles. Raises ``LookupError`` for any other ``uri``."""
    if not _BUNDLED_URI.fullmatch(uri):
        raise LookupError(uri)
    try:
        registry = jsonschema_rs.Registry([(_DEFAULT_BASE_URI, {"$ref": uri})], retriever=_reject_retrieval)
        return registry.resolver(_DEFAULT_BASE_URI).lookup(uri).contents
    except ValueError, jsonschema_rs.ReferencingError:
        raise LookupError(uri) from None
