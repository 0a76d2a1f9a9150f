"""The calls to consequential tools that wait for the user's approval."""

import secrets
from typing import Any

import trio

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.local.tab import LocalTab
from webmcp_runtime.model.signature import parse_signature
from webmcp_runtime.scheduler.call import ResolvedTool
from webmcp_runtime.service.errors import create_not_found_error
from webmcp_runtime.util.tasks import open_background_nursery


class ApprovalQueue:
    """One session's pending approvals.

    Attributes:
        pending: Each approval and the channel that receives its decision, by approval id.
    """

    def __init__(self) -> None:
        self.pending: dict[str, tuple[wire.Approval, trio.MemorySendChannel[bool]]] = {}

    def record_decision(self, id: str, *, is_approved: bool) -> None:
        if id not in self.pending:
            raise create_not_found_error("approval", id)
        self.pending.pop(id)[1].send_nowait(is_approved)

    async def request_approval(
        self, tab: LocalTab, tool: ResolvedTool, name: str, inputs: list[Any], deadline: float
    ) -> WebToolError | None:
        """Wait for the user's decision. Return the call's error, or None if the user approves."""
        id = f"apr_{secrets.token_hex(8)}"
        description = parse_signature(tool.definition.signature).description
        approval = wire.Approval(
            id=id, tab=tab.id, origin=tool.origin, tool=name, description=description, inputs=inputs
        )
        send_channel, decisions = trio.open_memory_channel[bool](1)
        self.pending[id] = (approval, send_channel)
        tab.event_hub.publish("call.waiting", name, tool.frame, waiting_for="approval", approval=id)

        async def cancel_when_tab_closes() -> None:
            await tab.wait_until_closed()
            scope.cancel()

        try:
            with trio.move_on_at(deadline) as scope:
                async with open_background_nursery() as nursery:
                    nursery.start_soon(cancel_when_tab_closes)
                    is_approved = await decisions.receive()
                return None if is_approved else WebToolError("cancelled", f"The user declined {name}.")
        finally:
            self.pending.pop(id, None)
        if tab.closed:
            return WebToolError("interrupted", f"{name} was not called: its tab was closed.", retryable=True)
        return WebToolError("needs_user", f"The user did not approve {name} before the call's timeout.")
