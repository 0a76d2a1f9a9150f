"""The ASGI middleware that checks each request's ``Host``, ``Origin`` and credential."""

import itertools
import secrets
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.auth.principal import Principal
from webmcp_runtime.service.core.context import RequestContext, RequestRouter, Service
from webmcp_runtime.service.errors import create_forbidden_error, encode_error_response
from webmcp_runtime.util.origins import parse_origin

ERROR_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_AUTHENTICATED_PREFIXES = ("/v1/", "/mcp", "/metrics")
_CORS_HEADERS = (
    (b"vary", b"Origin"),
    (b"access-control-expose-headers", b"Mcp-Session-Id, Retry-After, WWW-Authenticate, X-Request-Id"),
)
_PROBE_PATHS = ("/healthz", "/readyz")
_BEARER_SUBPROTOCOL_PREFIX = "bearer."


def build_error_response(error: WebToolError) -> Response:
    """Build a response that closes the connection, because the request's body may be unread."""
    status, body = encode_error_response(error)
    headers = {"Connection": "close", **ERROR_HEADERS_BY_STATUS.get(status, {})}
    return Response(body, status, headers, "application/json")


class AuthMiddleware:
    """Sets ``scope["context"]`` to the `RequestContext`, and ``scope["header_map"]`` to the headers."""

    def __init__(self, app: ASGIApp, service: Service, router: RequestRouter) -> None:
        config = service.config
        self._app = app
        self._service = service
        self._router = router
        own_authorities = [urlsplit(url).netloc for url in (service.url, config.node_url or service.url)]
        self._allowed_hosts = {"localhost", "127.0.0.1", "[::1]", config.host}
        self._allowed_hosts.update(map(_parse_host, [*config.allowed_hosts, *own_authorities]))
        self._allowed_origins = set(map(parse_origin, [service.url, *config.allowed_origins]))
        self._request_id_prefix = secrets.token_hex(4)
        self._request_numbers = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id = f"{self._request_id_prefix}-{next(self._request_numbers)}"
        headers = scope["header_map"] = {name: value.decode("latin-1") for name, value in scope["headers"]}
        response_headers = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
        origin = headers.get(b"origin")
        if origin in self._allowed_origins:
            response_headers += [(b"access-control-allow-origin", origin.encode()), *_CORS_HEADERS]

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *response_headers]
                if message["status"] >= 400:
                    self._record_error_response(scope, request_id, message["status"])
            await send(message)

        app = self._app
        try:
            if scope["path"] not in _PROBE_PATHS:
                self._check_host_and_origin(headers.get(b"host", ""), origin)
            if scope.get("method") == "OPTIONS" and origin in self._allowed_origins:
                preflight_headers = {
                    "Access-Control-Allow-Headers": headers.get(b"access-control-request-headers", ""),
                    "Access-Control-Allow-Methods": "GET, POST, PUT, DELETE",
                }
                app = Response(None, 204, preflight_headers)
            elif scope["path"].startswith(_AUTHENTICATED_PREFIXES):
                principal = await self._authenticate(_get_credential(scope))
                scope["context"] = RequestContext(self._service, self._router, principal, request_id)
        except WebToolError as error:
            app = build_error_response(error)
        await app(scope, receive, send_with_headers)

    async def _authenticate(self, credential: str | None) -> Principal:
        try:
            return self._service.credentials.authenticate(credential)
        except WebToolError:
            if not credential:
                raise
        await self._router.refresh_keys()  # Another node may have just created the key.
        return self._service.credentials.authenticate(credential)

    def _check_host_and_origin(self, host: str, origin: str | None) -> None:
        """Reject DNS rebinding and cross-site requests. A page cannot forge either header."""
        if _parse_host(host) not in self._allowed_hosts:
            raise create_forbidden_error(
                f"The Host header {host[:100]!r} is not allowed. Add it to allowed_hosts."
            )
        if origin is not None and origin not in self._allowed_origins and origin.partition("://")[2] != host:
            raise create_forbidden_error(
                f"The Origin header {origin[:100]!r} is not allowed. Add it to allowed_origins."
            )

    def _record_error_response(self, scope: Scope, request_id: str, status: int) -> None:
        telemetry, method, path = self._service.telemetry, scope["method"], scope["path"][:200]
        telemetry.error_responses.labels(status).inc()
        who = scope["context"].principal.name if "context" in scope else None
        telemetry.log.info(
            "request.refused", request=request_id, who=who, method=method, path=path, status=status
        )


def _parse_host(authority: str) -> str:
    return (authority if authority.endswith("]") else authority.rsplit(":", 1)[0]).lower()


def _get_credential(scope: Scope) -> str | None:
    scheme, _, credential = scope["header_map"].get(b"authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return str(credential.strip())
    # The browser's WebSocket API cannot set headers, so the credential is sent as a subprotocol.
    for subprotocol in scope.get("subprotocols", ()):
        if subprotocol.startswith(_BEARER_SUBPROTOCOL_PREFIX):
            return str(subprotocol.removeprefix(_BEARER_SUBPROTOCOL_PREFIX))
    return None
