"""Translation of JavaScript regular expressions for Rust's linear-time ``regex`` engine.

The source must be valid under its flags. Only constructs with exactly the same matches are translated.
"""

import re
from typing import NamedTuple

Ranges = list[tuple[int, int]]

_MAX_CODE_POINT = 0x10FFFF
_SURROGATES = (0xD800, 0xDFFF)
_MAX_GROUP_DEPTH = 40
_LINE_TERMINATORS: Ranges = [(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)]
_CLASS_ESCAPES: dict[str, Ranges] = {
    "d": [(0x30, 0x39)],
    "w": [(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)],
    "s": [
        (0x09, 0x0D),
        (0x2000, 0x200A),
        (0x2028, 0x2029),
        *((point, point) for point in (0x20, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)),
    ],
}
_CONTROL_ESCAPES = {"b": 0x08, "t": 0x09, "n": 0x0A, "v": 0x0B, "f": 0x0C, "r": 0x0D}
_ASSERTIONS = {"^": r"\A", "$": r"\z", r"\b": r"(?-u:\b)"}
_SHORT_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ASSERTION = re.compile(r"[$^]|\\b")
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]+)(,([0-9]*))?\})\??")
_GROUP_START = re.compile(r"\((?:\?:|\?<[^=!>][^>]*>|(?!\?))")
_HEX_ESCAPE = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})")
_CODE_POINT_ESCAPE = re.compile(r"u\{([0-9a-fA-F]+)\}")
_NUL_ESCAPE = re.compile(r"0(?![0-9])")
_SET_OPERATOR = re.compile(r"\[|--|&&")


class UntranslatableError(Exception):
    """The pattern needs a JavaScript engine."""


class Translation(NamedTuple):
    """A pattern, or a part of one, in Rust's syntax.

    Attributes:
        state_count: The size of its automaton, with counted repetitions expanded.
        active_count: The most states that are active at once, for a match that starts at one offset.
        length: The length of every match, or None if it varies.
        is_anchored: Every match starts at the start of the text.
    """

    source: str
    state_count: int
    active_count: int
    length: int | None
    is_anchored: bool = False

    @property
    def steps_per_character(self) -> int:
        return self.active_count if self.is_anchored else self.state_count


def translate_pattern(source: str, flags: str) -> Translation:
    """Translate ``source`` under ``flags``, which is "u", "v" or "". Raises `UntranslatableError`."""
    return _Parser(source, flags).parse_disjunction(0)


