"""Builds a document's toolset from the browser's WebMCP events and the reports of page scripts."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from webmcp_runtime.cdp.messages import BrowserTool, RemovedTool
from webmcp_runtime.cdp.world import IsolatedWorld
from webmcp_runtime.errors import CdpError
from webmcp_runtime.lanes.direct import DirectLane, RawToolDefinition
from webmcp_runtime.lanes.forms import FormLane
from webmcp_runtime.lanes.native import NativeLane, encode_native_address
from webmcp_runtime.lanes.registered_tool import DispatchInfo
from webmcp_runtime.page.state import TabState
from webmcp_runtime.page.toolset import Toolset
from webmcp_runtime.util.json import decode_json, encode_json
from webmcp_runtime.util.resources import load_script

_ANNOTATION_NAMES = {
    "readOnly": "readOnlyHint",
    "untrustedContent": "untrustedContentHint",
    "consequential": "consequentialHint",
}


class _ListedTool(RawToolDefinition, rename="camel"):
    """A tool as ``list_tools.js`` returns it. ``autosubmit`` is None unless it is a form."""

    autosubmit: bool | None = None


_decode_listed_tool = msgspec.json.Decoder(_ListedTool).decode


class Discovery:
    """Maintains a document's toolset. The browser decides which tools exist, and page scripts add details.

    Attributes:
        direct: None until the document has a main execution context, and under ``dispatch="native"``.
        on_defined: Set while defined tools are registered. It receives each name that the browser accepts.
    """

    def __init__(
        self, tab: TabState, frame: str, origin: str, native: NativeLane, world: IsolatedWorld
    ) -> None:
        self._tab = tab
        self._limits = tab.services.limits
        self._frame = frame
        self._native = native
        self._world = world
        self._incomplete_tools: dict[str, BrowserTool] = {}
        self._names_by_id: dict[str, str] = {}
        self._is_reading = False
        self._is_closed = False
        self.toolset = Toolset(tab, frame, origin, self._incomplete_tools.__contains__)
        self.forms = FormLane(tab, native, world)
        self.direct: DirectLane | None = None
        self.on_defined: Callable[[str], None] | None = None

    def on_added(self, tool: BrowserTool) -> None:
        if tool.tool_id is not None and len(self._names_by_id) < 2 * self._limits.tools_per_frame:
            self._names_by_id[str(tool.tool_id)] = tool.name
        if self.on_defined is not None:
            self.on_defined(tool.name)
            return
        is_form = tool.backend_node_id is not None
        is_complete = not is_form and tool.input_schema is not None
        definition = self.direct and self.direct.pending_definitions.pop(tool.name, None)
        if self.direct and definition and not is_form:
            address = b"%b,%d" % (encode_json(tool.name), definition.version)
            self.toolset.add_tool(definition, DispatchInfo(self.direct, "direct", address, self._world))
        elif is_complete or len(self._incomplete_tools) >= self._limits.tools_per_frame:
            self._add_native_tool(tool, None)
        else:
            # CDP omits a form's title, and any schema whose non-ASCII characters are all Latin-1.
            self._incomplete_tools[tool.name] = tool
            if not self._is_reading:
                self._is_reading = True
                self._tab.start_discovery(self._complete_definitions)

    def on_removed(self, tool: RemovedTool) -> None:
        name = self._names_by_id.pop(str(tool.tool_id), tool.name or "")
        self._incomplete_tools.pop(name, None)
        self.toolset.schedule_removal(name)

    def on_polyfill_change(self, name: str, is_registered: bool) -> None:
        """Handle the polyfill's equivalent of the browser's ``toolsAdded`` and ``toolsRemoved`` events."""
        if not is_registered:
            self.toolset.schedule_removal(name)
        elif self.direct is not None and name in self.direct.pending_definitions:
            self.on_added(BrowserTool(name, self._frame))

    async def list_existing_tools(self) -> None:
        """Add the tools that were registered before ``WebMCP.enable``, which the browser does not replay."""
        for name, listed in (await self._read_tools(None)).items():
            if self._is_closed or self.toolset.is_live(name) or name in self._incomplete_tools:
                continue
            tool = BrowserTool(name, self._frame, listed.description, annotations=listed.annotations)
            if listed.autosubmit is not None:
                tool.annotations = {"autosubmit": True} if listed.autosubmit else None
                tool.backend_node_id = 0  # It is a form, whose node is unknown.
                self._add_native_tool(tool, listed)
            elif self.direct is not None and name in self.direct.pending_definitions:
                self.on_added(tool)
            else:
                self._add_native_tool(tool, listed)

    def close(self, reason: str) -> None:
        self._is_closed = True
        self._incomplete_tools.clear()
        self.toolset.close(reason)

    async def _complete_definitions(self) -> None:
        while requested := dict(self._incomplete_tools):
            listed = await self._read_tools(list(requested))
            for name, tool in requested.items():
                if self._incomplete_tools.get(name) is tool:
                    self._add_native_tool(self._incomplete_tools.pop(name), listed.get(name))
        self._is_reading = False

    async def _read_tools(self, names: list[str] | None) -> dict[str, _ListedTool]:
        listed = {}
        with suppress(CdpError):
            script = load_script("page/list_tools.js")
            for text in await self._world.call(script, names, self._limits.definition_bytes):
                with suppress(msgspec.DecodeError, RecursionError):
                    tool = decode_json(text, _decode_listed_tool)
                    listed[tool.name] = tool
        return listed

    def _add_native_tool(self, tool: BrowserTool, listed: _ListedTool | None) -> None:
        hints = {
            _ANNOTATION_NAMES.get(key, key): value
            for key, value in (tool.annotations or {}).items()
            if value or key != "debugging"
        }
        schema = (listed or tool).input_schema
        definition = RawToolDefinition(tool.name, tool.description, None, schema, tool.output_schema, hints)
        info = DispatchInfo(self._native, "native", encode_native_address(tool), self._world)
        if tool.backend_node_id is not None:
            definition.title = listed.title if listed else None
            info.lane, info.kind = self.forms, "form"
            info.needs_manual_submit = not hints.get("autosubmit")
            info.backend_node_id = tool.backend_node_id
        self.toolset.add_tool(definition, info)
