"""The router of a service that is not in a cluster."""

from collections.abc import Callable
from typing import Any, Self, final

from starlette.types import ASGIApp

from webmcp_runtime.service.core.context import RoutedRequest, Service, Subscription
from webmcp_runtime.service.core.idempotency import Executor
from webmcp_runtime.service.core.persistence import save_all_sessions
from webmcp_runtime.service.errors import EncodedResponse


@final
class SingleNodeRouter:
    """A `RequestRouter` that executes every request on this node."""

    can_forward = False
    node_id = None

    def __init__(self, service: Service) -> None:
        self._service = service

    async def start(self) -> None:
        """Do nothing, because there is no cluster to join."""

    async def refresh_keys(self) -> None:
        """Do nothing, because only this node changes the keys."""

    async def route_to_owner(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        return await execute()

    async def route_cluster_wide(self, request: RoutedRequest, execute: Executor) -> EncodedResponse:
        return await execute()

    def wrap_mcp_endpoint(self, endpoint: ASGIApp) -> ASGIApp:
        return endpoint

    def describe_nodes(self) -> dict[str, Any]:
        return {}

    def subscribe_events(
        self, principal: object, request: object, subscribe_locally: Callable[[], Subscription]
    ) -> Subscription:
        return subscribe_locally()

    async def replicate_state(self, *_: object) -> Self:
        return self

    async def drain(self) -> None:
        service = self._service
        await service.runtime.drain(service.config.drain)
        if service.is_durable:
            for managed in list(service.directory.sessions.values()):
                await managed.session.storage_state()  # Refreshes the checkpoint that is saved.
        await save_all_sessions(service)
