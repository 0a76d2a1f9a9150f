"""The runtime's shared definitions, with a reference count for each."""

from collections import Counter

from webmcp_runtime.model.definition import Definition
from webmcp_runtime.model.options import Limits


class DefinitionRegistry:
    """Definitions by digest. A definition and its compiled validator are kept while a tool refers to it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._definitions: dict[str, Definition] = {}
        self._reference_counts = Counter[str]()

    def acquire(self, signature: bytes, digest: str) -> Definition:
        """Add a reference to the definition of ``signature``, and return that definition."""
        if digest not in self._definitions:
            self._definitions[digest] = Definition(signature, digest, self._limits)
        self._reference_counts[digest] += 1
        return self._definitions[digest]

    def release(self, digest: str) -> None:
        """Remove a reference that `acquire` added."""
        self._reference_counts[digest] -= 1
        if not self._reference_counts[digest]:
            del self._definitions[digest], self._reference_counts[digest]

    def __len__(self) -> int:
        return len(self._definitions)

    def count_references(self) -> int:
        return self._reference_counts.total()
