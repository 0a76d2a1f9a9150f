"""The lane that executes the calls to one document's defined tools."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from webmcp_runtime.api.base_tab import BaseTab, Source
from webmcp_runtime.api.catalog import AnyTool, Catalog
from webmcp_runtime.api.context import WebToolContext
from webmcp_runtime.injection.execution import DefinedToolCall
from webmcp_runtime.lanes.registered_tool import RegisteredTool
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.page.document import Document
from webmcp_runtime.scheduler.core import Batch


@dataclass(eq=False)
class DefinedToolLane:
    """Runs each batch, which has one row, as a `DefinedToolCall`. It does not use the browser's registry.

    Attributes:
        find_tool: Returns the current tool of a name with its catalog, or None.
        on_call_ended: Called after a call has been removed from ``calls``.
    """

    services: RuntimeServices
    document: Document
    tab: BaseTab
    find_tool: Callable[[str], tuple[Catalog, AnyTool] | None]
    on_call_ended: Callable[[], None]
    calls: dict[Batch, DefinedToolCall] = field(default_factory=dict)

    def send_batch(self, batch: Batch, tool: RegisteredTool) -> None:
        batch.begin_preparation(self)
        catalog, current_tool = self.find_tool(batch.job.name) or (None, None)
        if catalog and current_tool and current_tool.digest == tool.definition.digest:
            options = batch.job.options
            source = cast(Source, options.source)
            ctx = WebToolContext(
                source=source, tool_call_id=options.call_id, context=catalog.context, tab=self.tab
            )
            self.calls[batch] = DefinedToolCall(self.services, self.document, batch, current_tool, ctx)
        self.services.nursery.start_soon(self._run_call, batch, self.calls.get(batch))

    async def _run_call(self, batch: Batch, call: DefinedToolCall | None) -> None:
        if call is None:
            message = f"{batch.job.name} was not called: it was removed or changed while the call was queued."
            batch.report_failure("interrupted", message, may_have_run=False)
            return
        await call.run()
        del self.calls[batch]
        self.on_call_ended()

    def abort_batch(self, batch: Batch) -> None:
        if (call := self.calls.get(batch)) is not None:
            call.ctx.signal.abort()

    def discard_batch(self, batch: Batch) -> None:
        self.abort_batch(batch)
