"""Handles ``tools/call``, for page tools and for the four generic tools that are always listed.

The docstrings of the argument structs are the generic tools' descriptions, which models read.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from webmcp_runtime import wire
from webmcp_runtime.api.catalog_file import CatalogFile
from webmcp_runtime.errors import WebToolError, WebToolInputError
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.service.auth.principal import OWNER_ROLES, Role
from webmcp_runtime.service.core.context import RequestContext
from webmcp_runtime.service.egress.policy import normalize_web_url
from webmcp_runtime.service.errors import (
    create_bad_request_error,
    create_forbidden_error,
    create_not_found_error,
)
from webmcp_runtime.service.mcp import results
from webmcp_runtime.service.mcp.index import IndexedTab, IndexedTool, ToolIndex
from webmcp_runtime.service.mcp.notifications import ListChangeNotifier
from webmcp_runtime.service.mcp.results import ToolResult
from webmcp_runtime.service.operations.dispatch import execute_operation
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.origins import get_origin_or_opaque

_SETTLE_TIMEOUT_SECONDS = 5.0
_MAX_DETAILED_TOOLS = 100

_TabId = Annotated[str, Meta(max_length=256, description="A tab's id, from webmcp_list or webmcp_open.")]
_Timeout = Annotated[float, Meta(gt=0, le=3_600, description="How many seconds to wait.")]


# Optional fields default to UNSET, because None puts a union in the schema, which some model APIs reject.
class _OpenArguments(wire.Request, kw_only=True):
    """Open an http or https page in a new tab, and get the tools that it offers. With `tab`, load the URL
    in that tab instead, or do an `action` there. With `session`, the new tab shares that session's logins."""

    url: wire.Url | UnsetType = UNSET
    tab: _TabId | UnsetType = UNSET
    action: Literal["reload", "back", "forward"] | UnsetType = UNSET
    session: wire.Name | UnsetType = UNSET
    timeout: _Timeout | UnsetType = UNSET


class _ListArguments(wire.Request, kw_only=True):
    """List the open tabs and the tools that their pages offer now, with input schemas. Pages change their
    tools over time, so this can include tools that are not in your own list."""

    tab: _TabId | UnsetType = UNSET


class _CallArguments(wire.Request, kw_only=True):
    """Call any tool from webmcp_list. `tool` is its `name`. Or give `tab`, and the page's own name for the
    tool, with `frame` if several frames have it."""

    tool: wire.Name
    input: dict[str, Any] = msgspec.field(default_factory=dict)
    tab: _TabId | UnsetType = UNSET
    frame: wire.Name | UnsetType = UNSET
    timeout: _Timeout | UnsetType = UNSET


class _CloseArguments(wire.Request, kw_only=True):
    """Close a tab. Unsaved data in its page is lost."""

    tab: _TabId


GENERIC_TOOLS: dict[str, tuple[type[wire.Request], dict[str, bool]]] = {
    "webmcp_open": (_OpenArguments, {"openWorldHint": True}),
    "webmcp_list": (_ListArguments, {"readOnlyHint": True, "openWorldHint": False}),
    "webmcp_call": (_CallArguments, {"openWorldHint": True}),
    "webmcp_close": (_CloseArguments, {"destructiveHint": True, "openWorldHint": False}),
}


def build_generic_definitions(role: Role) -> list[dict[str, Any]]:
    definitions = []
    for name, (arguments_type, hints) in GENERIC_TOOLS.items():
        if arguments_type is not _CloseArguments or role in OWNER_ROLES:
            schema = msgspec.json.schema(arguments_type)["$defs"][arguments_type.__name__]
            del schema["title"]
            description = " ".join(schema.pop("description").split())
            for subschema in schema["properties"].values():
                if "enum" in subschema:
                    subschema["type"] = "string"
            definitions.append(
                {"name": name, "description": description, "inputSchema": schema, "annotations": hints}
            )
    return definitions


@dataclass(frozen=True)
class TabDefaults:
    """The defaults for tabs that ``webmcp_open`` opens.

    Attributes:
        session_id: The egress-filtered session that the tabs share. If None, each tab gets a new session.
        timeout: Seconds for a page load or a call, unless the agent sets ``timeout``.
    """

    session_id: str | None = None
    catalog: CatalogFile | None = None
    timeout: float = DEFAULT_TIMEOUT


