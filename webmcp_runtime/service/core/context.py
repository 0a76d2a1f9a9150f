"""The service's shared state, the context of one request, and the declaration of an operation."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, Protocol, get_type_hints

import trio
from starlette.types import ASGIApp

from webmcp_runtime import wire
from webmcp_runtime.events import EventStream
from webmcp_runtime.local.runtime import LocalRuntime
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.service.auth.credentials import CredentialRegistry
from webmcp_runtime.service.auth.principal import Principal, Role
from webmcp_runtime.service.config import Config
from webmcp_runtime.service.core.idempotency import Executor, IdempotencyManager
from webmcp_runtime.service.core.telemetry import Telemetry
from webmcp_runtime.service.errors import EncodedResponse
from webmcp_runtime.service.sessions.directory import SessionDirectory
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.service.storage.interface import Store

type Handler = Callable[[RequestContext, Any], Awaitable[Any]]
type Subscription = AbstractAsyncContextManager[EventStream]
type NotificationHandler = Callable[[str, Any], None]


@dataclass
class Service:
    """The state of one node.

    Attributes:
        url: The base URL that clients use.
        is_durable: The store outlives the process, so sessions are saved in it.
        save_lock: Serializes `save_all_sessions`, so that the last one waits for a periodic one.
        call_cancellers: A function that cancels each pending detached call, by call id.
    """

    config: Config
    url: str
    runtime: LocalRuntime
    store: Store
    credentials: CredentialRegistry
    directory: SessionDirectory
    idempotency: IdempotencyManager
    telemetry: Telemetry
    is_durable: bool
    is_draining: bool = False
    save_lock: trio.Lock = field(default_factory=trio.Lock)
    call_cancellers: dict[str, Callable[[], None]] = field(default_factory=dict)


class RequestContext(NamedTuple):
    """One request's service, router and principal, and the id that identifies it in the logs."""

    service: Service
    router: RequestRouter
    principal: Principal
    request_id: str

    def get_session(self, request: wire.SessionRef) -> ManagedSession:
        return self.service.directory.get_session(self.principal, request.session)

    def get_tab(self, request: wire.TabRef) -> tuple[ManagedSession, LocalTab]:
        return self.service.directory.get_tab(self.principal, request.tab)


class Routing(Enum):
    """Which node of a cluster executes an operation."""

    LOCAL = "the node that received the request"
    OWNER = "the node that owns the request's session"
    PLACE = "the node with the fewest sessions"
    GATHER = "every node, and the responses are summed"


@dataclass(frozen=True)
class Operation:
    """One method of the service.

    Attributes:
        name: The JSON-RPC method and the OpenAPI ``operationId``.
        status: The HTTP status of a successful response.
        accepts_idempotency_key: False for operations whose response must not be stored, such as a secret.
    """

    name: str
    method: str
    path: str
    roles: tuple[Role, ...]
    handler: Handler
    request_type: Any
    response_type: Any
    status: int
    routing: Routing
    accepts_idempotency_key: bool

    def get_success_status(self, params: Any) -> int:
        return 202 if getattr(params, "detach", False) else self.status


OPERATIONS: dict[str, Operation] = {}


def register_operation(
    name: str,
    route: str,
    roles: tuple[Role, ...],
    status: int = 200,
    routing: Routing = Routing.OWNER,
    *,
    can_record: bool = True,
) -> Callable[[Handler], Handler]:
    """Add a handler to `OPERATIONS`. Its annotations give the request and response types.

    Args:
        route: The HTTP method and path, such as ``"GET /v1/keys"``.
        can_record: The response may be stored under an idempotency key. It applies only to POST.
    """

    def register(handler: Handler) -> Handler:
        method, path = route.split()
        _, request_type, response_type = get_type_hints(handler).values()
        accepts_key = can_record and method == "POST"
        OPERATIONS[name] = Operation(
            name, method, path, roles, handler, request_type, response_type, status, routing, accepts_key
        )
        return handler

    return register


class RoutedRequest(NamedTuple):
    """What a router needs to forward a request to another node."""

    principal: Principal
    operation: Operation
    params: Any
    idempotency_key: str | None = None


class RequestRouter(Protocol):
    """Everything that differs between a single node and a node of a cluster.

    Attributes:
        can_forward: Other nodes exist. If false, a request without an idempotency key bypasses the router.
    """

    can_forward: bool

    @property
    def node_id(self) -> str | None:
        """This node's id, or None outside a cluster."""

    async def start(self) -> None:
        """Join the cluster. The service must already accept connections."""

    async def refresh_keys(self) -> None:
        """Load the keys that other nodes have created or revoked."""

    async def route_to_owner(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        """Forward a `Routing.OWNER` request to its session's node, or await ``execute``."""

    async def route_cluster_wide(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        """Apply cluster-wide quotas, `Routing.PLACE` and `Routing.GATHER`, after the key has been claimed."""

    def wrap_mcp_endpoint(self, endpoint: ASGIApp) -> ASGIApp:
        """Return an endpoint that also serves the MCP sessions that other nodes have."""

    def describe_nodes(self) -> dict[str, Any]:
        """Return the fields that a cluster adds to the statistics."""

    def subscribe_events(
        self, principal: Principal, request: wire.Subscribe, subscribe_locally: Callable[[], Subscription], /
    ) -> Subscription:
        """Subscribe to the requested events, on whichever nodes publish them."""

    async def replicate_state(
        self, principal: Principal, on_notification: NotificationHandler, nursery: trio.Nursery, /
    ) -> RequestRouter:
        """Pass other nodes' state notifications for ``principal`` to ``on_notification``.

        Returns:
            The router for that client's later requests. A notification arrives through it before the
            response to the request that caused it.
        """

    async def drain(self) -> None:
        """Let pending calls finish, then save the sessions or migrate them to other nodes."""


class Cluster(NamedTuple):
    """A cluster's shared store, and a function that creates a node from a service, its URL and a nursery."""

    store: Store
    create_node: Callable[[Service, str, trio.Nursery], RequestRouter]
