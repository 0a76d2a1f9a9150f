"""The page tools that one credential can access, as MCP tools. A tab is reindexed only after it changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import trio

from webmcp_runtime import wire
from webmcp_runtime.api.export import portable_name
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.service.auth.principal import Principal
from webmcp_runtime.service.core.context import Service
from webmcp_runtime.service.mcp.names import NameAllocator, ToolKey
from webmcp_runtime.service.mcp.schemas import ListedSchemas, get_listed_schemas
from webmcp_runtime.service.sessions.first_tab import compute_first_tab_id
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.service.sessions.snapshots import build_tab_snapshot

META_PREFIX = "webmcp-runtime/"
"""The prefix of the runtime's keys in ``_meta``."""

_STANDARD_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_MAX_SUGGESTED_NAMES = 10


@dataclass
class IndexedTool:
    """A live tool with its MCP ``name``. ``frame`` is the ``frame`` argument of a call to it."""

    name: str
    key: ToolKey
    frame: str
    tool: Tool
    max_schema_nodes: int

    @property
    def is_untrusted(self) -> bool:
        return self.tool.annotations.get("untrustedContentHint") is True

    @cached_property
    def schemas(self) -> ListedSchemas:
        return get_listed_schemas(self.tool, self.max_schema_nodes)

    @cached_property
    def definition(self) -> dict[str, Any]:
        """The tool as ``tools/list`` returns it."""
        tool = self.tool
        hints = {key: value for key, value in tool.annotations.items() if isinstance(value, bool)}
        standard_hints = {key: hints[key] for key in _STANDARD_HINTS if key in hints}
        if hints.get("consequentialHint"):
            standard_hints.setdefault("destructiveHint", True)  # Clients request confirmation for this hint.
        metadata = {"tab": self.key.tab_id, "origin": tool.origin, "name": tool.name, "hints": hints}
        description = tool.description
        if self.name != tool.name:
            description += f"\n\n(This is {tool.name} of {tool.origin}, in tab {self.key.tab_id}.)"
        if tool.problem:
            description += f"\n\n({tool.problem})"
            metadata["problem"] = tool.problem
        members = {
            "name": self.name,
            "title": tool.title or None,
            "description": description,
            "inputSchema": self.schemas.input_schema,
            "outputSchema": self.schemas.output_schema,
            "annotations": standard_hints or None,
            "_meta": {META_PREFIX + key: value for key, value in metadata.items()},
        }
        return {key: value for key, value in members.items() if value is not None}


@dataclass
class IndexedTab:
    """A tab's last snapshot. ``tab`` is None for a tab on another node, which pushes its changes."""

    snapshot: wire.TabSnapshot
    tab: LocalTab | None = None
    revision: object = None
    tools: list[IndexedTool] = field(default_factory=list)

    @property
    def is_stale(self) -> bool:
        return self.tab is not None and self.revision != self.tab.get_revision()


