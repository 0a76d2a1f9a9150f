"""Calls that a page makes to defined tools, through ``executeTool``."""

from typing import Any

from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.result import Outcome, format_result_text, has_content_list, to_json_value
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.page import Page
from webmcp_runtime.scheduler.call import CallOptions
from webmcp_runtime.scheduler.core import Batch, Job
from webmcp_runtime.util.json import decode_json, encode_json

_PAGE_CALL_OPTIONS = CallOptions(is_from_page=True, settle=False)


def to_mcp_result(outcome: Outcome) -> Any:
    """Convert ``outcome`` to an MCP tool result, which is the format that an agent in the page expects."""
    if isinstance(outcome, WebToolError):
        return {
            "content": [{"type": "text", "text": f"Error [{outcome.code}]: {outcome.message}"}],
            "isError": True,
            "structuredContent": {"error": {"code": outcome.code, "retryable": outcome.retryable}},
        }
    value = to_json_value(outcome.value)
    if has_content_list(value):
        return value
    return {"content": [] if value is None else [{"type": "text", "text": format_result_text(value)}]}


class InboundCalls:
    """Submits the calls of one document to the scheduler, and sends their results back to it.

    The inputs of the pending calls total at most four times ``Limits.input_bytes``.
    """

    def __init__(self, page: Page, document: Document) -> None:
        self._page = page
        self._document = document
        self._jobs: dict[int, Job] = {}
        self._pending_bytes = 0

    def start_call(
        self, id: int, name: str, json: str, catalog: Catalog | None, scripts: list[Batch]
    ) -> None:
        """Submit the page's call ``id`` to the tool ``name``, with the input ``json``.

        Args:
            catalog: The tool's catalog, or None if no catalog has the tool any more.
            scripts: The batches whose `Script` is running in the page, and may have made this call.
        """
        services, text = self._page.services, json.encode()
        tool = self._document.toolset.get_live_tool(name)
        try:
            if tool is None or catalog is None:
                raise WebToolError("unavailable", f"{name} is no longer registered in this page.")
            services.limits.check_input(name, text)
            if self._pending_bytes > 3 * services.limits.input_bytes:
                raise WebToolError("overloaded", "The page's pending inputs are too large.", retryable=True)
        except WebToolError as error:
            self._send_result(id, error)
            return
        observer, input = self._page.call_observer, decode_json(text)
        job = Job.for_call(services.scheduler, observer, name, input, catalog.timeout, _PAGE_CALL_OPTIONS)
        # In a queue that the whole tab shares, a Script that calls another tool would otherwise deadlock.
        job.parent = scripts[-1] if scripts and self._page.state.shared_queue is not None else None
        job.submit(tool)
        self._jobs[id] = job
        self._pending_bytes += len(text)
        services.nursery.start_soon(self._relay_outcome, id, job, len(text))

    def cancel_call(self, id: int) -> None:
        if id in self._jobs:
            self._jobs[id].cancel()

    async def _relay_outcome(self, id: int, job: Job, input_bytes: int) -> None:
        [outcome] = await job.wait()
        del self._jobs[id]
        self._pending_bytes -= input_bytes
        self._send_result(id, outcome)

    def _send_result(self, id: int, outcome: Outcome) -> None:
        json = encode_json(to_mcp_result(outcome)).decode()
        DomScope(self._document).send_call("registrar.resolveCall", id, json)
