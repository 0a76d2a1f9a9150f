"""Keeps the addresses of the store and of every node in the egress denylist."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NoReturn

import trio

from webmcp_runtime.service.egress.policy import Endpoint, EndpointDenylist

_LOOKUP_INTERVAL_SECONDS = 5.0
_LOOKUP_TIMEOUT_SECONDS = 5.0
# A node that is paused or partitioned loses its lease, but still listens.
_RETENTION_SECONDS = 3600.0


class EndpointTracker:
    """Denies each endpoint of the cluster, and the addresses that its hostname resolves to."""

    def __init__(self, denylist: EndpointDenylist) -> None:
        self._denylist = denylist
        self._endpoints: set[Endpoint] = set()
        self._has_new_endpoints = trio.Event()
        self._expiry_by_endpoint: dict[Endpoint, float] = {}
        self._addresses_by_endpoint: dict[Endpoint, list[Endpoint]] = {}

    def set_endpoints(self, endpoints: Iterable[Endpoint]) -> None:
        """Deny ``endpoints`` immediately, and schedule the lookups of new hostnames."""
        previous_endpoints, self._endpoints = self._endpoints, set(endpoints)
        if not self._endpoints <= previous_endpoints:
            self._update_denylist()
            self._has_new_endpoints.set()

    async def run_lookups(self, task_status: trio.TaskStatus[None]) -> NoReturn:
        """Resolve the hostnames periodically. The task starts after the first round."""
        while True:
            self._has_new_endpoints = trio.Event()
            with trio.move_on_after(_LOOKUP_TIMEOUT_SECONDS):
                async with trio.open_nursery() as nursery:
                    for endpoint in self._endpoints:
                        nursery.start_soon(self._resolve_endpoint, endpoint)
            self._update_denylist()
            task_status.started()
            task_status = trio.TASK_STATUS_IGNORED
            with trio.move_on_after(_LOOKUP_INTERVAL_SECONDS):
                await self._has_new_endpoints.wait()

    async def _resolve_endpoint(self, endpoint: Endpoint) -> None:
        host, port = endpoint
        with suppress(OSError, UnicodeError):  # After a failure, the previous addresses remain denied.
            entries = await trio.socket.getaddrinfo(host, port, type=trio.socket.SOCK_STREAM)
            addresses = self._addresses_by_endpoint[endpoint] = [
                (str(entry[4][0]), port) for entry in entries
            ]
            self._denylist.add_endpoints(addresses)

    def _update_denylist(self) -> None:
        now, expiries = trio.current_time(), self._expiry_by_endpoint
        for endpoint in self._addresses_by_endpoint.keys() - self._endpoints:
            expiries |= dict.fromkeys(self._addresses_by_endpoint.pop(endpoint), now + _RETENTION_SECONDS)
        for endpoint in self._endpoints:
            addresses = self._addresses_by_endpoint.get(endpoint, [])
            expiries |= dict.fromkeys([endpoint, *addresses], now + _RETENTION_SECONDS)
        self._expiry_by_endpoint = {endpoint: expiry for endpoint, expiry in expiries.items() if expiry > now}
        self._denylist.replace_endpoints(self._expiry_by_endpoint)