class ToolIndex:
    """Maps MCP names to page tools.

    Args:
        is_process_local: The client's connection ends with this process, so any tab can have plain names.

    Attributes:
        tabs: The tabs by id, as of the last `refresh`.
        names: Has the key of each allocated name, even after its tool is removed.
    """

    def __init__(
        self, service: Service, principal: Principal, reserved_names: Iterable[str], *, is_process_local: bool
    ) -> None:
        self._is_process_local = is_process_local
        self._service = service
        self._principal = principal
        self._tools_by_name: dict[str, IndexedTool] = {}
        self._definitions: list[dict[str, Any]] | None = None
        self.names = NameAllocator(reserved_names)
        self.tabs: dict[str, IndexedTab] = {}

    def refresh(self) -> None:
        sessions = self._list_sessions()
        open_tabs = {tab.id: (managed, tab) for managed in sessions for tab in managed.session.tabs}
        for id in self.tabs.keys() - open_tabs.keys():
            if self.tabs[id].tab is not None:
                self._remove_tools(self.tabs.pop(id))
        for id, (managed, tab) in open_tabs.items():
            if (indexed := self.tabs.get(id)) is None or indexed.tab is not tab or indexed.is_stale:
                self._index_tab(build_tab_snapshot(managed, tab), tab)

    def apply_notification(self, method: str, params: Any) -> None:
        """Apply a state notification from another node."""
        if method == "tab":
            snapshot = msgspec.convert(params, wire.TabSnapshot)
            if snapshot.info.state != "closed":
                self._index_tab(snapshot, None)
            elif snapshot.info.id in self.tabs:
                self._remove_tools(self.tabs.pop(snapshot.info.id))

    def list_definitions(self) -> list[dict[str, Any]]:
        """Refresh the index and return the MCP definitions. The same list is returned until they change."""
        self.refresh()
        if self._definitions is None:
            self._definitions = [tool.definition for tab in self.tabs.values() for tool in tab.tools]
        return self._definitions

    def find_tool(self, name: str) -> IndexedTool | None:
        """Return the live tool with the MCP name ``name``."""
        indexed = self._tools_by_name.get(name)
        if indexed is None or self.tabs[indexed.key.tab_id].is_stale:
            self.refresh()
            return self._tools_by_name.get(name)
        return indexed

    def resolve_name(self, name: str) -> tuple[ToolKey, IndexedTool | None]:
        """Return the key of the tool that a call to ``name`` runs, and the tool if it is registered now.

        A plain name that is not listed is assigned to the only tool that has it in its page.

        Raises:
            WebToolError: No open tab has the tool, or several do.
        """
        if indexed := self.find_tool(name):
            return indexed.key, indexed
        if (key := self.names.get_key(name)) is None:
            return self._resolve_plain_name(name)
        if key.tab_id not in self.tabs:
            raise WebToolError(
                "unavailable", f"{name} was a tool of tab {key.tab_id}, which has been closed."
            )
        return key, next((tool for tool in self.tabs[key.tab_id].tools if tool.key == key), None)

    def _resolve_plain_name(self, name: str) -> tuple[ToolKey, IndexedTool]:
        matches = [tool for tool in self._tools_by_name.values() if portable_name(tool.key.page_name) == name]
        # An agent token's plain names are listed for its first tab, so no other tab can have them.
        is_unambiguous = len(matches) == 1 and self._principal.session_id is None
        if is_unambiguous and self.names.claim_plain_name(name, matches[0].key):
            return matches[0].key, matches[0]
        message = f"No open tab has a tool named {name[:128]!r}."
        if matches:
            suggestions = ", ".join(tool.name for tool in matches[:_MAX_SUGGESTED_NAMES])
            message = (
                f"{name!r} is not a listed name. Use the name of the intended tab's tool: {suggestions}."
            )
        raise WebToolError("unavailable", message)

    def _can_list_plain_name(self, key: ToolKey) -> bool:
        """Return whether every process that serves this client would give the plain name to ``key``."""
        if self._is_process_local:
            return True
        session_id = self._principal.session_id
        return bool(
            session_id and (key.tab_id, key.frame_selector) == (compute_first_tab_id(session_id), "main")
        )

    def is_settled(self) -> bool:
        local_tabs = (indexed.tab for indexed in self.tabs.values() if indexed.tab is not None)
        return all(tab.get_toolset_stable_at() <= trio.current_time() for tab in local_tabs)

    def _list_sessions(self) -> list[ManagedSession]:
        directory, principal = self._service.directory, self._principal
        if principal.session_id is None:
            return directory.list_sessions(principal)
        try:  # A direct lookup avoids quadratic time when every session has an agent.
            return [directory.get_session(principal, principal.session_id)]
        except WebToolError:
            return []

    def _remove_tools(self, indexed_tab: IndexedTab) -> None:
        self._definitions = None
        for indexed in indexed_tab.tools:
            del self._tools_by_name[indexed.name]

    def _index_tab(self, snapshot: wire.TabSnapshot, tab: LocalTab | None) -> None:
        indexed_tab = self.tabs.setdefault(snapshot.info.id, IndexedTab(snapshot))
        indexed_tab.snapshot = snapshot
        indexed_tab.tab = tab
        indexed_tab.revision = tab and tab.get_revision()
        if snapshot.tools is None and snapshot.problem is None:
            return
        self._remove_tools(indexed_tab)
        previous_names = {(indexed.key, indexed.frame): indexed.name for indexed in indexed_tab.tools}
        tools: dict[tuple[ToolKey, str], Tool] = {}
        for tool in snapshot.tools or ():
            is_main_frame = tool.frame == snapshot.top_frame
            selector, frame = ("main", "main") if is_main_frame else (tool.origin, tool.frame)
            tools[ToolKey(snapshot.info.id, selector, tool.name), frame] = tool
        max_schema_nodes = self._service.config.limits.schema_nodes
        indexed_tab.tools = []
        # Existing tools are indexed first, so that a new tool cannot take one of their names.
        for key, frame in sorted(tools, key=lambda identity: identity not in previous_names):
            name = previous_names.get((key, frame)) or self.names.allocate(
                key, self._tools_by_name, prefers_plain_name=self._can_list_plain_name(key)
            )
            self._tools_by_name[name] = IndexedTool(name, key, frame, tools[key, frame], max_schema_nodes)
            indexed_tab.tools.append(self._tools_by_name[name])
        indexed_tab.tools.sort(key=lambda indexed: indexed.name)
