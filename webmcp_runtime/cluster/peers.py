"""Connections to the WebSocket interface of the other nodes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from webmcp_runtime.client.rpc import RpcClient, open_rpc
from webmcp_runtime.cluster.membership import Membership
from webmcp_runtime.cluster.store import ClusterStore
from webmcp_runtime.errors import BrowserError, WebToolError
from webmcp_runtime.service.auth.principal import Principal
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import wait_until

_PINGS_PER_IDLE_TIMEOUT = 4
_RECONNECTS_PER_IDLE_TIMEOUT = 16
_INITIAL_CONNECT_SECONDS = 1


def encode_sender(principal: Principal, idempotency_key: str | None = None) -> bytes:
    """Encode the JSON-RPC members that identify the original sender of a forwarded request."""
    sender = (principal.role, principal.tenant and principal.tenant.id, principal.session_id)
    return b"," + encode_json({"sender": sender, "idempotency_key": idempotency_key})[1:-1]


@dataclass
class PeerConnections:
    """One connection to each other node that has a lease.

    Attributes:
        idle_timeout: Seconds without a ping response after which a connection closes and its requests fail.
        on_connected: Awaited for each new connection, before it is added to ``clients``.
        clients: The open connections, by node id.
    """

    membership: Membership
    store: ClusterStore
    idle_timeout: float
    on_connected: Callable[[RpcClient], Awaitable[None]] | None = None
    clients: dict[str, RpcClient] = field(default_factory=dict)

    async def maintain_connections(self, task_status: trio.TaskStatus[None]) -> None:
        scopes: dict[str, trio.CancelScope] = {}

        def reconcile_connections() -> None:
            nodes = self.membership.nodes
            for id in scopes.keys() - nodes.keys():
                scopes.pop(id).cancel()
            for id in nodes.keys() - scopes.keys() - {self.store.node_id}:
                scopes[id] = trio.CancelScope()
                nursery.start_soon(self._reconnect_until_cancelled, id, nodes[id].url, scopes[id])

        async with trio.open_nursery() as nursery:
            self.membership.heartbeat_observers.append(reconcile_connections)
            try:
                reconcile_connections()
                with trio.move_on_after(_INITIAL_CONNECT_SECONDS):
                    await wait_until(lambda: len(self.clients) == len(scopes), 0.005)
                task_status.started()
                await trio.sleep_forever()
            finally:
                self.membership.heartbeat_observers.remove(reconcile_connections)

    async def _reconnect_until_cancelled(self, id: str, url: str, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                with suppress(BrowserError, WebToolError, trio.TooSlowError):
                    await self._run_connection(id, url)
                await trio.sleep(self.idle_timeout / _RECONNECTS_PER_IDLE_TIMEOUT)

    async def _run_connection(self, id: str, url: str) -> None:
        with trio.fail_after(self.idle_timeout) as idle_scope:
            async with open_rpc(url, self.store.node_key, "a node", "Check its node_url") as client:
                if self.on_connected is not None:
                    await self.on_connected(client)
                self.clients[id] = client
                try:
                    while True:
                        await client.call("whoami")
                        idle_scope.relative_deadline = self.idle_timeout
                        await trio.sleep(self.idle_timeout / _PINGS_PER_IDLE_TIMEOUT)
                finally:
                    del self.clients[id]
