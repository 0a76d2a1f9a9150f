"""Operations on tabs, other than calls."""

from typing import Any

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.api.catalog import Changes
from webmcp_runtime.api.catalog_file import replace_catalog
from webmcp_runtime.service.auth.principal import AGENT_ROLES, ALL_ROLES, OPERATOR_ROLES, OWNER_ROLES
from webmcp_runtime.service.core.context import RequestContext, register_operation
from webmcp_runtime.service.core.persistence import try_save_session
from webmcp_runtime.service.errors import create_bad_request_error, create_forbidden_error
from webmcp_runtime.service.sessions.snapshots import describe_tab, filter_allowed_tools, list_page_errors
from webmcp_runtime.util.origins import OPAQUE_ORIGIN, get_origin_or_opaque


@register_operation("tabs.create", "POST /v1/sessions/{session}/tabs", AGENT_ROLES, 201)
async def create_tab(context: RequestContext, request: wire.NewTab) -> wire.TabInfo:
    """Open a tab in a session."""
    service, principal, managed = context.service, context.principal, context.get_session(request)
    if request.catalog is not None and principal.role not in OWNER_ROLES:
        raise create_forbidden_error(
            "Only the session's owner can set catalog, because a catalog runs scripts."
        )
    tab = await service.directory.open_tab(principal, managed, request.url, request.catalog, request.timeout)
    await try_save_session(service, managed)
    return describe_tab(tab)


@register_operation("tabs.get", "GET /v1/tabs/{tab}", ALL_ROLES)
async def get_tab(context: RequestContext, request: wire.TabRef) -> wire.TabInfo:
    """Describe a tab."""
    return describe_tab(context.get_tab(request)[1])


@register_operation("tabs.delete", "DELETE /v1/tabs/{tab}", OWNER_ROLES, 204)
async def delete_tab(context: RequestContext, request: wire.TabRef) -> None:
    """Close a tab."""
    managed, tab = context.get_tab(request)
    await tab.aclose()
    await try_save_session(context.service, managed)


@register_operation("tabs.navigate", "POST /v1/tabs/{tab}/navigate", ALL_ROLES)
async def navigate_tab(context: RequestContext, request: wire.Navigate) -> wire.TabInfo:
    """Load a URL, reload, or go back or forward."""
    managed, tab = context.get_tab(request)
    if (request.url is None) == (request.action is None):
        raise create_bad_request_error("Set exactly one of url and action")
    with managed.report_egress_denial():
        if request.url is not None:
            await tab.navigate(managed.validate_url(context.principal, request.url), timeout=request.timeout)
        else:
            await getattr(tab, str(request.action))(timeout=request.timeout)
    await try_save_session(context.service, managed)
    return describe_tab(tab)


@register_operation("tabs.tools", "GET /v1/tabs/{tab}/tools", ALL_ROLES)
async def list_tools(context: RequestContext, request: wire.TabRef) -> wire.ToolList:
    """List a tab's tools."""
    managed, tab = context.get_tab(request)
    return wire.ToolList(tools=filter_allowed_tools(managed, tab.tools()))


@register_operation("tabs.wait", "POST /v1/tabs/{tab}/wait", AGENT_ROLES, can_record=False)
async def wait_for_tools(context: RequestContext, request: wire.Wait) -> wire.ToolList:
    """Wait for one tool, or for the tool set to settle."""
    managed, tab = context.get_tab(request)
    if request.tool is None:
        tools = await tab.wait_until_settled(quiet=request.quiet, timeout=request.timeout)
        return wire.ToolList(tools=filter_allowed_tools(managed, tools))
    tool = await tab.wait_for_tool(request.tool, timeout=request.timeout, frame=request.frame)
    if managed.tenant is not None:
        managed.tenant.check_origin(tool.origin)
    return wire.ToolList(tools=[tool])


@register_operation("tabs.catalog", "PUT /v1/tabs/{tab}/catalog", OWNER_ROLES)
async def set_catalog(context: RequestContext, request: wire.SetCatalog) -> Changes:
    """Set the tools that run as scripts in a tab's page. Only changed tools are registered again."""
    managed, tab = context.get_tab(request)
    catalog_file, id = request.catalog, None if request.id is msgspec.UNSET else request.id
    current_catalog, current_file = managed.catalogs.get(tab.id, {}).get(id, (None, None))
    if catalog_file.origins is None:
        if current_file is not None:
            catalog_file = msgspec.structs.replace(catalog_file, origins=current_file.origins or None)
        elif (origin := get_origin_or_opaque(tab.url)) != OPAQUE_ORIGIN:
            catalog_file = msgspec.structs.replace(catalog_file, origins=[origin])
    catalog = managed.store_catalog(tab.id, id, catalog_file)
    if current_catalog is None:
        await tab.add_catalog(catalog)
        changes = Changes([tool.id for tool in catalog.tools], [], [], [])
    else:
        changes = await replace_catalog(current_catalog, catalog)
    if id is not None and not catalog_file.tools and (slot := managed.catalogs.get(tab.id, {}).pop(id, None)):
        tab.detach_catalog(slot[0])
    await try_save_session(context.service, managed)
    return changes


@register_operation("tabs.errors", "GET /v1/tabs/{tab}/errors", OWNER_ROLES)
async def list_errors(context: RequestContext, request: wire.TabRef) -> wire.PageErrorList:
    """List a page's most recent errors."""
    return wire.PageErrorList(errors=list_page_errors(context.get_tab(request)[1]))


@register_operation("tabs.cdp", "POST /v1/tabs/{tab}/cdp", OPERATOR_ROLES, can_record=False)
async def send_cdp_command(context: RequestContext, request: wire.Cdp) -> dict[str, Any]:
    """Send a CDP command to a page."""
    return await context.get_tab(request)[1].cdp(request.method, request.params)
