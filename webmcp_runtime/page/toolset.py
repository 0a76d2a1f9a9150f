"""The tools of one document. A tool is replaced only when its signature changes."""

from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from webmcp_runtime.lanes.direct import RawToolDefinition
from webmcp_runtime.lanes.input_validation import DeferredValidation
from webmcp_runtime.lanes.registered_tool import DispatchInfo, RegisteredTool
from webmcp_runtime.model.signature import compute_signature
from webmcp_runtime.page.state import TabState
from webmcp_runtime.scheduler.core import CallQueue
from webmcp_runtime.schema.dialect import Dialect, get_dialect
from webmcp_runtime.schema.validator import normalize_schema
from webmcp_runtime.util.json import exceeds_depth
from webmcp_runtime.util.timers import Timer

_REMOVAL_GRACE_SECONDS = 0.25
"""A tool that is registered again within this time keeps its queue, and publishes no event."""

_MAX_REJECTION_COUNT = 100


class Toolset:
    """The tools of one document, by name.

    Args:
        is_awaited: Returns whether the definition of a newly registered name is still being read.

    Attributes:
        rejection_reasons: Why a tool that the page registered is not listed, by name.
    """

    def __init__(self, tab: TabState, frame: str, origin: str, is_awaited: Callable[[str], bool]) -> None:
        self.origin = origin
        self.rejection_reasons: dict[str, str] = {}
        self._tab = tab
        self._services = tab.services
        self._frame = frame
        self._is_awaited = is_awaited
        self._tools: dict[str, RegisteredTool] = {}
        self._removal_timers: dict[str, Timer] = {}
        # A queue outlives a changed definition for as long as one of its calls is running.
        self._queues: WeakValueDictionary[str, CallQueue] = WeakValueDictionary()
        self._is_paused = False
        self._defer_batch = DeferredValidation(tab.services.nursery).defer_batch

    def list_live_tools(self) -> list[RegisteredTool]:
        return [tool for name, tool in self._tools.items() if name not in self._removal_timers]

    def has_tool(self, name: str) -> bool:
        """Return whether the tool ``name`` is live or pending removal."""
        return name in self._tools

    def get_live_tool(self, name: str) -> RegisteredTool | None:
        return self._tools[name] if self.is_live(name) else None

    def is_live(self, name: str) -> bool:
        return name in self._tools and name not in self._removal_timers

    def add_tool(self, tool: RawToolDefinition, info: DispatchInfo) -> None:
        """Add a site's tool. If an identical one is pending removal, it is restored instead."""
        try:
            fields = (tool.name, tool.title or None, tool.description, normalize_schema(tool.input_schema))
            signature, digest = compute_signature(*fields, tool.annotations or None, False, None)
        except RecursionError:
            self._reject_tool(tool.name, "its definition is nested too deeply")
        else:
            info.dialect = Dialect.FORM if info.kind == "form" else get_dialect(tool.input_schema)
            info.output_schema = tool.output_schema
            info.exposed_to = tool.exposed_to
            self.add_canonical_tool(tool.name, signature, digest, info)

    def add_canonical_tool(self, name: str, signature: bytes, digest: str, info: DispatchInfo) -> None:
        tool = old = self._tools.get(name)
        if tool is None or tool.definition.digest != digest:
            if (reason := self._check_limits(name, signature)) is not None:
                self._reject_tool(name, reason)
                return
            queue = self._tab.shared_queue or self._queues.setdefault(name, CallQueue())
            tool = RegisteredTool(
                self._tab, queue, signature, digest, self._frame, self.origin, self._defer_batch
            )
        self._services.timers.cancel(self._removal_timers.pop(name, None))
        self._tab.record_tool_change(name)
        tool.set_dispatch_info(info)
        tool.is_accepting = not self._is_paused
        tool.is_removal_pending = False
        if tool is not old:
            self._tools[name] = tool
            self.rejection_reasons.pop(name, None)
            if old is not None:
                old.close("its definition changed while the call was queued. List the tools again")
            self._tab.replace_tool(name, old, tool)
        tool.queue.dispatch_next()
        self._tab.notify_changed()

    def schedule_removal(self, name: str) -> None:
        """Pause the tool, and remove it unless it is registered again within the grace period."""
        if not self.is_live(name):
            return
        self._tools[name].is_accepting = False
        self._tools[name].is_removal_pending = True
        self._tab.record_tool_change(name)
        self._start_removal_timer(name)
        if len(self._removal_timers) > self._services.limits.tools_per_frame:
            self._remove_tool(next(iter(self._removal_timers)), "the page unregistered it")
        self._tab.notify_changed()

    def set_paused(self, is_paused: bool) -> None:
        """Pause or resume all queues. A command sent during a navigation could reach the next document."""
        self._is_paused = is_paused
        for tool in self.list_live_tools():
            tool.is_accepting = not is_paused
            tool.queue.dispatch_next()

    def close(self, reason: str) -> None:
        self.set_paused(True)
        for name in list(self._tools):
            self._remove_tool(name, reason)

    def _check_limits(self, name: str, signature: bytes) -> str | None:
        """Return the reason that the tool exceeds a limit, or None."""
        limits = self._services.limits
        live_count = len(self._tools) - len(self._removal_timers)
        if not self.is_live(name) and live_count >= limits.tools_per_frame:
            return f"its frame already has {limits.tools_per_frame:,} tools, the limit of tools_per_frame"
        if len(signature) > limits.definition_bytes:
            return f"its definition exceeds definition_bytes, which is {limits.definition_bytes:,} bytes"
        if exceeds_depth(signature, limits.json_depth):
            return "its definition is nested too deeply"
        return None

    def _reject_tool(self, name: str, reason: str) -> None:
        self.schedule_removal(name)
        if name not in self.rejection_reasons and len(self.rejection_reasons) < _MAX_REJECTION_COUNT:
            self.rejection_reasons[name] = reason
            self._tab.events.publish("tool.refused", name, self._frame, reason=reason)

    def _start_removal_timer(self, name: str) -> None:
        on_expired = partial(self._on_grace_expired, name)
        self._removal_timers[name] = self._services.timers.call_later(_REMOVAL_GRACE_SECONDS, on_expired)

    def _on_grace_expired(self, name: str) -> None:
        # A client-side route that is still loading may register the tool again.
        if self._is_awaited(name) or (self._tab.settling_count and self._tools[name].jobs):
            self._start_removal_timer(name)
        else:
            self._remove_tool(name, "the page unregistered it")
            self._tab.notify_changed()

    def _remove_tool(self, name: str, reason: str) -> None:
        self._services.timers.cancel(self._removal_timers.pop(name, None))
        tool = self._tools.pop(name)
        tool.close(reason)
        self._tab.replace_tool(name, tool, None)
