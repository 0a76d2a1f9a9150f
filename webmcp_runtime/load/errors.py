"""The exceptions of a load test, and the collection of a scenario's validation errors."""

import difflib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class LoadError(Exception):
    """A load test could not start."""


class ScenarioError(LoadError):
    """A scenario is invalid.

    Attributes:
        problems: A ``(location, message)`` pair for each error. A location is a path such as
            ``journeys[1].weight``, with indexes from 1, or is empty for an error in the whole file.
    """

    def __init__(self, source: str, problems: list[tuple[str, str]]) -> None:
        lines = [f"{location}: {message}" if location else message for location, message in problems]
        heading = f"{source} has {len(lines)} errors:" if len(lines) > 1 else f"{source} has 1 error:"
        super().__init__("\n".join([heading, *lines]))
        self.problems = problems


class ValidationErrors(dict[str, str]):
    """Error messages by location."""

    def add(self, location: str, message: str) -> None:
        """Record an error, unless it may result from an earlier error at or below ``location``."""
        if not any(f"{earlier}.".startswith(f"{location}.") for earlier in self):
            self[location] = message

    def require(self, condition: object, location: str, message: str) -> None:
        if not condition:
            self.add(location, message)

    def require_range(self, value: float, minimum: float, maximum: float, location: str) -> None:
        if not minimum <= value <= maximum:
            self.add(location, f"Must be from {minimum:,} to {maximum:,}, got {value}.")

    @contextmanager
    def capture(self, location: str) -> Iterator[None]:
        """Record a parsing or lookup exception of the block as an error at ``location``."""
        try:
            yield
        except (ValueError, LookupError, re.error) as error:
            self.add(location, str(error))


def suggest_name(name: str, valid_names: Collection[str]) -> str:
    """Return a sentence with the closest match for ``name``, or with the valid names if none is close."""
    if matches := difflib.get_close_matches(name.lower(), valid_names, 1):
        return f"Did you mean {matches[0]!r}?"
    return f"Valid names: {', '.join(sorted(valid_names)[:20]) or 'none'}."
