"""Keeps a disabled keyword from causing valid input to be rejected.

A subschema without one of its keywords accepts more values. Under ``not``, ``oneOf``, ``if`` and
``maxContains`` that would make the whole schema accept fewer, so those keywords are relaxed too.
"""

from webmcp_runtime.schema.engine import Schema, add_conjunct
from webmcp_runtime.schema.graph import APPLICATORS, IN_PLACE, SchemaGraph

_PRODUCES_ANNOTATIONS = APPLICATORS | {"$dynamicRef", "$recursiveRef", "dependencies"}
_DEPENDENT_KEYWORDS = {
    "properties": "additionalProperties",
    "patternProperties": "additionalProperties",
    "prefixItems": "items",
}


def relax_dependent_keywords(graph: SchemaGraph, disabled: list[tuple[Schema, str]]) -> None:
    """Relax the keywords of ``graph`` whose result depends on a ``disabled`` keyword of a node."""
    nodes = graph.sort_nodes(graph.definitions, APPLICATORS, lambda _: None)
    inexact = graph.find_ancestors(nodes, [node for node, _ in disabled], APPLICATORS)
    without_annotations = [node for node, keyword in disabled if keyword in _PRODUCES_ANNOTATIONS]

    def is_inexact(node: Schema, keyword: str) -> bool:
        return any(id(child) in inexact for child in graph.iter_children(node, frozenset({keyword})))

    for node, keyword in disabled:
        if keyword in _DEPENDENT_KEYWORDS:
            node.pop(_DEPENDENT_KEYWORDS[keyword], None)
    for node in nodes:
        if is_inexact(node, "not"):
            del node["not"]
        if is_inexact(node, "oneOf"):
            add_conjunct(node, {"anyOf": node.pop("oneOf")})
        if is_inexact(node, "if"):
            consequent = {"allOf": [node.pop("if"), node.pop("then", True)]}
            add_conjunct(node, {"anyOf": [consequent, node.pop("else", True)]})
        if is_inexact(node, "contains"):
            node.pop("maxContains", None)
    nodes = graph.sort_nodes(graph.definitions, APPLICATORS, lambda _: None)
    unannotated = graph.find_ancestors(nodes, without_annotations, IN_PLACE)
    for node in nodes:
        if id(node) in unannotated:
            for keyword in node.keys() & {"unevaluatedProperties", "unevaluatedItems"}:
                node[keyword] = True
