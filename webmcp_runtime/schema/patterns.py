"""The patterns of one schema: which are valid JavaScript, and which can be matched in this process."""

import re
from typing import NamedTuple

from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.ecmascript import compile_pattern
from webmcp_runtime.schema.translation import UntranslatableError, translate_pattern

# Compiling runs on the event loop, so each schema has a budget. Patterns that exceed it are deferred.
_MAX_PATTERN_STATES = 1_000
_MAX_SCHEMA_STATES = 5_000
_MAX_PATTERN_PARSE_COST = 4_000
_MAX_SCHEMA_PARSE_COST = 20_000
_PROPERTY_ESCAPE_PARSE_COST = 200
_CASE_FOLDING_FACTOR = 10
_IGNORE_CASE_MODIFIER = re.compile(r"\(\?[ms]{0,2}i")
# HTML matches the whole value, and does not apply the pattern to an empty value. In a `multiple` email
# field it matches each address. The schema does not mark such a field, so the form checks an address list.
_FORM_TEMPLATE = "^(?:{}||[^@]*@[^,]*,.*)$"


class CompiledPattern(NamedTuple):
    """``source`` is JavaScript if the pattern ``is_deferred``, and otherwise in Rust's syntax."""

    source: str
    is_deferred: bool


class PatternCompiler:
    """Translates each distinct pattern of a schema once.

    Attributes:
        flags: The JavaScript flags to try, in order. A pattern uses the first under which it compiles.
        sources: The original of each translated pattern.
        steps_per_character: The worst-case matching cost of each translated pattern.
    """

    def __init__(self, dialect: Dialect) -> None:
        self._is_form = dialect is Dialect.FORM
        self._patterns: dict[str, CompiledPattern | str] = {}
        self._state_count = 0
        self._parse_cost = 0
        self.flags = ["v"] if self._is_form else ["u", ""]
        self.sources: dict[str, str] = {}
        self.steps_per_character: dict[str, int] = {}

    def compile(self, source: object) -> CompiledPattern:
        """Raises ``ValueError`` if ``source`` is not a JavaScript regular expression."""
        if not isinstance(source, str):
            raise ValueError("it must be a string")
        if source not in self._patterns:
            try:
                self._patterns[source] = self._compile_uncached(source)
            except ValueError as error:
                self._patterns[source] = f"{source[:100]!r} is not a JavaScript regular expression ({error})"
        pattern = self._patterns[source]
        if isinstance(pattern, str):
            raise ValueError(pattern)
        return pattern

    def _compile_uncached(self, source: str) -> CompiledPattern:
        effective_source = _FORM_TEMPLATE.format(source) if self._is_form else source
        deferred = CompiledPattern(effective_source, is_deferred=True)
        parse_cost = len(source) + _PROPERTY_ESCAPE_PARSE_COST * source.lower().count("\\p{")
        if _IGNORE_CASE_MODIFIER.search(source):
            parse_cost *= _CASE_FOLDING_FACTOR
        if parse_cost > min(_MAX_PATTERN_PARSE_COST, _MAX_SCHEMA_PARSE_COST - self._parse_cost):
            return deferred
        self._parse_cost += parse_cost
        _, flags = compile_pattern(source, self.flags)
        try:
            translation = translate_pattern(effective_source, flags)
        except UntranslatableError:
            return deferred
        if translation.state_count > min(_MAX_PATTERN_STATES, _MAX_SCHEMA_STATES - self._state_count):
            return deferred
        self._state_count += translation.state_count
        self.sources[translation.source] = source
        self.steps_per_character[translation.source] = translation.steps_per_character
        return CompiledPattern(translation.source, is_deferred=False)
