"""Composes the service from its parts, and serves it."""

import logging
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import cache

import hypercorn
import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.local.runtime import LocalRuntime
from webmcp_runtime.local.startup import open_runtime
from webmcp_runtime.net.asgi_server import serve_asgi
from webmcp_runtime.service.auth.credentials import CredentialRegistry
from webmcp_runtime.service.config import Config, ConfigError, RuntimeConfig
from webmcp_runtime.service.console import build_console_routes
from webmcp_runtime.service.core.context import Cluster, RequestRouter, Service
from webmcp_runtime.service.core.idempotency import IdempotencyManager
from webmcp_runtime.service.core.maintenance import run_periodic_maintenance, supervise_static_tab
from webmcp_runtime.service.core.persistence import restore_all_sessions
from webmcp_runtime.service.core.single_node import SingleNodeRouter
from webmcp_runtime.service.core.telemetry import Telemetry
from webmcp_runtime.service.egress.policy import format_authority
from webmcp_runtime.service.egress.proxy import EGRESS_BROWSER_ARGS
from webmcp_runtime.service.errors import create_forbidden_error
from webmcp_runtime.service.mcp import LazyMcpEndpoint
from webmcp_runtime.service.sessions.directory import SessionDirectory
from webmcp_runtime.service.storage.interface import Store
from webmcp_runtime.service.storage.sqlite import open_sqlite_store
from webmcp_runtime.service.transports.http import build_api_routes
from webmcp_runtime.service.transports.middleware import AuthMiddleware, build_error_response
from webmcp_runtime.service.transports.openapi import build_openapi_document
from webmcp_runtime.service.transports.parsing import get_max_request_bytes
from webmcp_runtime.service.transports.websocket import WebSocketEndpoint
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import open_background_nursery

_RESPONSE_FLUSH_SECONDS = 0.1
_UNREAD_TIMEOUT_MS = 60_000
_LOOPBACK_BY_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@asynccontextmanager
async def open_service(
    config: Config, operator_key: str, url: str = "", port: int = 0, shared_store: Store | None = None
) -> AsyncIterator[Service]:
    """Run the service without a listener.

    Args:
        port: The port that the service listens on, which egress proxies deny.
        shared_store: A cluster's store, to use instead of SQLite.
    """
    options = {name: getattr(config, name) for name in RuntimeConfig.__struct_fields__}
    options["browser_args"] = [*EGRESS_BROWSER_ARGS, *config.browser_args]
    with open_sqlite_store(config.state_dir) if shared_store is None else nullcontext(shared_store) as store:
        credentials = CredentialRegistry(store, operator_key, config.limits.buffered_events)
        await credentials.load_keys()
        async with open_runtime(**options, drain=0) as runtime, open_background_nursery() as nursery:
            assert isinstance(runtime, LocalRuntime)
            directory = SessionDirectory(runtime, config, nursery, port)
            idempotency, telemetry = IdempotencyManager(store, nursery), Telemetry(runtime)
            is_durable = config.state_dir is not None or shared_store is not None
            service = Service(
                config, url, runtime, store, credentials, directory, idempotency, telemetry, is_durable
            )
            for tab_config in config.tabs:
                await nursery.start(supervise_static_tab, service, tab_config)
            await restore_all_sessions(service)
            nursery.start_soon(run_periodic_maintenance, service)
            try:
                yield service
            finally:
                idempotency.cancel_all()


@asynccontextmanager
async def serve(
    config: Config,
    operator_key: str,
    cluster: Cluster | None = None,
    previous_operator_key: str | None = None,
) -> AsyncIterator[Service]:
    """Serve requests for the duration of the block. If it exits without an exception, drain first.

    Raises:
        ConfigError: The service cannot listen on the configured address, or cannot open its store.
    """
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    try:
        listener = socket.create_server((config.host, config.port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {config.host} port {config.port}: {error.strerror}.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if sys.platform == "linux":
            # The kernel then closes a connection whose client has stopped reading, which frees its response.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_TIMEOUT_MS)
        port = listener.getsockname()[1]
        listen_url = f"http://{format_authority(_LOOPBACK_BY_WILDCARD.get(config.host, config.host), port)}"
        url = (config.public_url or listen_url).rstrip("/")
        async with (
            open_service(config, operator_key, url, port, cluster.store if cluster else None) as service,
            open_background_nursery() as nursery,
        ):
            if previous_operator_key is not None:
                service.credentials.add_operator_key(previous_operator_key)
            router: RequestRouter = SingleNodeRouter(service)
            if cluster is not None:
                router = cluster.create_node(service, (config.node_url or listen_url).rstrip("/"), nursery)
            app = AuthMiddleware(_build_app(service, router, nursery), service, router)
            nursery.start_soon(serve_asgi, app, build_server_config(config), listener)
            try:
                await router.start()
                yield service
                service.is_draining = True
                await router.drain()
                # Let the server send the responses to the last calls.
                await trio.sleep(_RESPONSE_FLUSH_SECONDS if config.drain else 0)
            finally:
                service.idempotency.cancel_all()


def build_server_config(config: Config) -> hypercorn.Config:
    server_config = hypercorn.Config()
    server_config.keep_alive_max_requests = 2**62
    server_config.keep_alive_timeout = 75
    server_config.websocket_max_message_size = get_max_request_bytes(config.limits)
    server_config.websocket_ping_interval = 20
    server_config.include_server_header = server_config.include_date_header = False
    server_config.errorlog = logging.getLogger("webmcp_runtime.http")
    return server_config


def _build_app(service: Service, router: RequestRouter, nursery: trio.Nursery) -> ASGIApp:
    async def get_health(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def get_readiness(_: Request) -> Response:
        if service.is_draining or service.runtime.capacity <= 0:
            return JSONResponse({"status": "draining" if service.is_draining else "no browser"}, 503)
        if (reason := service.store.health.failure_reason) is not None:
            return JSONResponse({"status": "no store", "reason": reason}, 503)
        return JSONResponse({"status": "ready"})

    async def get_metrics(request: Request) -> Response:
        if request.scope["context"].principal.role != "operator":
            return build_error_response(create_forbidden_error("/metrics requires the operator's key."))
        return Response(service.telemetry.render_metrics(), media_type="text/plain; version=0.0.4")

    async def get_openapi_document(_: Request) -> Response:
        return Response(_encode_openapi_document(), media_type="application/json")

    routes: list[BaseRoute] = [
        *build_api_routes(),
        WebSocketRoute("/v1/ws", WebSocketEndpoint()),
        Route("/healthz", get_health),
        Route("/readyz", get_readiness),
        Route("/metrics", get_metrics),
        Route("/openapi.json", get_openapi_document),
        Route("/mcp", router.wrap_mcp_endpoint(LazyMcpEndpoint(nursery)), methods=["GET", "POST", "DELETE"]),
        *build_console_routes(),
    ]
    path_router = Router(routes, redirect_slashes=False)

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = path_router  # Starlette then raises HTTPException instead of responding in plain text.
        try:
            await path_router(scope, receive, send)
        except HTTPException as error:
            code = "method_not_allowed" if error.status_code == 405 else "not_found"
            response = build_error_response(WebToolError(code, f"{error.detail}. See /openapi.json."))
            response.headers.update(error.headers or {})
            await response(scope, receive, send)

    return handle_request


@cache
def _encode_openapi_document() -> bytes:
    return encode_json(build_openapi_document())
