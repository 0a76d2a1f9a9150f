"""One node's membership in the cluster: its lease, and the sessions that it acquires and releases."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import msgspec
import trio

from webmcp_runtime.cluster.store import ClusterStore, StoreUnavailableError
from webmcp_runtime.service.core.context import Service
from webmcp_runtime.service.core.persistence import (
    record_failed_session,
    restore_session,
    save_all_sessions,
    save_session,
)
from webmcp_runtime.service.egress.policy import Endpoint, list_interface_addresses, parse_endpoint
from webmcp_runtime.service.sessions.failed import FailedSession
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import compute_backoff

_HEARTBEATS_PER_LEASE = 8
_USABLE_LEASE_FRACTION = 0.9  # Allows for clock drift between the node and the store.
_MAX_CONCURRENT_RESTORES = 16
_MAX_RESTORE_BACKOFF_SECONDS = 60.0
_WILDCARD_HOSTS = ("", "0.0.0.0", "::")
_UNDECRYPTABLE_REASON = "The stored session is corrupt, or its secret is no longer configured."


class NodeStatus(msgspec.Struct):
    """The payload of a heartbeat. Nodes of earlier releases read the encoded field names.

    Attributes:
        capacity: The number of additional sessions that the node can open.
        usage: For each tenant id, the total and the pending request count on the node.
        endpoints: Where the node listens, which can differ from ``url``.
    """

    id: str
    url: str
    session_count: int = msgspec.field(name="sessions")
    capacity: int = msgspec.field(name="room")
    usage: dict[str, tuple[int, int]]
    store_request_count: int = msgspec.field(name="steps")
    endpoints: list[Endpoint] = []


class Membership:
    """Renews this node's lease, and tracks the other nodes.

    Attributes:
        nodes: The nodes that had a lease at the last heartbeat, by id.
        restoring_ids: The sessions that this node owns in the store, but has not yet opened.
        heartbeat_observers: Called after each heartbeat has updated ``nodes``.
    """

    def __init__(self, service: Service, store: ClusterStore, url: str, nursery: trio.Nursery) -> None:
        self._service = service
        self._store = store
        self._url = url
        self._nursery = nursery
        self._lease_seconds = service.config.lease
        self._lease_milliseconds = round(self._lease_seconds * 1000)
        self._connected_since = math.inf
        self._keys_revision = b""
        self._needs_reconciliation = False
        self._keys_lock = trio.StrictFIFOLock()
        self._keys_read_at = -math.inf
        self._secret_check = store.keyring.active.secret_check
        self._restore_failure_counts: Counter[str] = Counter()
        hosts = (
            list_interface_addresses() if service.config.host in _WILDCARD_HOSTS else [service.config.host]
        )
        self._endpoints = [(host, service.directory.service_port) for host in hosts]
        self.heartbeat_interval_seconds = self._lease_seconds / _HEARTBEATS_PER_LEASE
        self.nodes: dict[str, NodeStatus] = {}
        self.restoring_ids: set[str] = set()
        self.heartbeat_observers: list[Callable[[], None]] = []
        store.on_ownership_lost = self._drop_session

    async def run_heartbeats(self, task_status: trio.TaskStatus[None]) -> NoReturn:
        self._service.runtime.set_lease_expiry(-math.inf)
        await self._join_cluster()
        await self.send_heartbeat()
        task_status.started()
        while True:
            await trio.sleep(self.heartbeat_interval_seconds)
            with suppress(StoreUnavailableError):
                await self.send_heartbeat()

    async def send_heartbeat(self) -> None:
        """Renew the lease, evict nodes with expired leases, and acquire sessions that have no owner."""
        sent_at, node_id = trio.current_time(), self._store.node_id
        # A store outage expires every lease, so wait one lease for the other nodes to renew theirs.
        can_evict = sent_at - self._connected_since > self._lease_seconds
        status = self._build_status()
        capacity = min(status.capacity, _MAX_CONCURRENT_RESTORES - len(self.restoring_ids))
        try:
            response = await self._store.execute_script(
                "send_heartbeat", self._lease_milliseconds, encode_json(status), int(can_evict), capacity
            )
        except StoreUnavailableError:
            self._connected_since = math.inf
            self._needs_reconciliation = True
            raise
        if node_id != self._store.node_id:
            return
        if response is None:
            self._handle_eviction()
            await self._join_cluster()
            return
        statuses, acquired_ids, keys_revision, secret_check = response
        self._apply_secret(secret_check)
        self._connected_since = min(self._connected_since, trio.current_time())
        self._service.runtime.set_lease_expiry(sent_at + self._lease_seconds * _USABLE_LEASE_FRACTION)
        self._acquire_sessions(acquired_ids)
        self._apply_statuses([msgspec.json.decode(body, type=NodeStatus) for body in statuses])
        if self._needs_reconciliation:
            # A heartbeat whose response was lost may have assigned sessions to this node.
            await self._store.run_maintenance()
            self._acquire_sessions(await self._store.execute_script("list_owned_sessions"))
            self._needs_reconciliation = False
        if keys_revision != self._keys_revision:
            await self.refresh_keys()
            self._keys_revision = keys_revision
        # Only a heartbeat clears a failure, because a store that is out of memory still serves reads.
        self._store.health.clear_failure()

    def list_endpoints(self) -> list[Endpoint]:
        """Return the URL's endpoint and the listening endpoints of every node."""
        endpoints = [parse_endpoint(self._url)]
        for node in self.nodes.values():
            endpoints += [parse_endpoint(node.url), *node.endpoints]
        return endpoints

    async def refresh_keys(self) -> None:
        """Reload the keys, and close the sessions of revoked ones. Concurrent callers share one read."""
        requested_at = trio.current_time()
        async with self._keys_lock:
            if self._keys_read_at < requested_at:
                started_at = trio.current_time()
                for tenant in await self._service.credentials.load_keys():
                    self._nursery.start_soon(self._service.directory.close_tenant_sessions, tenant)
                self._keys_read_at = started_at

    async def release_session(self, managed: ManagedSession) -> None:
        """Save a session's current state, close it on this node, and let another node acquire it."""
        await managed.session.storage_state()
        await save_session(self._service, managed)
        self._drop_session(managed.session.id)
        await self._store.execute_or_defer("release_session", managed.session.id)

    async def leave_cluster(self) -> None:
        self._service.runtime.set_lease_expiry(-math.inf)
        await self._store.execute_or_defer("leave_cluster")

    async def _join_cluster(self) -> None:
        status = encode_json(self._build_status())
        await self._store.execute_script(
            "join_cluster", self._lease_milliseconds, status, self._store.keyring.preferred_check
        )

    def _apply_secret(self, secret_check: bytes) -> None:
        """Use the secret that is active in the store. After a rotation, encrypt every session again."""
        if not self._store.keyring.activate_secret(secret_check):
            raise self._store.record_failure("has a different secret")
        if secret_check != self._secret_check:
            self._secret_check = secret_check
            self._nursery.start_soon(self._reencrypt_sessions)

    async def _reencrypt_sessions(self) -> None:
        for managed in list(self._service.directory.sessions.values()):
            async with managed.save_lock:  # A save in progress may have used the previous secret.
                managed.saved_hash = None
        await save_all_sessions(self._service)
        self._service.telemetry.log.info("cluster.secret_rotated")

    def _build_status(self) -> NodeStatus:
        service, store = self._service, self._store
        session_count = len(service.directory.sessions.keys() | self.restoring_ids)
        capacity = 0 if service.is_draining else max(0, service.runtime.capacity - session_count)
        usage = {
            id: (tracker.total_count, tracker.pending_count)
            for id, tenant in service.credentials.tenants.items()
            if (tracker := tenant.quota_tracker).total_count
        }
        return NodeStatus(
            store.node_id, self._url, session_count, capacity, usage, store.request_count, self._endpoints
        )

    def _apply_statuses(self, statuses: list[NodeStatus]) -> None:
        peers = [status for status in statuses if status.id != self._store.node_id]
        for tenant_id, tenant in self._service.credentials.tenants.items():
            new_request_count = remote_pending_count = 0
            for status in peers:
                total_count, pending_count = status.usage.get(tenant_id, (0, 0))
                previous_total_count, _ = self.nodes.get(status.id, status).usage.get(tenant_id, (0, 0))
                new_request_count += total_count - previous_total_count
                remote_pending_count += pending_count
            tenant.quota_tracker.add_remote_usage(new_request_count, remote_pending_count)
        previous_nodes, self.nodes = self.nodes, {status.id: status for status in statuses}
        for id in previous_nodes.keys() - self.nodes.keys():
            self._service.telemetry.log.warning("cluster.node_removed", node=id)
        for observer in self.heartbeat_observers:
            observer()

    def _acquire_sessions(self, ids: list[bytes]) -> None:
        directory = self._service.directory
        for id in {id.decode() for id in ids} - {
            *self.restoring_ids,
            *directory.sessions,
            *directory.failed_sessions,
        }:
            self._store.cancel_deferred_release(id)
            self.restoring_ids.add(id)
            self._nursery.start_soon(self._restore_or_release, id, self._store.node_id)

    async def _restore_or_release(self, id: str, node_id: str) -> None:
        """Restore an acquired session. Release it if that fails, or if ``node_id`` was evicted meanwhile."""
        is_restored, failed = False, None
        with suppress(StoreUnavailableError):
            if (stored := await self._store.read_session(id)) is not None:
                failed = await self._restore_stored_session(id, *stored)
                is_restored = failed is None
        if failed is not None and node_id == self._store.node_id:
            self.restoring_ids.discard(id)
            if not failed.is_corrupt:
                await self._release_after_backoff(failed)
            return
        self._restore_failure_counts.pop(id, None)
        if not is_restored or node_id != self._store.node_id:
            self._drop_session(id)
            await trio.sleep(self.heartbeat_interval_seconds)
            await self._store.execute_or_defer("release_session", id)
        self.restoring_ids.discard(id)

    async def _restore_stored_session(
        self, id: str, tenant_id: str | None, body: bytes | None
    ) -> FailedSession | None:
        if self._service.credentials.is_revoked(tenant_id):
            await self.refresh_keys()  # Another node may have just created the key.
        if body is None:
            failed = FailedSession(id, tenant_id, _UNDECRYPTABLE_REASON, is_corrupt=True)
            return record_failed_session(self._service, failed)
        return await restore_session(self._service, id, body)

    async def _release_after_backoff(self, failed: FailedSession) -> None:
        """Keep a failed session, so that it can be listed and deleted, and then let any node retry it."""
        failed_sessions, failure_counts = (
            self._service.directory.failed_sessions,
            self._restore_failure_counts,
        )
        failure_counts[failed.id] += 1
        backoff_seconds = compute_backoff(failure_counts[failed.id], _MAX_RESTORE_BACKOFF_SECONDS)
        await trio.sleep(self.heartbeat_interval_seconds + backoff_seconds)
        if failed_sessions.get(failed.id) is failed:
            del failed_sessions[failed.id]
            await self._store.execute_or_defer("release_session", failed.id)
        else:
            failure_counts.pop(failed.id, None)

    def _handle_eviction(self) -> None:
        self._service.telemetry.log.warning("cluster.evicted", node=self._store.node_id)
        self._service.runtime.set_lease_expiry(-math.inf)
        self._store.regenerate_node_id()
        self._connected_since = math.inf
        for id in [*self._service.directory.sessions, *self._service.directory.failed_sessions]:
            self._drop_session(id)

    def _drop_session(self, id: str) -> None:
        """Close a session on this node, if it is open, and leave its record in the store."""
        self._service.directory.failed_sessions.pop(id, None)
        if (managed := self._service.directory.sessions.pop(id, None)) is not None:
            managed.is_migrated = True
            managed.session.close("its session moved to another node")
            managed.tasks.cancel()
