"""MCP over Streamable HTTP.

Each credential has its own server. An MCP session id is therefore invalid with any other credential, and a
client that reaches the session limit does not affect other credentials.
"""

import trio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp, Receive, Scope, Send

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.auth.principal import AGENT_ROLES, OPERATOR, Principal
from webmcp_runtime.service.core.context import RequestContext
from webmcp_runtime.service.errors import create_forbidden_error
from webmcp_runtime.service.mcp.actions import TabDefaults
from webmcp_runtime.service.mcp.server import MAX_CONNECTIONS, open_mcp_server
from webmcp_runtime.service.mcp.session_limit import SessionLimitMiddleware
from webmcp_runtime.service.mcp.streaming import StreamingMiddleware
from webmcp_runtime.service.operations.dispatch import execute_operation
from webmcp_runtime.service.transports.middleware import build_error_response
from webmcp_runtime.service.transports.parsing import get_max_request_bytes

_SESSION_IDLE_TIMEOUT_SECONDS = 30 * 60
_CREDENTIAL_CHECK_INTERVAL_SECONDS = 1.0


class McpEndpoint:
    """The ASGI endpoint of ``/mcp``. It runs inside `AuthMiddleware`."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._start_lock = trio.Lock()
        self._apps: dict[Principal, ASGIApp] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context: RequestContext = scope["context"]
        if context.principal not in self._apps:
            if (error := await _find_credential_error(context)) is not None:
                await build_error_response(error)(scope, receive, send)
                return
            async with self._start_lock:
                if context.principal not in self._apps:
                    await self._nursery.start(self._run_server, context)
        await self._apps[context.principal](scope, receive, send)

    async def _run_server(self, context: RequestContext, task_status: trio.TaskStatus[None]) -> None:
        """Run a credential's server until the credential becomes invalid."""
        async with open_mcp_server(context, TabDefaults()) as server:
            manager = StreamableHTTPSessionManager(
                server,
                json_response=True,
                json_cancel_on_disconnect=True,
                session_idle_timeout=_SESSION_IDLE_TIMEOUT_SECONDS,
                max_sessions=2 * MAX_CONNECTIONS,  # Reached only if no session can be evicted.
                max_request_body_size=get_max_request_bytes(context.service.config.limits),
            )
            async with manager.run():
                app = StreamingMiddleware(manager.handle_request)
                self._apps[context.principal] = SessionLimitMiddleware(app, MAX_CONNECTIONS)
                task_status.started()
                while True:
                    await trio.sleep(_CREDENTIAL_CHECK_INTERVAL_SECONDS)
                    if await _find_credential_error(context) is not None:
                        break
                del self._apps[context.principal]


async def _find_credential_error(context: RequestContext) -> WebToolError | None:
    principal = context.principal
    if principal.role not in AGENT_ROLES:
        return create_forbidden_error("MCP requires a key or a session's agent_token, not a viewer token.")
    if principal.tenant is not None and principal.tenant.is_revoked:
        return WebToolError("unauthorized", "The key has been revoked.")
    if principal.session_id is not None:
        # The check runs as the operator, so that it does not count against the tenant's quotas.
        request = wire.SessionRef(session=principal.session_id)
        try:
            await execute_operation(context._replace(principal=OPERATOR), "sessions.get", request)
        except WebToolError as error:
            return error if error.code == "not_found" else None
    return None
