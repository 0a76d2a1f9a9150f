"""The state that all documents of a tab share: its status, its tool index and its change notifications."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from itertools import chain
from typing import override

import trio

from webmcp_runtime.events import EventHub
from webmcp_runtime.lanes.registered_tool import RegisteredTool, TabStateBase
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.status import PageError, TabStatus
from webmcp_runtime.page.resets import ResetTracker
from webmcp_runtime.scheduler.core import Batch, CallQueue, Job
from webmcp_runtime.scheduler.settling import ToolDigests

_MAX_ERROR_COUNT = 50
_MAX_DOWNLOAD_COUNT = 16


class TabState(TabStateBase):
    """The mutable state of one tab.

    Attributes:
        status: READY, RECOVERING, MOVING or FAILED. `Page.status` adds the other two values.
        is_suspended: The status is RECOVERING or MOVING, so a call cannot take the resolver's fast path.
        failure_reason: Why recovery was abandoned. It is kept until the caller navigates the tab.
        shared_queue: The queue of all calls, under ``ordering="tab"``.
        tools: The tools by name, one for each frame that has that name.
        last_activity_at: When the tool set last changed, or a frame last finished loading.
        discovery_count: The number of tool discoveries in progress.
        settling_count: The number of calls that have returned and wait for the page to apply them.
        navigating_frames: The ids of the frames that have a navigation in progress.
        world_scripts: The scripts that run in each document's isolated world, before the page's scripts.
        observers: Called after each change, inside the CDP reader task.
    """

    def __init__(self, services: RuntimeServices, events: EventHub) -> None:
        super().__init__()
        self.services = services
        self.events = events
        self.status = TabStatus.READY
        self.is_suspended = False
        self.failure_reason: str | None = None
        self.shared_queue = CallQueue() if services.ordering == "tab" else None
        self.tools = {}
        self.last_activity_at = trio.current_time()
        self.discovery_count = 0
        self.settling_count = 0
        self.resets = ResetTracker(self)
        self.consume_reset_error = self.resets.consume_reset_error
        self.errors: deque[PageError] = deque(maxlen=_MAX_ERROR_COUNT)
        self.navigating_frames = set()
        self.recent_downloads = deque(maxlen=_MAX_DOWNLOAD_COUNT)
        self.world_scripts: list[str] = []
        self.observers: list[Callable[[], None]] = []
        self._is_migrating = False
        self._tool_digests: ToolDigests = {}
        self._changed_names: set[str] = set()
        self._removed_tools_with_jobs: list[RegisteredTool] = []
        self._waiters = trio.lowlevel.ParkingLot()

    def begin_recovery(self) -> None:
        self._set_status(TabStatus.RECOVERING)

    def end_recovery(self, failure_reason: str | None = None) -> None:
        """Leave RECOVERING. With ``failure_reason``, calls are rejected until `clear_failure`."""
        self.failure_reason = failure_reason or self.failure_reason
        self._set_status(self._compute_status())

    def clear_failure(self) -> None:
        self.failure_reason = None
        if self.status is TabStatus.FAILED:
            self._set_status(TabStatus.READY)

    def set_migrating(self, is_migrating: bool) -> None:
        """Enter or leave MOVING. During a recovery, the change takes effect in `end_recovery`."""
        self._is_migrating = is_migrating
        if self.status not in (TabStatus.RECOVERING, status := self._compute_status()):
            self._set_status(status)

    def replace_tool(self, name: str, old: RegisteredTool | None, new: RegisteredTool | None) -> None:
        """Add, replace or remove a tool in the index, and publish the event."""
        tools = [tool for tool in self.tools.pop(name, ()) if tool is not old] + ([new] if new else [])
        if old is not None and old.jobs:
            self._removed_tools_with_jobs.append(old)  # Its running call continues.
        if tools:
            self.tools[name] = tools
        self.last_activity_at = trio.current_time()
        self.record_tool_change(name)
        if new is not None:
            type = "tool.added" if old is None else "tool.changed"
            self.events.publish(type, name, new.frame, digest=new.definition.digest)
        elif old is not None:
            self.events.publish("tool.removed", name, old.frame, digest=old.definition.digest)

    def record_tool_change(self, name: str) -> None:
        self.version += 1
        if name in self.tools or name in self._tool_digests:
            self._changed_names.add(name)
        else:
            self._changed_names.discard(name)

    @override
    def get_tool_digests(self) -> ToolDigests:
        if self._changed_names:
            updated = dict(self._tool_digests)
            while self._changed_names:
                name = self._changed_names.pop()
                live_tools = (tool for tool in self.tools.get(name, ()) if not tool.is_removal_pending)
                updated[name] = frozenset(tool.definition.digest for tool in live_tools)
                if not updated[name]:
                    del updated[name]
            if updated != self._tool_digests:
                self._tool_digests = updated
        return self._tool_digests

    def iter_jobs(self) -> Iterator[Job]:
        """Iterate over the jobs that are queued or running."""
        self._removed_tools_with_jobs = [tool for tool in self._removed_tools_with_jobs if tool.jobs]
        tools = chain(self._removed_tools_with_jobs, *self.tools.values())
        return (job for tool in tools for job in tool.jobs)

    def list_batches(self) -> list[Batch]:
        return [job.batch for job in self.iter_jobs() if job.batch is not None]

    def list_waiting_batches(self) -> list[Batch]:
        """Return the batches that wait for the user."""
        return [batch for batch in self.list_batches() if batch.waiting_for and not batch.is_aborted]

    def wake_waiters(self) -> None:
        """Reevaluate the conditions of `wait_until`, after a change that observers do not need."""
        self._waiters.unpark_all()

    @override
    def notify_changed(self) -> None:
        self._waiters.unpark_all()
        for observer in self.observers:
            observer()

    @override
    async def wait_until(self, condition: Callable[[], object]) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        while not condition():
            await self._waiters.park()

    def start_discovery(self, discover_tools: Callable[[], Awaitable[None]]) -> None:
        """Run ``discover_tools`` in the background. The tool set is not settled until it returns."""

        async def run_discovery() -> None:
            await discover_tools()
            self.discovery_count -= 1
            self.notify_changed()

        self.discovery_count += 1
        self.services.nursery.start_soon(run_discovery)

    def _compute_status(self) -> TabStatus:
        if self._is_migrating:
            return TabStatus.MOVING
        return TabStatus.READY if self.failure_reason is None else TabStatus.FAILED

    def _set_status(self, status: TabStatus) -> None:
        self.status = status
        self.is_suspended = status in (TabStatus.RECOVERING, TabStatus.MOVING)
        self.last_activity_at = trio.current_time()
        self.notify_changed()
