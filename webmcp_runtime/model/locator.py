"""Values that identify an element of a page, and scripts that run in a page."""

import re
from dataclasses import dataclass
from typing import Any, Literal

_WORD_BREAK = re.compile(r"[_.\-]+|(?<=[a-z0-9])(?=[A-Z])")


@dataclass(frozen=True)
class Script:
    """A JavaScript function that runs in the page's main world, regardless of the page's CSP.

    Attributes:
        source: A function expression, such as ``(input) => input.id``.

    Raises:
        TypeError: ``source`` is not a non-empty string.
    """

    source: str

    def __post_init__(self) -> None:
        if not isinstance(self.source, str) or not self.source.strip():
            raise TypeError("Script.source must be a JavaScript function, such as '(input) => 1'.")


@dataclass(frozen=True)
class Locator:
    """A query for elements by ARIA role and accessible name.

    Attributes:
        role: The ARIA role, such as ``button``.
        name: A pattern to search for, or a string. A string ignores case and spacing, and is matched as a
            prefix if no element has exactly that name.
        within: A locator or CSS selector for an ancestor of the element.

    Raises:
        TypeError: ``role`` and ``name`` are both None.
    """

    role: str | None = None
    name: str | re.Pattern[str] | None = None
    within: Locator | str | None = None

    def __post_init__(self) -> None:
        if self.role is None and self.name is None:
            raise TypeError("A Locator needs a role, a name or both.")

    def to_json(self) -> dict[str, Any]:
        """Return the form used in a signature, in which a pattern is ``{}``."""
        name: object = {} if isinstance(self.name, re.Pattern) else self.name
        within = self.within.to_json() if isinstance(self.within, Locator) else self.within
        members = {"role": self.role, "name": name, "within": within}
        return {key: value for key, value in members.items() if value is not None}


type FieldTarget = Locator | str | Literal[False]
"""The form field of a parameter: a locator, a label, or False to leave the parameter unwritten."""


def split_identifier(identifier: str) -> str:
    """Convert ``renew_loan`` to "renew loan", and ``cardNo`` to "card No"."""
    return _WORD_BREAK.sub(" ", identifier).strip()


def normalize_name(name: str) -> str:
    """Collapse the whitespace of an accessible name and convert it to lower case, for comparison."""
    return " ".join(name.split()).lower()


@dataclass(frozen=True)
class Control:
    """An element that a locator matched. Its box is in CSS pixels from the top left of the viewport."""

    role: str
    name: str
    backend_node_id: int
    x: float
    y: float
    width: float
    height: float
