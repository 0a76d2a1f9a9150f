"""Operations on keys, statistics and browsers."""

from typing import Any

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.service.auth.principal import ALL_ROLES, OPERATOR_ROLES
from webmcp_runtime.service.core.context import RequestContext, Routing, register_operation


def collect_statistics(context: RequestContext) -> dict[str, Any]:
    """Return this node's statistics. Only the node that received the request adds the list of nodes."""
    statistics: dict[str, Any] = msgspec.to_builtins(context.service.runtime.statistics())
    return statistics if context.principal.is_forwarded else statistics | context.router.describe_nodes()


@register_operation("whoami", "GET /v1/whoami", ALL_ROLES, routing=Routing.LOCAL)
async def get_identity(context: RequestContext, _: wire.Request) -> wire.Identity:
    """Get the credential's role, tenant and session."""
    principal = context.principal
    tenant_id = principal.tenant.id if principal.tenant else None
    return wire.Identity(role=principal.role, tenant=tenant_id, session=principal.session_id)


@register_operation("keys.create", "POST /v1/keys", OPERATOR_ROLES, 201, Routing.LOCAL, can_record=False)
async def create_key(context: RequestContext, request: wire.NewKey) -> wire.KeyInfo:
    """Create a tenant's key. Only this response contains its secret."""
    return await context.service.credentials.create_key(request)


@register_operation("keys.list", "GET /v1/keys", OPERATOR_ROLES, routing=Routing.LOCAL)
async def list_keys(context: RequestContext, _: wire.Request) -> wire.KeyList:
    """List the tenants' keys, without their secrets."""
    await context.router.refresh_keys()
    return wire.KeyList(keys=[tenant.info for tenant in context.service.credentials.tenants.values()])


@register_operation("keys.delete", "DELETE /v1/keys/{key}", OPERATOR_ROLES, 204, Routing.LOCAL)
async def delete_key(context: RequestContext, request: wire.KeyRef) -> None:
    """Revoke a key, and close its sessions."""
    await context.router.refresh_keys()
    if (tenant := await context.service.credentials.revoke_key(request.key)) is not None:
        await context.service.directory.close_tenant_sessions(tenant)


@register_operation("statistics", "GET /v1/statistics", OPERATOR_ROLES, routing=Routing.GATHER)
async def get_statistics(context: RequestContext, _: wire.Request) -> dict[str, Any]:
    """Get the runtime's statistics."""
    return collect_statistics(context)


@register_operation(
    "browsers.recycle", "POST /v1/browsers/recycle", OPERATOR_ROLES, 204, Routing.LOCAL, can_record=False
)
async def recycle_browsers(context: RequestContext, request: wire.Recycle) -> None:
    """Retire one browser, or all browsers."""
    context.service.runtime.recycle(request.browser, force=request.force)
