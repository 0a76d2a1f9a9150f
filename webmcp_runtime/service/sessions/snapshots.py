"""Converts a tab's state to the structs that clients receive."""

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.service.sessions.session import ManagedSession


def describe_tab(tab: LocalTab) -> wire.TabInfo:
    opener_id = tab.opener.id if tab.opener else None
    return wire.TabInfo(id=tab.id, session=tab.session.id, url=tab.url, state=tab.state, opener=opener_id)


def filter_allowed_tools(managed: ManagedSession, tools: list[Tool]) -> list[Tool]:
    return [tool for tool in tools if managed.tenant is None or managed.tenant.is_origin_allowed(tool.origin)]


def list_page_errors(tab: LocalTab) -> list[wire.PageErrorInfo]:
    return [wire.PageErrorInfo(**error._asdict()) for error in tab.errors()]


def build_tab_snapshot(
    managed: ManagedSession, tab: LocalTab, *, include_tools: bool = True
) -> wire.TabSnapshot:
    revision = tab.get_revision()
    snapshot = wire.TabSnapshot(
        info=describe_tab(tab),
        top_origin=revision.top_origin,
        top_frame=revision.top_frame,
        safe_url=revision.safe_url,
        guarded=managed.is_egress_filtered,
        errors=[],
    )
    try:
        snapshot.tools = filter_allowed_tools(managed, tab.tools()) if include_tools else None
    except WebToolError as error:
        snapshot.problem = msgspec.convert(error.to_json(), wire.ErrorInfo)
    return snapshot
