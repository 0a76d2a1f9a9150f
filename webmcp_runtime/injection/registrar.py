"""Keeps the defined tools of one document registered in the browser and in the document's toolset."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from webmcp_runtime.api.base_tab import BaseTab
from webmcp_runtime.api.catalog import AnyTool, Catalog
from webmcp_runtime.api.matching import get_route_path
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.errors import CdpError
from webmcp_runtime.injection.inbound_calls import InboundCalls
from webmcp_runtime.injection.lane import DefinedToolLane
from webmcp_runtime.lanes.registered_tool import DispatchInfo
from webmcp_runtime.model.signature import parse_signature
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.page import Page
from webmcp_runtime.scheduler.core import Batch
from webmcp_runtime.util.json import decode_json, encode_json

_CHROMIUM_DUPLICATE_NAME_ERROR = "Duplicate tool name"
_decode_message = msgspec.json.Decoder(tuple[str, int, str, str]).decode


class ToolRegistrar:
    """Applies the difference between a document's catalogs and its registered tools.

    The browser's registry holds a stub in the isolated world for each tool. The stub forwards the page's
    calls to `InboundCalls`, so they enter the same queues as the runtime's calls.
    """

    def __init__(
        self, page: Page, document: Document, tab: BaseTab, list_catalogs: Callable[[Document], list[Catalog]]
    ) -> None:
        self._page = page
        self._document = document
        self._toolset = document.toolset
        self._list_catalogs = list_catalogs
        self._lane = DefinedToolLane(page.services, document, tab, self._find_tool, self._on_call_ended)
        self._inbound_calls = InboundCalls(page, document)
        self._registered_tools: dict[str, AnyTool] = {}
        self._pending_additions: dict[str, AnyTool] = {}
        self._rejected_keys: dict[str, str] = {}
        # For each name that the site owns, whether the toolset has had the site's tool.
        self._conflicts: dict[str, bool] = {}
        self._route_path = ""  # No URL has this path, so the first `sync_if_stale` starts a sync.
        self._is_stale = False
        self._has_deferred_removals = False
        self.is_syncing = False

    def sync_if_stale(self) -> None:
        """Start a sync if the route has changed, or the site has unregistered a conflicting name."""
        is_stale = self._route_path != get_route_path(self._document.url)
        for name, was_listed in list(self._conflicts.items()):
            if self._toolset.has_tool(name):
                self._conflicts[name] = True
            elif was_listed:
                del self._conflicts[name]
                is_stale = True
        if is_stale:
            self.start_sync()

    def start_sync(self) -> None:
        """Update the registrations in the background. ``is_syncing`` is true until they are current."""
        self._route_path = get_route_path(self._document.url)
        self._is_stale = True
        if not self.is_syncing:
            self.is_syncing = True
            self._page.state.start_discovery(self._sync_tools)

    def receive_message(self, message: str) -> None:
        """Handle a message from ``registrar.js``."""
        try:
            kind, call_id, name, input_json = decode_json(message, _decode_message)
        except ValueError:
            return
        if kind in ("begin", "end"):
            self._document.discovery.on_defined = self._on_registered if kind == "begin" else None
        elif kind == "conflict":
            self._registered_tools.pop(name, None)
            self._report_conflict(name)
        elif kind == "cancel":
            self._inbound_calls.cancel_call(call_id)
        elif kind == "call":
            entry = self._find_tool(name) if name in self._registered_tools else None
            scripts = filter(self.is_running_in_page, self._lane.calls)
            callers = [batch for batch in scripts if batch.job.name != name]
            self._inbound_calls.start_call(call_id, name, input_json, entry[0] if entry else None, callers)

    def is_running_in_page(self, batch: Batch) -> bool:
        return batch in self._lane.calls and self._lane.calls[batch].is_running_in_page

    def close(self, reason: str, *, is_final: bool) -> list[Batch]:
        # A Python tool that navigates its own tab outlives the document in which it was called.
        unfinished = (batch for batch in self._lane.calls if not batch.is_finished)
        return [batch for batch in unfinished if is_final or not batch.survives_navigation]

    def _find_tool(self, name: str) -> tuple[Catalog, AnyTool] | None:
        for catalog in self._list_catalogs(self._document):
            if (tool := catalog.get(name)) is not None and tool.matches_path(self._route_path):
                return catalog, tool
        return None

    def _on_call_ended(self) -> None:
        if self._has_deferred_removals:
            self.start_sync()

    async def _sync_tools(self) -> None:
        with suppress(CdpError):
            while self._is_stale and not self._document.is_closed:
                self._is_stale = False
                additions, removals = self._compute_changes()
                if additions or removals:
                    await self._apply_changes(additions, removals)
        self.is_syncing = False

    def _compute_changes(self) -> tuple[dict[str, AnyTool], list[str]]:
        """Return the tools to register and the names to unregister. Apply changes that need no command."""
        # In reverse, so that the first catalog's tool overwrites others of the same name.
        tools = (tool for catalog in reversed(self._list_catalogs(self._document)) for tool in catalog.tools)
        desired_tools = {tool.id: tool for tool in tools if tool.matches_path(self._route_path)}
        additions = {}
        for name, tool in desired_tools.items():
            old = self._registered_tools.get(name)
            if old is not None and (old.digest, old.exposed_to) == (tool.digest, tool.exposed_to):
                if old.registration_key != tool.registration_key:
                    self._add_to_toolset(tool)
            elif old is None and self._toolset.is_live(name):
                self._report_conflict(name)
            elif self._rejected_keys.get(name) != tool.registration_key:
                additions[name] = tool
        removals = self._registered_tools.keys() - desired_tools.keys()
        deferred_removals = removals & {batch.job.name for batch in self._lane.calls}
        self._has_deferred_removals = bool(deferred_removals)
        return additions, list(removals - deferred_removals)

    async def _apply_changes(self, additions: dict[str, AnyTool], removals: list[str]) -> None:
        self._pending_additions = dict(additions)
        for name in removals:
            del self._registered_tools[name]
        entries = [
            (parse_signature(tool.signature).to_mcp_tool(), tool.exposed_to) for tool in additions.values()
        ]
        scope = DomScope(self._document)
        rejections = await scope.call("registrar.applyChanges", encode_json(entries).decode(), removals)
        if self._document.is_closed:
            return
        if rejections is None:
            # The document has no native WebMCP API, so only the runtime's callers can use the tools.
            for tool in additions.values():
                self._add_to_toolset(tool)
            for name in removals:
                self._toolset.schedule_removal(name)
        for name, reason in rejections or ():
            self._registered_tools.pop(name, None)
            if _CHROMIUM_DUPLICATE_NAME_ERROR in reason:
                self._report_conflict(name)
            else:
                self._rejected_keys[name] = additions[name].registration_key
                self._page.events.publish("tool.refused", name, self._document.frame, reason=reason)

    def _on_registered(self, name: str) -> None:
        if name in self._pending_additions:
            self._add_to_toolset(self._pending_additions.pop(name))

    def _add_to_toolset(self, tool: AnyTool) -> None:
        self._registered_tools[tool.id] = tool
        self._conflicts.pop(tool.id, None)
        info = DispatchInfo(self._lane, "runtime", b"", self._document.world, "defined", dialect=tool.dialect)
        info.output_schema = tool.output_json_schema
        info.exposed_to = tool.exposed_to
        self._toolset.add_canonical_tool(tool.id, tool.signature.encode(), tool.digest, info)

    def _report_conflict(self, name: str) -> None:
        if name not in self._conflicts:
            self._conflicts[name] = self._toolset.has_tool(name)
            self._page.events.publish("tool.conflict", name, self._document.frame)
