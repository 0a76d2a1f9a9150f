"""The state that a remote runtime shares with its sessions and tabs."""

from contextlib import suppress
from dataclasses import dataclass

import trio

from webmcp_runtime import wire
from webmcp_runtime.client.rpc import RpcClient
from webmcp_runtime.errors import WebToolError

_CLOSE_TIMEOUT_SECONDS = 10


@dataclass
class ServiceConnection:
    """An RPC client, and what `Runtime.drain` needs to know about its calls."""

    rpc: RpcClient
    is_draining: bool = False
    pending_call_count: int = 0

    def raise_if_draining(self) -> None:
        if self.is_draining:
            raise WebToolError("overloaded", "The runtime is stopping, and accepts no more work.", True)

    async def request_deletion(self, method: str, **params: str) -> None:
        """Close a session or tab, even if the calling task is cancelled or the object is already closed."""
        with trio.move_on_after(_CLOSE_TIMEOUT_SECONDS, shield=True), suppress(WebToolError):
            await self.rpc.call(method, **params)


def clamp_timeout(timeout: float) -> float:
    """Limit ``timeout``, which can be infinite, to the maximum that the service accepts."""
    return min(timeout, wire.MAX_TIMEOUT_SECONDS)
