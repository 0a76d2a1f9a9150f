"""Operations on sessions."""

from typing import Any

from webmcp_runtime import wire
from webmcp_runtime.service.auth.principal import ALL_ROLES, OWNER_ROLES
from webmcp_runtime.service.auth.quotas import check_session_settings
from webmcp_runtime.service.core.context import RequestContext, Routing, register_operation
from webmcp_runtime.service.core.persistence import delete_failed_session, save_session
from webmcp_runtime.service.errors import create_forbidden_error
from webmcp_runtime.service.sessions.failed import FailedSession
from webmcp_runtime.service.sessions.first_tab import compute_first_tab_id
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.service.sessions.snapshots import describe_tab


def _describe_session(context: RequestContext, managed: ManagedSession) -> wire.SessionInfo:
    session, tenant, service = managed.session, managed.tenant, context.service
    info = wire.SessionInfo(
        id=session.id, tabs=list(map(describe_tab, session.tabs)), browser=session.browser
    )
    if context.principal.role in OWNER_ROLES:
        info.node = context.router.node_id
        info.tenant = tenant.id if tenant else None
        info.agent_token = service.credentials.create_token("agent", session.id, tenant)
        viewer_token = service.credentials.create_token("viewer", session.id, tenant)
        # Browsers do not send the fragment, so the token stays out of logs and Referer headers.
        info.viewer_url = f"{service.url}/view#{viewer_token}"
    return info


def _describe_failed_session(context: RequestContext, failed: FailedSession) -> wire.SessionInfo:
    info = wire.SessionInfo(id=failed.id, tabs=[], browser=None, restore_error=failed.reason)
    if context.principal.role in OWNER_ROLES:
        info.node, info.tenant = context.router.node_id, failed.tenant_id
    return info


@register_operation("sessions.create", "POST /v1/sessions", OWNER_ROLES, 201, Routing.PLACE)
async def create_session(context: RequestContext, request: wire.NewSession) -> wire.SessionInfo:
    """Open an isolated session."""
    directory, principal = context.service.directory, context.principal
    if request.egress and principal.tenant is not None:
        raise create_forbidden_error("Only the operator can set egress on a session.")
    if principal.tenant is not None:
        check_session_settings(principal.tenant.info.quotas, request)
    fields = {name: getattr(request, name) for name in wire.SessionSettings.__struct_fields__}
    settings = wire.SessionSettings(**fields)
    managed = await directory.open_session(principal.tenant, settings, request.storage_state, request.timeout)
    managed.first_tab_id = compute_first_tab_id(managed.session.id)
    try:
        if request.url is not None or request.catalog is not None:
            await directory.open_tab(principal, managed, request.url, request.catalog, request.timeout)
        await save_session(context.service, managed)
    except BaseException:
        await managed.session.aclose()
        raise
    return _describe_session(context, managed)


@register_operation("sessions.list", "GET /v1/sessions", ALL_ROLES, routing=Routing.GATHER)
async def list_sessions(context: RequestContext, _: wire.Request) -> wire.SessionList:
    """List the sessions that the credential can access."""
    directory, principal = context.service.directory, context.principal
    sessions = [_describe_session(context, managed) for managed in directory.list_sessions(principal)]
    for failed in directory.failed_sessions.values():
        if failed.is_accessible_by(principal):
            sessions.append(_describe_failed_session(context, failed))
    return wire.SessionList(sessions=sessions)


@register_operation("sessions.get", "GET /v1/sessions/{session}", ALL_ROLES)
async def get_session(context: RequestContext, request: wire.SessionRef) -> wire.SessionInfo:
    """Describe a session."""
    if failed := context.service.directory.find_failed_session(context.principal, request.session):
        return _describe_failed_session(context, failed)
    return _describe_session(context, context.get_session(request))


@register_operation("sessions.delete", "DELETE /v1/sessions/{session}", OWNER_ROLES, 204)
async def delete_session(context: RequestContext, request: wire.SessionRef) -> None:
    """Close a session, and discard its cookies and storage."""
    if context.service.directory.find_failed_session(context.principal, request.session):
        await delete_failed_session(context.service, request.session)
        return
    managed = context.get_session(request)
    # Delete the stored record first. Otherwise a store failure would let a restart restore a deleted session.
    async with managed.save_lock:
        await context.service.store.delete_document("session", request.session)
        managed.session.close("its session was closed")


@register_operation("sessions.storage_state", "GET /v1/sessions/{session}/storage-state", OWNER_ROLES)
async def get_storage_state(context: RequestContext, request: wire.SessionRef) -> dict[str, Any]:
    """Get the cookies and local storage, in Playwright's format."""
    return await context.get_session(request).session.storage_state()