class _Parser:
    def __init__(self, source: str, flags: str) -> None:
        self._source = source
        self._flags = flags
        self._index = 0

    def parse_disjunction(self, depth: int) -> Translation:
        if depth > _MAX_GROUP_DEPTH:
            raise UntranslatableError
        branches = [self._parse_sequence(depth)]
        while self._consume("|"):
            branches.append(self._parse_sequence(depth))
        lengths = {branch.length for branch in branches}
        return Translation(
            f"(?:{'|'.join(branch.source for branch in branches)})",
            sum(branch.state_count for branch in branches),
            sum(branch.active_count for branch in branches),
            lengths.pop() if len(lengths) == 1 else None,
            all(branch.is_anchored for branch in branches),
        )

    def _parse_sequence(self, depth: int) -> Translation:
        terms: list[Translation] = []
        length: int | None = 0
        active_count = 1
        while self._index < len(self._source) and self._source[self._index] not in "|)":
            term = self._parse_quantifier(self._parse_atom(depth))
            terms.append(term)
            if length is None:
                active_count += term.state_count  # The term can start at several offsets.
            else:
                active_count = max(active_count, term.active_count)
                length = None if term.length is None else length + term.length
        state_count = max(1, sum(term.state_count for term in terms))
        is_anchored = bool(terms) and terms[0].is_anchored
        return Translation(
            "".join(term.source for term in terms), state_count, active_count, length, is_anchored
        )

    def _parse_quantifier(self, atom: Translation) -> Translation:
        if (match := self._match(_QUANTIFIER)) is None:
            return atom
        if len(match[0]) > len("{10000,10000}?"):
            raise UntranslatableError
        if match[1]:
            minimum, maximum = _SHORT_QUANTIFIERS[match[1]]
        else:
            minimum = int(match[2])
            maximum = int(match[4]) if match[4] else None
            if not match[3]:
                maximum = minimum
        state_count = atom.state_count * max(1, minimum, maximum or 0)
        return Translation(
            f"{atom.source}{{{minimum},{'' if maximum is None else maximum}}}",
            state_count,
            atom.active_count if atom.length else state_count,
            atom.length * minimum if atom.length is not None and minimum == maximum else None,
        )

    def _parse_atom(self, depth: int) -> Translation:
        if match := self._match(_ASSERTION):
            return Translation(_ASSERTIONS[match[0]], 1, 1, 0, match[0] == "^")
        if self._match(_GROUP_START):
            group = self.parse_disjunction(depth + 1)
            self._consume(")")
            return group
        if self._consume("("):
            raise UntranslatableError  # A lookaround or a modifier.
        if self._consume("."):
            ranges = _complement(_LINE_TERMINATORS)
        elif self._consume("["):
            ranges = self._parse_class()
        else:
            ranges = _to_ranges(self._parse_character())
        # Without the u or v flag, JavaScript matches each half of a surrogate pair separately.
        if not self._flags and any(_includes_surrogates(*bounds) for bounds in ranges):
            raise UntranslatableError
        return Translation(_format_class(ranges), 1, 1, 1)

    def _parse_class(self) -> Ranges:
        is_negated = self._consume("^")
        ranges: Ranges = []
        while not self._consume("]"):
            if self._flags == "v" and self._match(_SET_OPERATOR):
                raise UntranslatableError
            first = self._parse_character()
            if self._flags == "v" and self._match(_SET_OPERATOR):
                raise UntranslatableError
            if self._source.startswith("-]", self._index) or not self._consume("-"):
                ranges += _to_ranges(first)
                continue
            last = self._parse_character()
            if isinstance(first, int) and isinstance(last, int):
                ranges.append((first, last))
            else:
                # In legacy syntax, a hyphen next to a class escape is a literal.
                ranges += [*_to_ranges(first), *_to_ranges(ord("-")), *_to_ranges(last)]
        if not self._flags and any(_includes_surrogates(*bounds) for bounds in ranges):
            raise UntranslatableError
        return _complement(ranges) if is_negated else ranges

    def _parse_character(self) -> int | Ranges:
        """Parse a literal or an escape, as a code point or as the ranges of a class escape."""
        if not self._consume("\\"):
            return ord(self._read_character())
        if match := self._match(_HEX_ESCAPE) or (self._flags and self._match(_CODE_POINT_ESCAPE)):
            code_point = int("".join(match.groups("")), 16)
            if _SURROGATES[0] <= code_point <= _SURROGATES[1]:
                raise UntranslatableError
            return code_point
        if self._match(_NUL_ESCAPE):
            return 0
        character = self._read_character()
        if character in "dsw":
            return _CLASS_ESCAPES[character]
        if character in "DSW":
            return _complement(_CLASS_ESCAPES[character.lower()])
        if character in _CONTROL_ESCAPES:
            return _CONTROL_ESCAPES[character]
        # A backreference, \B, or a property escape, whose meaning depends on the Unicode version.
        if character.isascii() and character.isalnum():
            raise UntranslatableError
        return ord(character)

    def _read_character(self) -> str:
        if self._index == len(self._source):
            raise UntranslatableError
        self._index += 1
        return self._source[self._index - 1]

    def _consume(self, text: str) -> bool:
        is_next = self._source.startswith(text, self._index)
        if is_next:
            self._index += len(text)
        return is_next

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._source, self._index):
            self._index = match.end()
        return match


def _to_ranges(atom: int | Ranges) -> Ranges:
    return [(atom, atom)] if isinstance(atom, int) else atom


def _includes_surrogates(first: int, last: int) -> bool:
    """Return whether a range has a surrogate, or a code point that UTF-16 encodes as two."""
    return last > 0xFFFF or (first <= _SURROGATES[1] and last >= _SURROGATES[0])


def _complement(ranges: Ranges) -> Ranges:
    gaps: Ranges = []
    start = 0
    for first, last in sorted(ranges):
        if first > start:
            gaps.append((start, first - 1))
        start = max(start, last + 1)
    return [*gaps, (start, _MAX_CODE_POINT)] if start <= _MAX_CODE_POINT else gaps


def _format_class(ranges: Ranges) -> str:
    # Rust has no syntax for surrogates, and validated input contains none.
    scalar_ranges = _complement([*_complement(ranges), _SURROGATES])
    if not scalar_ranges:
        return r"[^\x{0}-\x{10FFFF}]"
    return "[" + "".join(rf"\x{{{first:X}}}-\x{{{last:X}}}" for first, last in scalar_ranges) + "]"
