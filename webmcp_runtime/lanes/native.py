"""The native lane, on which the browser calls the page's tools through ``WebMCP.invokeTool``."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from webmcp_runtime.cdp import messages as cdp
from webmcp_runtime.cdp.connection import CdpSession, Reply
from webmcp_runtime.cdp.world import parse_evaluation
from webmcp_runtime.errors import CdpClosedError, CdpError
from webmcp_runtime.lanes.registered_tool import RegisteredTool
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.result import MAX_MESSAGE_LENGTH
from webmcp_runtime.scheduler.core import Batch, BatchState
from webmcp_runtime.util.json import decode_json, encode_json, exceeds_depth
from webmcp_runtime.util.resources import load_script

type ResponseListener = Callable[[Batch, cdp.ToolResponded], None]

_MAX_EARLY_RESPONSE_COUNT = 64
_INVALID_PARAMS_CODE = -32602
_NON_ASCII_KEY_ERROR = "invalid map key"
_SUCCESS_STATUSES = ("Completed", "Success")
_TOOL_MISSING_ERRORS = ("Tool not found", "The tool is no longer registered")
_FORM_INPUT_ERRORS = ("Input contains a parameter", "Invalid value", "Form validation failed")
_decode_invocation = msgspec.json.Decoder(cdp.Invocation).decode


def encode_native_address(tool: cdp.BrowserTool) -> bytes:
    """Return the parameters of ``invokeTool`` that identify ``tool``: its id, or its name if it has none."""
    identifier = {"toolName": tool.name} if tool.tool_id is None else {"toolId": tool.tool_id}
    return encode_json({"frameId": tool.frame_id, **identifier})[1:-1]


class NativeLane:
    """The invocations of one target. Each gets zero, one or two responses, and only the first is used.

    Attributes:
        listeners: The function that receives the response, for each batch that awaits one.
    """

    def __init__(self, cdp_session: CdpSession, services: RuntimeServices) -> None:
        self.listeners: dict[Batch, ResponseListener] = {}
        self._cdp_session = cdp_session
        self._services = services
        self._batches_by_invocation_id: dict[str, Batch] = {}
        self._batches_starting_in_page: list[Batch] = []
        self._pending_reply_count = 0
        self._early_responses: dict[str, cdp.ToolResponded] = {}
        cdp_session.on(cdp.ToolResponded, self._on_response)

    def send_batch(
        self, batch: Batch, tool: RegisteredTool, listener: ResponseListener | None = None
    ) -> None:
        self.listeners[batch] = listener or self.report_response
        self._pending_reply_count += 1
        params = b'{%b,"input":%b}' % (tool.dispatch_info.address, batch.inputs[0])
        self._cdp_session.send_raw(
            b"WebMCP.invokeTool", params, lambda reply: self._on_reply(batch, tool, reply)
        )

    def abort_batch(self, batch: Batch) -> None:
        # The browser confirms a cancellation at once and never reports when the tool's promise settles, so
        # the queue stays blocked for all of ABORT_GRACE_SECONDS.
        if (invocation_id := self._find_invocation_id(batch)) is not None:
            self._cdp_session.send("WebMCP.cancelInvocation", {"invocationId": invocation_id})

    def discard_batch(self, batch: Batch) -> None:
        self.listeners.pop(batch, None)
        if (invocation_id := self._find_invocation_id(batch)) is not None:
            del self._batches_by_invocation_id[invocation_id]
        if batch in self._batches_starting_in_page:
            self._batches_starting_in_page.remove(batch)

    def release_exception(self, response: cdp.ToolResponded) -> None:
        """Release the thrown object of ``response``, which the browser retains even for the page's calls."""
        if response.exception is not None and response.exception.object_id is not None:
            self._cdp_session.send("Runtime.releaseObject", {"objectId": response.exception.object_id})

    def report_response(self, batch: Batch, response: cdp.ToolResponded) -> None:
        """Report the outcome in ``response`` to ``batch``."""
        name, reason = batch.job.name, response.error_text[:MAX_MESSAGE_LENGTH]
        if response.status in _SUCCESS_STATUSES:
            self._report_output(batch, bytes(response.output))
        elif response.status == "Canceled":
            if not batch.is_aborted:
                batch.report_failure("cancelled", f"The page cancelled {name}. {reason}".strip())
        elif response.exception is not None:
            self._report_thrown(batch, response.exception)
            self.release_exception(response)
        elif reason.startswith(_TOOL_MISSING_ERRORS):
            batch.report_early_end()
        elif reason.startswith(_FORM_INPUT_ERRORS):
            batch.report_failure("invalid_input", f"Invalid input for {name}: {reason}", may_have_run=False)
        else:
            batch.report_exception(reason)

    def _find_invocation_id(self, batch: Batch) -> str | None:
        return next((id for id, other in self._batches_by_invocation_id.items() if other is batch), None)

    def _on_reply(self, batch: Batch, tool: RegisteredTool, reply: Reply) -> None:
        self._pending_reply_count -= 1
        if not isinstance(reply, CdpError):
            self._on_invocation_id(batch, _decode_invocation(reply).invocation_id)
        elif _NON_ASCII_KEY_ERROR in reply.message and batch in self.listeners:
            self._services.nursery.start_soon(self._start_in_page, batch, tool)
        else:
            self._report_command_error(batch, reply)
        while self._early_responses and not self._pending_reply_count:
            self.release_exception(self._early_responses.popitem()[1])

    def _on_invocation_id(self, batch: Batch, invocation_id: str) -> None:
        # A command that raced a navigation is delivered to the next document, where it must not run.
        # While a form's batch is aborting, the form lane decides when to cancel the invocation.
        is_form = batch.route.waits_for_aborted_call
        if batch.state is not BatchState.ACTIVE and (batch.is_finished or not is_form):
            self._cdp_session.send("WebMCP.cancelInvocation", {"invocationId": invocation_id})
        if batch in self.listeners:
            self._batches_by_invocation_id[invocation_id] = batch
        if invocation_id in self._early_responses:
            self._on_response(self._early_responses.pop(invocation_id))

    def _report_command_error(self, batch: Batch, error: CdpError) -> None:
        self.discard_batch(batch)
        if isinstance(error, CdpClosedError) or error.code != _INVALID_PARAMS_CODE:
            batch.report_interrupted(error.message)
        elif error.message.startswith("Invalid parameters"):
            message = f"The browser rejected the input for {batch.job.name}: {error}"
            batch.report_failure("invalid_input", message, may_have_run=False)
        else:
            batch.report_early_end()

    async def _start_in_page(self, batch: Batch, tool: RegisteredTool) -> None:
        """Invoke the tool through ``executeTool``, which unlike CDP accepts an input with a non-ASCII key."""
        self._cdp_session.on(cdp.ToolInvoked, self._on_invoked)
        self._batches_starting_in_page.append(batch)
        script, world = load_script("lanes/execute_tool.js"), tool.dispatch_info.world
        try:
            if batch.is_aborted or not await world.call(script, batch.job.name, batch.inputs[0].decode()):
                self.discard_batch(batch)
                batch.report_early_end()
        except CdpError as error:
            if batch in self._batches_starting_in_page:
                self._report_command_error(batch, error)

    def _on_invoked(self, event: cdp.ToolInvoked) -> None:
        for batch in self._batches_starting_in_page:
            is_same_tool = batch.route.frame == event.frame_id and event.tool_name in (None, batch.job.name)
            with suppress(msgspec.DecodeError, RecursionError):
                if is_same_tool and decode_json(event.input) == decode_json(batch.inputs[0]):
                    self._batches_starting_in_page.remove(batch)
                    self._on_invocation_id(batch, event.invocation_id)
                    break

    def _on_response(self, response: cdp.ToolResponded) -> None:
        id, early = response.invocation_id, self._early_responses
        if (batch := self._batches_by_invocation_id.pop(id, None)) is not None:
            self.listeners.pop(batch)(batch, response)
        elif self._pending_reply_count and len(early) < _MAX_EARLY_RESPONSE_COUNT and id not in early:
            early[id] = response  # It may belong to a command whose reply has not been read yet.
        else:
            self.release_exception(response)

    def _report_output(self, batch: Batch, output: bytes) -> None:
        limits = self._services.limits
        if len(output) > limits.result_bytes and not exceeds_depth(output, limits.json_depth):
            # CDP escapes each non-ASCII character, but result_bytes applies to the unescaped text.
            output = encode_json(decode_json(output))
        if not limits.check_result(output):
            batch.report_too_large()
            return
        value = decode_json(output)
        if type(value) is str and value.startswith(("{", "[")):
            # The browser leaves JSON unparsed if it is very deep, or if all non-ASCII text in it is Latin-1.
            if not limits.check_result(value.encode()):
                batch.report_too_large()
                return
            with suppress(msgspec.DecodeError):
                value = decode_json(value)
        batch.report_result(None if value == "undefined" else value)

    def _report_thrown(self, batch: Batch, thrown: cdp.RemoteObject) -> None:
        def on_reply(reply: Reply) -> None:
            json_text = None
            with suppress(CdpError):
                json_text = parse_evaluation(reply)
            batch.report_exception(str(json_text or thrown.description or ""))

        if thrown.object_id is None:
            batch.report_exception(str(thrown.description or thrown.value or thrown.type))
        elif thrown.subtype == "error":
            batch.report_exception((thrown.description or "").split("\n    at ")[0].removeprefix("Error: "))
        else:
            script = load_script("lanes/describe_thrown.js")
            params = {"objectId": thrown.object_id, "functionDeclaration": script}
            self._cdp_session.send("Runtime.callFunctionOn", params, on_reply)
