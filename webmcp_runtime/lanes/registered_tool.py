"""A tool that is registered in one document, which connects the scheduler to a lane."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, override

import trio

from webmcp_runtime.cdp.messages import DownloadWillBegin
from webmcp_runtime.cdp.world import IsolatedWorld
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.scheduler.core import Batch, CallQueue, Job, Lane, ToolRoute
from webmcp_runtime.scheduler.settling import Settler, TabSummary
from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.util.json import decode_json, encode_json

_MAX_DIRECT_BATCH_SIZE = 256


class ToolLane(Lane, Protocol):
    """A lane that a tool can be registered on."""

    def send_batch(self, batch: Batch, tool: RegisteredTool) -> None:
        """Start the rows of ``batch`` in order. Report outcomes later, never from inside this call."""


class DispatchObserver(Protocol):
    """Observes the batches of a tab's tools. `Watchdog` implements it, and assigns itself to the tab."""

    def before_send(self, batch: Batch) -> None: ...

    def after_abort(self, batch: Batch) -> None: ...


class TabStateBase(TabSummary, ABC):
    """The part of a tab's state that tools and lanes use. `TabState` extends it."""

    services: RuntimeServices
    settler: Settler[Batch]
    dispatch_observer: DispatchObserver
    consume_reset_error: Callable[[Job], WebToolError | None]
    tools: dict[str, list[RegisteredTool]]
    navigating_frames: set[str]
    recent_downloads: deque[DownloadWillBegin]

    @abstractmethod
    def notify_changed(self) -> None:
        """Call the tab's observers, and reevaluate the conditions of `wait_until`."""

    @abstractmethod
    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait until ``condition`` returns a true value. It is evaluated after each change to the tab."""


@dataclass(slots=True)
class DispatchInfo:
    """How calls reach a tool. It is not part of the signature, so it can change while calls are queued.

    Attributes:
        address: The JSON with which the lane identifies the tool.
        world: The isolated world of the tool's document.
    """

    lane: ToolLane
    lane_name: str
    address: bytes
    world: IsolatedWorld
    kind: str = "imperative"
    needs_manual_submit: bool = False
    output_schema: Any = None
    exposed_to: tuple[str, ...] = ()
    backend_node_id: int | None = None
    dialect: Dialect = Dialect.UNDECLARED


class RegisteredTool(ToolRoute):
    """One tool in one document. It holds a reference to its definition in the registry until it is closed.

    Args:
        defer_batch: Takes over a batch whose inputs need asynchronous validation, and returns whether it did.
    """

    def __init__(
        self,
        tab: TabStateBase,
        queue: CallQueue,
        signature: bytes,
        digest: str,
        frame: str,
        origin: str,
        defer_batch: Callable[[Batch, RegisteredTool], bool],
    ) -> None:
        super().__init__(tab, queue)
        self.definition = self._shared_definition = tab.services.registry.acquire(signature, digest)
        self.frame = frame
        self.origin = origin
        self.rate_limiter = tab.services.rate_limiters.get_limiter(origin)
        self.settler = tab.settler
        self.is_removal_pending = False
        self._tab = tab
        self._defer_batch = defer_batch

    def set_dispatch_info(self, info: DispatchInfo) -> None:
        """Apply a registration by the page. The first one must precede any call."""
        self.dispatch_info = info
        self.lane = info.lane
        self.registered_at = trio.current_time()
        self.definition = self._shared_definition.with_dialect(info.dialect)
        self.waits_for_aborted_call = info.kind == "form"
        self.is_defined_tool = info.kind == "defined"
        can_batch = info.lane_name == "direct" and self.rate_limiter is None
        self.max_batch_size = _MAX_DIRECT_BATCH_SIZE if can_batch else 1

    @override
    def check_dispatch(self, job: Job) -> WebToolError | None:
        return None if self.definition.is_read_only else self._tab.consume_reset_error(job)

    @override
    def send_batch(self, batch: Batch) -> None:
        if self.definition.has_deferred_input and self._defer_batch(batch, self):
            return  # `Batch.resend` calls this method again once the inputs are validated.
        self._tab.dispatch_observer.before_send(batch)
        # A defined tool is watched only once it uses the page.
        if not self.is_defined_tool:
            self._tab.settler.watch_batch(batch, is_direct=self.dispatch_info.lane_name == "direct")
        self.dispatch_info.lane.send_batch(batch, self)

    @override
    def on_batch_aborted(self, batch: Batch) -> None:
        self._tab.dispatch_observer.after_abort(batch)

    @override
    def close(self, reason: str) -> None:
        self._tab.services.registry.release(self.definition.digest)
        super().close(reason)

    def to_tool(self, origin: str) -> Tool:
        info = self.dispatch_info
        return self.definition.to_tool(
            origin=origin,
            frame=self.frame,
            kind=info.kind,
            lane=info.lane_name,
            output_schema=decode_json(encode_json(info.output_schema)),
            exposed_to=info.exposed_to,
        )
