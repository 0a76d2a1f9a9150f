"""The JSON Schema drafts, and the keywords that each defines."""

import re
from enum import IntEnum


class Dialect(IntEnum):
    """The rules by which a schema is read. A greater value has the keywords of all lesser values.

    ``UNDECLARED`` has the keywords of every draft. ``FORM`` is the same, with the semantics of HTML's
    ``pattern`` attribute.
    """

    DRAFT_4 = 4
    DRAFT_6 = 6
    DRAFT_7 = 7
    DRAFT_2019 = 2019
    DRAFT_2020 = 2020
    UNDECLARED = 9998
    FORM = 9999

    def has_keyword(self, keyword: str) -> bool:
        return self >= _INTRODUCED_IN.get(keyword, Dialect.DRAFT_4)

    @property
    def ignores_reference_siblings(self) -> bool:
        return self <= Dialect.DRAFT_7

    @property
    def draft_name(self) -> str | None:
        return _DRAFT_NAMES.get(self)


_DRAFT_NAMES = {
    Dialect.DRAFT_4: "4",
    Dialect.DRAFT_6: "6",
    Dialect.DRAFT_7: "7",
    Dialect.DRAFT_2019: "2019-09",
    Dialect.DRAFT_2020: "2020-12",
}
_METASCHEMA_URI = re.compile(r"https?://json-schema\.org/draft(?:-0([467])|/(2019)-09|/(2020)-12)/schema#?")
_INTRODUCED_IN = {
    keyword: dialect
    for dialect, keywords in {
        Dialect.DRAFT_6: ("const", "contains", "propertyNames"),
        Dialect.DRAFT_7: ("if", "then", "else"),
        Dialect.DRAFT_2019: (
            "$anchor",
            "$recursiveAnchor",
            "$recursiveRef",
            "dependentRequired",
            "dependentSchemas",
            "maxContains",
            "minContains",
            "unevaluatedItems",
            "unevaluatedProperties",
        ),
        Dialect.DRAFT_2020: ("$dynamicAnchor", "$dynamicRef", "prefixItems"),
    }.items()
    for keyword in keywords
}


def get_dialect(schema: object, default: Dialect = Dialect.UNDECLARED) -> Dialect:
    """Return the draft that ``schema`` names in ``$schema``, or ``default`` if it names no known draft."""
    uri = schema.get("$schema") if isinstance(schema, dict) else None
    match = _METASCHEMA_URI.fullmatch(uri) if isinstance(uri, str) else None
    return default if match is None else Dialect(int("".join(match.groups(""))))
