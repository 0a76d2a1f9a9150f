"""Resolves the tool name of a call, and holds the call while that tool may still be registered."""

import difflib
import math
from collections import OrderedDict
from functools import partial

import trio

from webmcp_runtime.lanes.registered_tool import RegisteredTool
from webmcp_runtime.model.status import TabStatus
from webmcp_runtime.page.frame_tree import FrameTree
from webmcp_runtime.page.state import TabState
from webmcp_runtime.scheduler.core import Job
from webmcp_runtime.util.timers import Timer

QUIET_SECONDS = 0.5
"""A loaded page counts as settled once its tools have not changed for this long."""

_AFTER_CALL_SECONDS = 1.0
"""How long after a call has ended a missing tool may still appear, for example after a debounce."""

_MAX_WAIT_SECONDS = 5.0
"""The longest wait for a missing tool, unless the page is temporarily unavailable."""

_MAX_LISTED_COUNT = 10


class ToolResolver:
    """Submits each job to its tool's queue. Pending jobs are resolved in FIFO order, so none is reordered."""

    def __init__(self, state: TabState, frames: FrameTree) -> None:
        self.close_reason: str | None = None
        self._state = state
        self._frames = frames
        self._timers = state.services.timers
        # Each job has its `frame` argument and its wait timer. The keys are those of `_get_order_key`.
        self._pending: dict[str, OrderedDict[Job, tuple[str | None, Timer]]] = {}
        self._pending_count = 0
        self._retry_timer: Timer | None = None
        state.observers.append(self._retry_pending)

    def submit(self, job: Job, frame: str | None) -> None:
        """Queue ``job`` now or when its tool appears, or reject it. See `find_tools` for ``frame``."""
        if job.scheduler.is_draining and job.parent is None and self.close_reason is None:
            job.reject("overloaded", "the runtime is stopping")
            return
        tools = self._state.tools.get(job.name)
        if tools and len(tools) == 1 and not self._pending and not self._state.is_suspended:
            tool = tools[0]  # This is the fast path of `_try_resolve`.
            if tool.is_accepting and (frame is None or self._is_in_frame(tool, frame)):
                job.submit(tool)
                return
        # A nested call overtakes the pending jobs, because they may be waiting for its parent.
        is_first = job.parent is not None or self._get_order_key(job) not in self._pending
        if is_first and self._try_resolve(job, frame):
            return
        if self._pending_count >= (limit := self._state.services.limits.queued_calls):
            job.reject("overloaded", f"{limit:,} calls are already waiting for this tab's tools to appear")
            return
        job.on_resolve_timeout = partial(self._on_wait_timeout, job, frame, deadline=-math.inf)
        self._start_wait(job, frame, trio.current_time() + job.timeout)
        self._pending_count += 1
        self._retry_pending()

    def find_tools(self, name: str, frame: str | None) -> list[RegisteredTool]:
        """Return the tools called ``name`` that accept calls. ``frame`` is an id, an origin or "main"."""
        tools = self._state.tools.get(name, ())
        return [tool for tool in tools if tool.is_accepting and self._is_in_frame(tool, frame)]

    def explain_missing_tool(self, name: str, frame: str | None) -> str:
        """Return why `find_tools` finds nothing, as a clause for an error message."""
        toolsets = [document.toolset for document in self._frames.documents.values()]
        for toolset in toolsets:
            if name in toolset.rejection_reasons:
                return f"the page has it, but {toolset.rejection_reasons[name]}"
        if (reason := self._state.failure_reason or self._explain_unavailable_page()) is not None:
            return reason
        if tools := self.find_tools(name, None):
            return f"no frame {frame!r} has it. It is in {self._format_frames(tools)}"
        names = sorted({tool.definition.name for toolset in toolsets for tool in toolset.list_live_tools()})
        if not names:
            return (self._frames.main and self._frames.main.no_tools_reason) or "the page has no tools"
        if similar_names := difflib.get_close_matches(name[:128], names):
            return f"the page has no such tool. The nearest names are {', '.join(similar_names)}"
        suffix = f" and {len(names) - _MAX_LISTED_COUNT} more" if len(names) > _MAX_LISTED_COUNT else ""
        return f"the page has no such tool. It has {', '.join(names[:_MAX_LISTED_COUNT])}{suffix}"

    def get_toolset_stable_at(self) -> float:
        """Return when the tool set will count as settled if nothing changes, or infinity if it is busy."""
        is_busy = self._frames.is_loading() or self._state.is_suspended or self._state.settling_count
        return math.inf if is_busy else self._state.last_activity_at + QUIET_SECONDS

    def close(self, reason: str) -> None:
        self.close_reason = reason
        self._retry_pending()

    def _get_missing_tool_deadline(self, job: Job) -> float:
        # Calls that keep ending after the job was submitted must not extend its wait without limit.
        last_call_ended_at = min(self._state.last_call_ended_at, job.submitted_at + _AFTER_CALL_SECONDS)
        return max(self.get_toolset_stable_at(), last_call_ended_at + _AFTER_CALL_SECONDS)

    def _explain_unavailable_page(self) -> str | None:
        """Return why the page's tool set is temporarily unknown, or None if it is known."""
        main = self._frames.main
        if self._state.is_suspended:
            reason = f"the tab is {self._state.status}"
        elif main is not None and main.is_navigating:
            reason = "the page is navigating"
        elif main is None or main.is_unresponsive:
            reason = "the page is unresponsive"
        elif main.is_awaiting_initial_idle and not self._state.tools:
            reason = "the page is still loading"
        elif any(document.expects_tools for document in self._frames.documents.values()):
            reason = "the page's waitForToolsUntil promise is still pending"
        else:
            return None
        return f"{reason}. Try again shortly"

    def _is_in_frame(self, tool: RegisteredTool, frame: str | None) -> bool:
        document = self._frames.documents[tool.frame]
        return frame in (None, tool.frame, document.origin) or (frame == "main" and not document.parent_frame)

    def _format_frames(self, tools: list[RegisteredTool]) -> str:
        documents = (self._frames.documents[tool.frame] for tool in tools[:_MAX_LISTED_COUNT])
        return ", ".join(f"{doc.frame if doc.parent_frame else 'main'} ({doc.origin})" for doc in documents)

    def _try_resolve(self, job: Job, frame: str | None) -> bool:
        """Submit or reject ``job``. Return false if it must keep waiting."""
        if job.is_done:
            return True
        candidates = [tool for tool in self._state.tools.get(job.name, ()) if self._is_in_frame(tool, frame)]
        tools = [tool for tool in candidates if tool.is_accepting]
        if self.close_reason is not None:
            job.reject("interrupted", self.close_reason)
        elif self._state.failure_reason is not None:
            job.reject("unavailable", self._state.failure_reason)
        elif self._state.status is TabStatus.MOVING and job.parent is None:
            return False
        elif len(tools) > 1:
            job.reject("unavailable", f"several frames have it. Set frame to: {self._format_frames(tools)}")
        elif len(tools) < len(candidates):
            return False  # The intended tool may be one that is being registered again, or is navigating.
        elif tools:
            job.submit(tools[0])
        elif trio.current_time() >= self._get_missing_tool_deadline(job):
            job.reject("unavailable", self.explain_missing_tool(job.name, frame))
        else:
            return False
        return True

    def _on_wait_timeout(self, job: Job, frame: str | None, deadline: float) -> None:
        is_page_unavailable = self._explain_unavailable_page() is not None
        if not job.is_done and is_page_unavailable and trio.current_time() < deadline:
            self._start_wait(job, frame, deadline)  # The job may wait for all of its timeout.
            return
        if not job.is_done:
            code = "timeout" if is_page_unavailable else "unavailable"
            job.reject(code, self.explain_missing_tool(job.name, frame))
        self._retry_pending()

    def _start_wait(self, job: Job, frame: str | None, deadline: float) -> None:
        expires_at = min(deadline, trio.current_time() + _MAX_WAIT_SECONDS)
        timer = self._timers.call_at(expires_at, partial(self._on_wait_timeout, job, frame, deadline))
        self._pending.setdefault(self._get_order_key(job), OrderedDict())[job] = (frame, timer)

    def _get_order_key(self, job: Job) -> str:
        """Return a key that is equal for jobs that must keep their order."""
        return job.name if self._state.shared_queue is None else ""

    def _retry_pending(self) -> None:
        if not self._pending:
            return
        for key, jobs in list(self._pending.items()):
            while jobs:
                job, (frame, timer) = next(iter(jobs.items()))
                if not self._try_resolve(job, frame):
                    break
                del jobs[job]
                self._pending_count -= 1
                self._timers.cancel(timer)
            if not jobs:
                del self._pending[key]
        self._timers.cancel(self._retry_timer)
        deadlines = (self._get_missing_tool_deadline(next(iter(jobs))) for jobs in self._pending.values())
        if future_deadlines := [time for time in deadlines if trio.current_time() < time < math.inf]:
            self._retry_timer = self._timers.call_at(min(future_deadlines), self._retry_pending)
