"""Finds the node that must execute a request, and forwards the request to it."""

import secrets
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import trio

from webmcp_runtime import wire
from webmcp_runtime.cluster.membership import Membership
from webmcp_runtime.cluster.peers import PeerConnections, encode_sender
from webmcp_runtime.cluster.store import ClusterStore
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.auth.principal import Principal, Tenant
from webmcp_runtime.service.auth.quotas import Resource, build_quota_error
from webmcp_runtime.service.core.context import RoutedRequest, Service
from webmcp_runtime.service.core.idempotency import Executor
from webmcp_runtime.service.errors import (
    EncodedResponse,
    create_not_found_error,
    create_overloaded_error,
    encode_error_response,
)
from webmcp_runtime.service.transports.parsing import get_max_request_bytes
from webmcp_runtime.util.json import decode_json, encode_json

_MAX_CACHED_OWNERS = 200_000
_POLL_INTERVAL_SECONDS = 0.05
_MAX_ROUTING_SECONDS = 30.0
_RESERVATION_SECONDS = 300
_ENVELOPE_BYTES = 4096

_NOT_OWNER_CODE = "elsewhere"
NOT_OWNER_RESPONSE = encode_error_response(
    WebToolError(_NOT_OWNER_CODE, "This node did not take the request.")
)
"""Nodes of release 0.1.0 compare the whole body, so its message must not change."""