class ToolCallHandler:
    """Executes one credential's tool calls as operations. Its results never contain tokens."""

    def __init__(self, index: ToolIndex, notifier: ListChangeNotifier, defaults: TabDefaults) -> None:
        self._index = index
        self._notifier = notifier
        self._defaults = defaults
        self._created_session_ids: set[str] = set()

    async def call_tool(self, context: RequestContext, name: str, input: dict[str, Any]) -> ToolResult:
        try:
            if name not in GENERIC_TOOLS:
                return await self._call_by_name(context, name, input, self._defaults.timeout, is_typed=True)
            try:
                arguments = msgspec.convert(input, GENERIC_TOOLS[name][0])
            except msgspec.ValidationError as error:
                raise WebToolInputError.for_tool(name, f"{str(error)[:500]}.") from None
            match arguments:
                case _OpenArguments():
                    return await self._handle_open(context, arguments)
                case _ListArguments():
                    await execute_operation(context, "sessions.list", wire.Request())
                    return self._describe_tabs(arguments.tab or None)
                case _CallArguments():
                    return await self._handle_call(context, arguments)
            assert isinstance(arguments, _CloseArguments)
            return await self._handle_close(context, arguments.tab)
        except WebToolError as error:
            return results.build_error_result(error)

    def get_progress_message(self, context: RequestContext, name: str, input: dict[str, Any]) -> str:
        """Describe the state of a pending call. Only this node's tabs report a wait for the user."""
        tab_id, tool_name = (input.get("tab"), input.get("tool")) if name == "webmcp_call" else (None, name)
        key = self._index.names.get_key(str(tool_name))
        if key is not None and tab_id in (None, key.tab_id):
            tab_id, tool_name = key.tab_id, key.page_name
        with suppress(WebToolError):
            managed, tab = context.service.directory.get_tab(context.principal, str(tab_id))
            approvals = (approval for approval, _ in managed.approvals.pending.values())
            if any((approval.tab, approval.tool) == (tab_id, tool_name) for approval in approvals):
                return "Waiting for the user to approve the call."
            if any(call.tool_name == tool_name for call in tab.list_waiting_calls()):
                return "Waiting for the user to act in the page."
        return "The call is in progress."

    async def _handle_call(self, context: RequestContext, arguments: _CallArguments) -> ToolResult:
        name, input, timeout = arguments.tool, arguments.input, arguments.timeout or self._defaults.timeout
        if not arguments.tab:
            if arguments.frame:
                raise create_bad_request_error("frame requires tab")
            return await self._call_by_name(context, name, input, timeout, is_typed=False)
        self._index.refresh()
        tools, frame = self._list_tools(arguments.tab), arguments.frame or None
        indexed = next((tool for tool in tools if tool.key.page_name == name), None)
        # An agent may pass the MCP name together with the tab.
        if indexed is None and (indexed := next((tool for tool in tools if tool.name == name), None)):
            name, frame = indexed.tool.name, frame or indexed.frame
        call = wire.Call(
            tab=arguments.tab, tool=name, frame=frame, input=input, timeout=timeout, source="chat"
        )
        return await self._execute_call(context, call, indexed, is_typed=False)

    async def _call_by_name(
        self, context: RequestContext, name: str, input: dict[str, Any], timeout: float, *, is_typed: bool
    ) -> ToolResult:
        # A missing tool may belong to a page that is loading. The tab waits for it, or reports why it cannot.
        (tab_id, frame_selector, page_name), indexed = self._index.resolve_name(name)
        frame = indexed.frame if indexed else frame_selector
        call = wire.Call(tab=tab_id, tool=page_name, frame=frame, input=input, timeout=timeout, source="chat")
        return await self._execute_call(context, call, indexed, is_typed=is_typed)

    async def _execute_call(
        self, context: RequestContext, call: wire.Call, indexed: IndexedTool | None, *, is_typed: bool
    ) -> ToolResult:
        """Call a page tool. ``is_typed`` is true if the client validates the result against its schema."""
        schemas = indexed.schemas if indexed and is_typed and indexed.schemas.output_schema else None
        tools_before = self._list_tools(call.tab)
        try:
            result: wire.Result = await execute_operation(context, "tabs.call", call)
        except WebToolError as error:
            if error.may_have_run and indexed and indexed.is_untrusted:
                return results.mark_untrusted(results.build_error_result(error, is_structured=False))
            return results.build_error_result(error, is_structured=schemas is None)
        if result.tools_added or result.tools_changed or result.tools_removed:
            self._index.refresh()
            await self._notifier.notify_if_changed()
        tool_result = results.build_success_result(result, schemas)
        if effects := results.record_effects(result, tools_before, self._list_tools(call.tab)):
            tool_result["content"].append(results.build_text_block(effects))
        return tool_result

    def _list_tools(self, tab_id: str) -> list[IndexedTool]:
        indexed_tab = self._index.tabs.get(tab_id)
        return [] if indexed_tab is None else indexed_tab.tools

    async def _handle_open(self, context: RequestContext, arguments: _OpenArguments) -> ToolResult:
        if bool(arguments.url) == bool(arguments.action) or (arguments.action and not arguments.tab):
            raise create_bad_request_error("Set url, or set tab and action")
        if arguments.tab and arguments.session:
            raise create_bad_request_error("Set tab or session, not both")
        try:
            url = normalize_web_url(arguments.url) if arguments.url else None
        except ValueError as error:
            raise create_bad_request_error(error) from None
        tab_id = await self._load_page(context, arguments, url)
        wait_request = wire.Wait(tab=tab_id, timeout=_SETTLE_TIMEOUT_SECONDS)
        try:
            await execute_operation(context, "tabs.wait", wait_request)
        except WebToolError as error:
            if error.code not in ("unavailable", "overloaded"):  # The tab is open, so the agent needs its id.
                raise
        await self._notifier.notify_if_changed()
        return self._describe_tabs(tab_id)

    async def _load_page(self, context: RequestContext, arguments: _OpenArguments, url: str | None) -> str:
        """Navigate a tab, open a tab or open a session, as ``arguments`` require. Return the tab's id."""
        timeout, catalog = arguments.timeout or self._defaults.timeout, self._defaults.catalog
        session_id = arguments.session or context.principal.session_id or self._defaults.session_id
        self._index.refresh()
        if arguments.tab:
            self._check_can_load(context, self._get_tab(arguments.tab).snapshot.info.session, url)
            action = arguments.action or None
            navigation = wire.Navigate(tab=arguments.tab, url=url, action=action, timeout=timeout)
            await execute_operation(context, "tabs.navigate", navigation)
            return arguments.tab
        if session_id:
            self._check_can_load(context, session_id, url)
            new_tab = wire.NewTab(session=session_id, url=url, catalog=catalog, timeout=timeout)
            tab: wire.TabInfo = await execute_operation(context, "tabs.create", new_tab)
            return tab.id
        self._created_session_ids &= {tab.snapshot.info.session for tab in self._index.tabs.values()}
        new_session = wire.NewSession(url=url, egress=[], catalog=catalog, timeout=timeout)
        session: wire.SessionInfo = await execute_operation(context, "sessions.create", new_session)
        self._created_session_ids.add(session.id)
        return session.tabs[0].id

    def _check_can_load(self, context: RequestContext, session_id: str, url: str | None) -> None:
        principal, snapshots = context.principal, self._list_snapshots(session_id)
        if snapshots:
            is_filtered = snapshots[0].guarded
        else:
            is_filtered = context.service.directory.get_session(principal, session_id).is_egress_filtered
        if is_filtered:
            return
        # In an unfiltered session, an agent token may load only the origins that are already open. The
        # operator's key may load nothing, because it can access every session.
        open_origins = {snapshot.top_origin for snapshot in snapshots}
        if principal.role == "operator" or (url and get_origin_or_opaque(url) not in open_origins):
            raise create_forbidden_error(
                "The session's pages can reach private addresses, so an agent cannot load this URL in it. "
                "Use a session that was opened with egress, or omit tab and session to open a new one."
            )

    async def _handle_close(self, context: RequestContext, tab_id: str) -> ToolResult:
        self._index.refresh()
        session_id = self._get_tab(tab_id).snapshot.info.session
        is_last_tab = len(self._list_snapshots(session_id)) == 1
        await execute_operation(context, "tabs.delete", wire.TabRef(tab=tab_id))
        if session_id in self._created_session_ids and is_last_tab:
            await execute_operation(context, "sessions.delete", wire.SessionRef(session=session_id))
        await self._notifier.notify_if_changed()
        return {"content": [results.build_text_block(f"Closed tab {tab_id}.")]}

    def _get_tab(self, tab_id: str) -> IndexedTab:
        if tab_id not in self._index.tabs:
            raise create_not_found_error("tab", tab_id)
        return self._index.tabs[tab_id]

    def _list_snapshots(self, session_id: str) -> list[wire.TabSnapshot]:
        return [tab.snapshot for tab in self._index.tabs.values() if tab.snapshot.info.session == session_id]

    def _describe_tabs(self, tab_id: str | None) -> ToolResult:
        self._index.refresh()
        tabs = list(self._index.tabs.values()) if tab_id is None else [self._get_tab(tab_id)]
        is_detailed = tab_id is not None or sum(len(tab.tools) for tab in tabs) <= _MAX_DETAILED_TOOLS
        report: dict[str, Any] = {"tabs": [_describe_tab(tab, is_detailed=is_detailed) for tab in tabs]}
        if not tabs:
            report["next"] = "No tab is open. Open a page with webmcp_open."
        elif not is_detailed:
            report["next"] = "These are names only. Set tab to get its tools' descriptions and schemas."
        return {
            "content": [results.build_text_block(encode_json(report).decode())],
            "structuredContent": report,
        }


def _describe_tab(tab: IndexedTab, *, is_detailed: bool) -> dict[str, Any]:
    info, problem = tab.snapshot.info, tab.snapshot.problem
    tools = [_describe_tool(indexed) if is_detailed else {"name": indexed.name} for indexed in tab.tools]
    members = {"id": info.id, "session": info.session, "url": info.url, "state": info.state, "tools": tools}
    return members | {"problem": problem.message} if problem else members


def _describe_tool(indexed: IndexedTool) -> dict[str, Any]:
    tool = indexed.tool
    members = {
        "name": indexed.name,
        "page_name": None if tool.name == indexed.name else tool.name,
        "description": tool.description,
        "input_schema": indexed.definition["inputSchema"],
        "problem": tool.problem,
        "annotations": tool.annotations,
        "origin": tool.origin,
        "frame": None if indexed.frame == "main" else indexed.frame,
    }
    return {key: value for key, value in members.items() if value}
