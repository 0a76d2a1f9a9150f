"""Traversal of a flat schema: draft 2020-12, in which each ``$ref`` is an index into the root's ``$defs``."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from webmcp_runtime.schema.engine import DEFERRED_PROPERTIES, Schema, list_subschemas

IN_PLACE = frozenset({"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "$ref"})
"""Keywords whose subschemas apply to the value itself."""
NAMED_MEMBER = frozenset({"properties", "prefixItems"})
"""Keywords whose subschemas each apply to one member."""
OTHER_MEMBERS = frozenset({"additionalProperties", "items"})
"""Keywords whose subschema applies to the members that `NAMED_MEMBER` does not cover."""
ANY_MEMBER = frozenset(
    {
        "patternProperties",
        DEFERRED_PROPERTIES,
        "contains",
        "propertyNames",
        "unevaluatedProperties",
        "unevaluatedItems",
    }
)
"""Keywords whose subschemas can each apply to every member."""
APPLICATORS = IN_PLACE | NAMED_MEMBER | OTHER_MEMBERS | ANY_MEMBER

_REFERENCE_PREFIX = "#/$defs/"


def format_reference(index: int) -> str:
    return f"{_REFERENCE_PREFIX}{index}"


class SchemaGraph:
    """The subschemas of a flat schema, and the edges between them.

    Attributes:
        definitions: The targets of references. The first is the root.
    """

    def __init__(self, definitions: list[Any]) -> None:
        self.definitions = definitions

    def iter_children(self, node: Schema, keywords: frozenset[str] = APPLICATORS) -> Iterator[Schema]:
        """Yield the subschemas of ``node`` under ``keywords``, except boolean schemas."""
        for keyword in keywords.intersection(node):
            if keyword == "$ref":
                children = [self.definitions[int(node[keyword].removeprefix(_REFERENCE_PREFIX))]]
            else:
                children = list_subschemas(keyword, node[keyword])
            yield from (child for child in children if isinstance(child, dict))

    def sort_nodes(
        self, roots: Iterable[Any], keywords: frozenset[str], on_cycle: Callable[[Schema], None]
    ) -> list[Schema]:
        """List the nodes reachable from ``roots`` in postorder. ``on_cycle`` gets each back edge's source."""
        order: list[Schema] = []
        is_finished: dict[int, bool] = {}
        stack: list[tuple[Schema, Iterator[Schema]]] = [
            ({}, (root for root in roots if isinstance(root, dict)))
        ]
        while stack:
            node, children = stack[-1]
            child = next(children, None)
            if child is None:
                stack.pop()
                is_finished[id(node)] = True
                order.append(node)
            elif id(child) not in is_finished:
                is_finished[id(child)] = False
                stack.append((child, self.iter_children(child, keywords)))
            elif not is_finished[id(child)]:
                on_cycle(node)
        return order[:-1]

    def find_ancestors(
        self, nodes: list[Schema], targets: list[Schema], keywords: frozenset[str]
    ) -> set[int]:
        """Return the ids of ``targets``, and of the ``nodes`` that reach a target through ``keywords``."""
        parents: dict[int, list[Schema]] = {}
        for node in nodes:
            for child in self.iter_children(node, keywords):
                parents.setdefault(id(child), []).append(node)
        ancestors: set[int] = set()
        pending = list(targets)
        while pending:
            node = pending.pop()
            if id(node) not in ancestors:
                ancestors.add(id(node))
                pending += parents.get(id(node), ())
        return ancestors

    def to_schema(self) -> Schema:
        definitions = {str(index): node for index, node in enumerate(self.definitions)}
        root = self.definitions[0]
        return (root if isinstance(root, dict) else {"allOf": [root]}) | {"$defs": definitions}
