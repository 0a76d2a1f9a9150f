"""Allocates the MCP name of each page tool. A name is never reassigned to a tool of another tab.

A qualified name ends with a hash of its `ToolKey`, so every process resolves it to the same tab.
"""

import hashlib
import re
from collections.abc import Container, Iterable
from typing import NamedTuple

from webmcp_runtime.api.export import portable_name

_SUFFIX_LENGTH = 12
_MAX_STEM_LENGTH = 63 - _SUFFIX_LENGTH
_QUALIFIED_NAME = re.compile(rf".*_[0-9a-f]{{{_SUFFIX_LENGTH}}}")


class ToolKey(NamedTuple):
    """Identifies a tool across reloads. ``frame_selector`` is ``main``, or the origin of a subframe."""

    tab_id: str
    frame_selector: str
    page_name: str


class NameAllocator:
    """Records up to ``capacity`` plain names, and the ``capacity`` most recent qualified names."""

    def __init__(self, reserved_names: Iterable[str], capacity: int = 20_000) -> None:
        self._reserved_names = frozenset(reserved_names)
        self._capacity = capacity
        self._keys_by_plain_name: dict[str, ToolKey] = {}
        self._keys_by_qualified_name: dict[str, ToolKey] = {}

    def get_key(self, name: str) -> ToolKey | None:
        """Return the key that ``name`` was allocated to, even if its tool has been removed."""
        return self._keys_by_plain_name.get(name) or self._keys_by_qualified_name.get(name)

    def allocate(self, key: ToolKey, live_names: Container[str], *, prefers_plain_name: bool = True) -> str:
        """Return a name that is not in ``live_names``, which distinguishes two frames of one origin."""
        name = portable_name(key.page_name)
        if prefers_plain_name and name not in live_names and self.claim_plain_name(name, key):
            return name
        stem, attempt = name[:_MAX_STEM_LENGTH], 0
        while not attempt or name in live_names:
            attempt += 1
            name = f"{stem}_{hashlib.sha256(repr((*key, attempt)).encode()).hexdigest()[:_SUFFIX_LENGTH]}"
        self._keys_by_qualified_name[name] = key
        if len(self._keys_by_qualified_name) > self._capacity:
            del self._keys_by_qualified_name[next(iter(self._keys_by_qualified_name))]
        return name

    def claim_plain_name(self, name: str, key: ToolKey) -> bool:
        """Assign ``name`` to ``key`` if it is available. Return whether ``key`` has it."""
        # A page must not be able to register the qualified name of another tab's tool.
        is_allowed = name not in self._reserved_names and not _QUALIFIED_NAME.fullmatch(name)
        if is_allowed and len(self._keys_by_plain_name) < self._capacity:
            self._keys_by_plain_name.setdefault(name, key)
        return self._keys_by_plain_name.get(name) == key