@dataclass(frozen=True)
class RequestForwarder:
    """Looks up a session's owner in the store once, and again only after that node rejects a request.

    A routing key is the tab id or session id that a request refers to. A copy made with
    ``dataclasses.replace(forwarder, connections=...)`` shares all other state with the original.

    Attributes:
        active_counts: The number of requests in progress for each of this node's sessions.
        releasing_ids: This node's sessions that accept no more requests, because they are being released.
    """

    service: Service
    store: ClusterStore
    membership: Membership
    connections: PeerConnections
    active_counts: Counter[str] = field(default_factory=Counter)
    releasing_ids: set[str] = field(default_factory=set)
    _owner_cache: dict[str, str] = field(default_factory=dict)
    _lookup_locks: WeakValueDictionary[str, trio.StrictFIFOLock] = field(default_factory=WeakValueDictionary)
    _recent_placements: deque[tuple[float, str]] = field(default_factory=deque)

    async def execute_on_owner(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        """Execute a request on the node that owns its session. Resend it only if no node accepted it."""
        principal, _, params, _ = request
        if (routing_key := _get_routing_key(params)) is None:
            return await execute()
        timeout = min(_MAX_ROUTING_SECONDS, max(1, getattr(params, "timeout", _MAX_ROUTING_SECONDS)))
        deadline = trio.current_time() + timeout
        while True:
            # A request that arrives during a lookup waits for its lock, which preserves request order.
            is_lookup_pending = routing_key in self._lookup_locks
            owner = None if is_lookup_pending else self._get_known_owner(principal, routing_key)
            if owner is None:
                if principal.is_forwarded:
                    return NOT_OWNER_RESPONSE
                owner = await self.find_owner(principal, routing_key, deadline)
            node_id, session_id = owner
            if node_id == self.store.node_id:
                return await self._execute_locally(session_id, execute)
            if response := await self._forward_request(node_id, request):
                return response
            self._owner_cache.pop(routing_key, None)
            await trio.sleep(_POLL_INTERVAL_SECONDS)
            if trio.current_time() > deadline:
                raise _build_unreachable_error(routing_key)

    async def find_owner(self, principal: Principal, routing_key: str, deadline: float) -> tuple[str, str]:
        """Wait until the owner is reachable, and return it as `_get_known_owner` does."""
        with trio.move_on_at(deadline):
            async with self._lookup_locks.setdefault(routing_key, trio.StrictFIFOLock()):
                while (owner := self._get_known_owner(principal, routing_key)) is None:
                    if not await self._refresh_owner(principal, routing_key):
                        await trio.sleep(_POLL_INTERVAL_SECONDS)
                return owner
        raise _build_unreachable_error(routing_key)

    async def place_session(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        """Open a session on the node with the fewest sessions, among the reachable nodes with capacity."""
        own_id, placements = self.store.node_id, self._recent_placements
        nodes = [node for node in self.membership.nodes.values() if node.capacity > 0]
        # A node's status is up to two heartbeats old, so add the sessions placed on it in that interval.
        cutoff = trio.current_time() - 2 * self.membership.heartbeat_interval_seconds
        while placements and placements[0][0] < cutoff:
            placements.popleft()
        placed_counts = Counter(node_id for _, node_id in placements)
        nodes.sort(key=lambda node: (node.session_count + placed_counts[node.id], node.id != own_id))
        for node in nodes:
            if node.id != own_id and node.id not in self.connections.clients:
                continue
            placements.append((trio.current_time(), node.id))
            if node.id == own_id and not self.service.is_draining:
                return await execute()
            # This node has claimed the idempotency key, so the other node must not claim it again.
            if response := await self._forward_request(node.id, request._replace(idempotency_key=None)):
                return response
        raise create_overloaded_error(
            "No node of the cluster has capacity for another session. Retry shortly."
        )

    async def gather_responses(self, request: RoutedRequest, execute: Executor) -> list[Any]:
        """Return the decoded responses of this node, and then of every other reachable node."""
        bodies = [decode_json((await execute())[1])]

        async def query_node(node_id: str) -> None:
            response = await self._forward_request(node_id, request)
            if response is not None and response[0] < 400:
                bodies.append(decode_json(response[1]))

        async with trio.open_nursery() as nursery:
            for node_id in self.connections.clients:
                nursery.start_soon(query_node, node_id)
        return bodies

    @asynccontextmanager
    async def reserve_quotas(self, tenant: Tenant | None, resources: list[Resource]) -> AsyncIterator[None]:
        """Reserve one of each resource cluster-wide, until the new session or tab has been saved."""
        if tenant is None:
            yield
            return
        async with AsyncExitStack() as stack:
            for resource in resources:
                reservation = (tenant.id, resource, secrets.token_hex(8))
                stack.push_async_callback(self.store.execute_or_defer, "release_quota", *reservation)
                quota = getattr(tenant.info.quotas, resource)
                if not await self.store.execute_script(
                    "reserve_quota", *reservation, quota, _RESERVATION_SECONDS
                ):
                    raise build_quota_error(tenant.info.quotas, resource)
            yield

    async def _forward_request(self, node_id: str, request: RoutedRequest) -> EncodedResponse | None:
        """Return a node's response, or None if the request was not sent or the node did not accept it."""
        principal, operation, params, key = request
        client = self.connections.clients.get(node_id)
        if client is None or client.is_closed:
            return None
        body = encode_json(params)
        if len(body) + _ENVELOPE_BYTES > get_max_request_bytes(self.service.config.limits):
            # The other node would close the connection, which all tenants share.
            raise WebToolError("too_large", "The request is too large to forward to another node. Split it.")
        result, error = await client.exchange(operation.name, body, encode_sender(principal, key))
        if error is None:
            return operation.get_success_status(params), bytes(result)
        # A site can choose any code, but its errors always have may_have_run set.
        is_unsent = client.is_closed and error["code"] == "interrupted"
        if not error["may_have_run"] and (is_unsent or error["code"] == _NOT_OWNER_CODE):
            return None
        return encode_error_response(WebToolError(**error))

    def _get_known_owner(self, principal: Principal, routing_key: str) -> tuple[str, str] | None:
        """Return the owner's node id and, if it is this node, the session id, or None if unknown."""
        node_id = self._owner_cache.get(routing_key)
        if node_id is not None and not principal.is_forwarded and node_id in self.connections.clients:
            return node_id, ""
        session_id = self.service.directory.find_session_id(principal, routing_key)
        if (
            session_id is None
            or session_id in self.releasing_ids
            or session_id in self.membership.restoring_ids
        ):
            return None
        return self.store.node_id, session_id

    async def _refresh_owner(self, principal: Principal, routing_key: str) -> bool:
        """Read the owner from the store, and return whether the cache changed. Raise ``not_found``."""
        fields = await self.store.execute_script("locate_session", routing_key)
        session_id, node_id, tenant_id = (value.decode() for value in fields) if fields else ("", "", "")
        if not fields or not principal.can_access(session_id, tenant_id):
            raise create_not_found_error("tab" if routing_key.startswith("tab") else "session", routing_key)
        if node_id in ("", self.store.node_id) or self._owner_cache.get(routing_key) == node_id:
            return False
        if len(self._owner_cache) >= _MAX_CACHED_OWNERS:
            self._owner_cache.clear()
        self._owner_cache[routing_key] = node_id
        return True

    async def _execute_locally(self, session_id: str, execute: Executor) -> EncodedResponse:
        self.active_counts[session_id] += 1
        try:
            return await execute()
        finally:
            self.active_counts[session_id] -= 1
            if not self.active_counts[session_id]:
                del self.active_counts[session_id]


def _get_routing_key(params: wire.TabRef | wire.SessionRef | wire.CallRef) -> str | None:
    """Return the tab id or session id in a request, or None if the request has a malformed id."""
    if isinstance(params, wire.CallRef):
        return params.call.split(".")[1] if "." in params.call else None
    return (params.tab or None) if isinstance(params, wire.TabRef) else params.session


def _build_unreachable_error(routing_key: str) -> WebToolError:
    message = f"The request did not run: the node that owns {routing_key} is unreachable. Retry shortly."
    return WebToolError("interrupted", message, retryable=True)
