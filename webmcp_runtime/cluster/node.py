"""A service as one node of a cluster."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, final

import trio
from starlette.types import ASGIApp

from webmcp_runtime import wire
from webmcp_runtime.client.rpc import RpcClient
from webmcp_runtime.cluster.endpoints import EndpointTracker
from webmcp_runtime.cluster.mcp_sessions import McpSessionRouter
from webmcp_runtime.cluster.membership import Membership
from webmcp_runtime.cluster.peers import PeerConnections, encode_sender
from webmcp_runtime.cluster.router import NOT_OWNER_RESPONSE, RequestForwarder
from webmcp_runtime.cluster.store import ClusterStore, StoreUnavailableError, open_cluster_store
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.events import EventStream
from webmcp_runtime.service.auth.principal import Principal
from webmcp_runtime.service.auth.quotas import Resource
from webmcp_runtime.service.config import ConfigError
from webmcp_runtime.service.core.context import (
    Cluster,
    NotificationHandler,
    RoutedRequest,
    Routing,
    Service,
    Subscription,
)
from webmcp_runtime.service.core.idempotency import Executor
from webmcp_runtime.service.errors import EncodedResponse
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import open_background_nursery, wait_until

_POLL_INTERVAL_SECONDS = 0.02
_LOOKUP_TIMEOUT_SECONDS = 10.0


@asynccontextmanager
async def open_cluster(
    url: str, cluster_secrets: Sequence[str], *, require_durable: bool
) -> AsyncIterator[Cluster]:
    """Connect to the cluster whose store is at ``url``, or raise ``ConfigError``."""
    async with open_cluster_store(url, cluster_secrets, require_durable=require_durable) as store:
        yield Cluster(store, partial(ClusterNode, store))


@final
class ClusterNode:
    """The `RequestRouter` of a node. That protocol documents the public methods."""

    can_forward = True

    def __init__(self, store: ClusterStore, service: Service, url: str, nursery: trio.Nursery) -> None:
        self._store = store
        self._service = service
        self._nursery = nursery
        self._membership = Membership(service, store, url, nursery)
        self._connections = PeerConnections(self._membership, store, service.config.lease)
        self._forwarder = RequestForwarder(service, store, self._membership, self._connections)
        self._active_tasks: set[trio.lowlevel.Task] = set()
        self._endpoint_tracker = EndpointTracker(service.directory.cluster_endpoints)
        for keys in store.keyring.entries:
            service.credentials.add_node_key(keys.node_key)

    @property
    def node_id(self) -> str:
        return self._store.node_id

    async def start(self) -> None:
        self._update_endpoints()
        self._membership.heartbeat_observers.append(self._update_endpoints)
        await self._nursery.start(self._endpoint_tracker.run_lookups)
        try:
            await self._nursery.start(self._membership.run_heartbeats)
        except StoreUnavailableError as error:
            raise ConfigError(
                f"Cannot join the cluster. {self._store.health.failure_reason or error}"
            ) from None
        await self._nursery.start(self._connections.maintain_connections)

    def _update_endpoints(self) -> None:
        self._endpoint_tracker.set_endpoints([*self._store.endpoints, *self._membership.list_endpoints()])

    async def refresh_keys(self) -> None:
        await self._membership.refresh_keys()

    async def route_to_owner(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        self._active_tasks.add(task := trio.lowlevel.current_task())
        try:
            if request.operation.routing is not Routing.OWNER:
                return await execute()
            return await self._forwarder.execute_on_owner(request, execute)
        finally:
            self._active_tasks.discard(task)

    async def route_cluster_wide(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        (principal, operation, params, _), forwarder = request, self._forwarder
        if isinstance(params, wire.NewTab):
            async with forwarder.reserve_quotas(principal.tenant, ["tabs"]):
                return await execute()
        if operation.routing is Routing.PLACE:
            if principal.is_forwarded:
                return NOT_OWNER_RESPONSE if self._service.is_draining else await execute()
            opens_tab = params.url is not None or params.catalog is not None
            resources: list[Resource] = ["sessions", "tabs"] if opens_tab else ["sessions"]
            async with forwarder.reserve_quotas(principal.tenant, resources):
                return await forwarder.place_session(request, execute)
        if operation.routing is Routing.GATHER and not principal.is_forwarded:
            bodies = await forwarder.gather_responses(request, execute)
            return 200, encode_json(_sum_responses(bodies))
        return await execute()

    def wrap_mcp_endpoint(self, endpoint: ASGIApp) -> ASGIApp:
        router = McpSessionRouter(endpoint, self._membership, self._store, self._active_tasks)
        self._nursery.start_soon(router.close_on_cancel)
        return router

    def describe_nodes(self) -> dict[str, Any]:
        nodes = [
            {
                "id": id,
                "url": node.url,
                "sessions": node.session_count,
                "store_requests": node.store_request_count,
            }
            for id, node in self._membership.nodes.items()
        ]
        return {"nodes": nodes}

    @asynccontextmanager
    async def subscribe_events(
        self, principal: Principal, request: wire.Subscribe, subscribe_locally: Callable[[], Subscription]
    ) -> AsyncIterator[EventStream]:
        """Yield one session's events until it migrates, or the events of all nodes as they join and leave."""
        sender = encode_sender(principal)
        if principal.is_forwarded:
            async with subscribe_locally() as stream:
                yield stream
        elif (routing_key := request.tab or request.session or principal.session_id) is not None:
            deadline = trio.current_time() + _LOOKUP_TIMEOUT_SECONDS
            node_id, _ = await self._forwarder.find_owner(principal, routing_key, deadline)
            client = self._connections.clients.get(node_id)
            source = {"tab": request.tab} if request.tab else {"session": routing_key}
            async with (
                subscribe_locally() if client is None else client.subscribe(sender, **source) as stream
            ):
                yield stream
        else:
            async with subscribe_locally() as stream, open_background_nursery() as nursery:
                await nursery.start(self._relay_peer_events, sender, stream, nursery)
                yield stream

    async def _relay_peer_events(
        self, sender: bytes, stream: EventStream, nursery: trio.Nursery, task_status: trio.TaskStatus[None]
    ) -> None:
        subscribed_clients: set[RpcClient] = set()
        while True:
            previous_clients, subscribed_clients = subscribed_clients, set(self._connections.clients.values())
            for client in subscribed_clients - previous_clients:
                await nursery.start(_relay_events, client, sender, stream)
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED
            await trio.sleep(self._membership.heartbeat_interval_seconds)

    async def replicate_state(
        self, principal: Principal, on_notification: NotificationHandler, nursery: trio.Nursery
    ) -> Self:
        if principal.is_forwarded:
            return self

        async def start_replication(client: RpcClient) -> None:
            client.on_notification = on_notification
            await client.exchange("mirror", b"{}", encode_sender(principal))

        # The client's requests share these connections with its notifications, which keeps them in order.
        connections = replace(self._connections, on_connected=start_replication, clients={})
        await nursery.start(connections.maintain_connections)
        node = copy(self)
        node._forwarder = replace(self._forwarder, connections=connections)
        return node

    async def drain(self) -> None:
        """Release each session once it is idle. One that is not movable stays for ``drain`` seconds."""
        sessions, restoring_ids = self._service.directory.sessions, self._membership.restoring_ids
        drain_seconds = self._service.config.drain
        deadline = trio.current_time() + drain_seconds
        with suppress(StoreUnavailableError):
            await self._membership.send_heartbeat()
        draining_sessions: set[ManagedSession] = set()
        async with trio.open_nursery() as nursery:
            nursery.cancel_scope.deadline = deadline + drain_seconds + _LOOKUP_TIMEOUT_SECONDS
            while sessions or restoring_ids or self._forwarder.active_counts:
                for managed in set(sessions.values()) - draining_sessions:
                    if managed.session.id not in restoring_ids:
                        draining_sessions.add(managed)
                        nursery.start_soon(self._release_when_idle, managed, deadline)
                await trio.sleep(_POLL_INTERVAL_SECONDS)
        # Other nodes may still forward requests until they receive this node's new status.
        await trio.sleep(2 * self._membership.heartbeat_interval_seconds)
        with trio.move_on_after(drain_seconds):
            await wait_until(lambda: not self._active_tasks)
        await self._membership.leave_cluster()

    async def _release_when_idle(self, managed: ManagedSession, deadline: float) -> None:
        session, active_counts = managed.session, self._forwarder.active_counts
        with trio.move_on_at(deadline):
            await wait_until(lambda: managed.settings.movable or session.closed)
        self._forwarder.releasing_ids.add(session.id)

        def is_idle() -> bool:
            return not (session.id in active_counts or any(tab.has_pending_calls() for tab in session.tabs))

        with trio.move_on_after(max(1, self._service.config.drain)):
            await wait_until(is_idle)
        if not session.closed:
            with suppress(StoreUnavailableError):
                await self._membership.release_session(managed)


async def _relay_events(
    client: RpcClient, sender: bytes, stream: EventStream, task_status: trio.TaskStatus[None]
) -> None:
    with suppress(WebToolError):
        async with client.subscribe(sender) as peer_stream:
            task_status.started()
            async for event in peer_stream:
                stream.put(event)
            return
    task_status.started()


def _sum_responses(bodies: list[dict[str, Any]]) -> dict[str, Any]:
    """Merge responses by field: add numbers, concatenate lists, and add dicts of counts by key."""
    total = bodies[0]
    for body in bodies[1:]:
        for key, value in body.items():
            is_counter = isinstance(value, dict)
            total[key] = dict(Counter(total[key]) + Counter(value)) if is_counter else total[key] + value
    return total
