"""The context of a call to a defined tool, and the execution of the tool's Python functions."""

import inspect
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import trio

from webmcp_runtime.api.base_tab import BaseTab, Source

# Under trio's default limit of 40 threads, blocked tools would stall all others. The call queues bound the
# thread count instead. No task ever waits for this limiter, so event loops can share it.
_UNLIMITED_THREADS = trio.CapacityLimiter(math.inf)


class AbortSignal:
    """Reports that a call was cancelled or timed out.

    trio also cancels an async function. A synchronous function runs in a thread, and must check this signal.

    Attributes:
        scope: The cancel scope in which the call runs.
    """

    def __init__(self) -> None:
        self._abort_event = threading.Event()
        self._is_in_thread = False
        self.scope = trio.CancelScope()

    @property
    def aborted(self) -> bool:
        """Whether the call has been aborted."""
        return self._abort_event.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        """Block the current thread until the call is aborted.

        Args:
            timeout: The maximum time to block, in seconds. None means no limit.

        Returns:
            The value of `aborted`.
        """
        return self._abort_event.wait(timeout)

    def abort(self) -> None:
        """Set `aborted`, and cancel ``scope`` once no function is running in a thread."""
        self._abort_event.set()
        # Waiting for the thread lets the tool's next call start only after this one has ended.
        if not self._is_in_thread:
            self.scope.cancel()

    async def run_function(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Return ``function(*arguments)``. A function that is not async runs in a thread."""
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        await trio.lowlevel.checkpoint_if_cancelled()
        self._is_in_thread = True
        try:
            # run_sync raises if the result is a coroutine, which a lambda may return, so wrap it in a list.
            [result] = await trio.to_thread.run_sync(
                lambda: [function(*arguments)], abandon_on_cancel=True, limiter=_UNLIMITED_THREADS
            )
        finally:
            self._is_in_thread = False
            if self.aborted:
                self.scope.cancel()
        return await result if inspect.isawaitable(result) else result


@dataclass(frozen=True, kw_only=True)
class WebToolContext:
    """The second argument of ``execute``.

    Attributes:
        signal: Reports that the call was cancelled or timed out.
        source: The interface that made the call: ``webmcp`` (the page, the library or HTTP), ``chat`` (MCP),
            ``devtools`` (the console) or ``test`` (`WebTool.run`).
        tool_call_id: The caller's ``call_id``, if it passed one.
        context: The catalog's ``context`` option.
        tab: The tab in which the tool was called. It is None under `WebTool.run`.
    """

    signal: AbortSignal = field(default_factory=AbortSignal)
    source: Source = "test"
    tool_call_id: str | None = None
    context: Any = None
    tab: BaseTab = None  # type: ignore[assignment]  # Not optional, so that tools need no None check.
