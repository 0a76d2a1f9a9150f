"""The direct lane, on which an injected script (``direct.js``) calls the page's tools itself.

The runtime sends commands to the script, and the script sends messages of the form ``[id, kind, payload]``.
A command is a `BatchCommand` array, a `SettlingCommand` object, or the id of a batch to abort.
A page can tamper with the script, so every message is validated, and affects only its own document.
"""

import math
import re
import time
from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache
from typing import Any

import msgspec
import trio

from webmcp_runtime.cdp.connection import CdpSession, Reply
from webmcp_runtime.errors import CdpError
from webmcp_runtime.lanes.registered_tool import RegisteredTool, TabStateBase
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.options import Limits
from webmcp_runtime.scheduler.core import BATCH_IDS, Batch, BatchState
from webmcp_runtime.util.json import decode_json, encode_json
from webmcp_runtime.util.resources import (
    build_call_expression,
    get_polyfill_source,
    get_stringify_source,
    load_script,
)

PAGE_LOAD_EPOCH = 1
"""The epoch of the work that a document starts while it loads."""

# In the order of `DirectModules` in direct.d.ts.
_MODULES = ("idle_task.js", "activity.js", "registrations.js", "running_row.js", "activity_hooks.js")
_MAX_BUFFERED_BYTES = 2**22
_SEPARATOR = "\x1e"
_MESSAGE_HEAD = re.compile(r'\[(\d{1,15}|"[\w.-]{1,128}"),\d{1,2},|(\d{1,15})"', re.ASCII)
_MISSING_CONTEXT_ERRORS = ("uniqueContextId not found", "Cannot find context with specified id")


class MessageKind(IntEnum):
    """The type of a message from the script. The kinds up to ABORT_ACKNOWLEDGED report a batch's progress."""

    VALUE = 0
    EXCEPTION = 1
    TOO_LARGE = 2
    ENDED_EARLY = 3
    ABORT_ACKNOWLEDGED = 4
    NAVIGATING = 5
    DEFINITION = 6
    REGISTRATION_FAILED = 7
    ACCEPTED = 8
    REMOVED = 9
    SETTLING = 10
    IDLE = 11
    EXPECTING_TOOLS = 12


class RawToolDefinition(msgspec.Struct, rename="camel"):
    """A tool's definition as the page provided it. It takes effect once the browser reports that tool."""

    name: str
    description: str
    title: str | None = None
    input_schema: Any = None
    output_schema: Any = None
    annotations: dict[str, Any] | None = None
    exposed_to: tuple[str, ...] = ()
    version: int = 0


class _StringObject(msgspec.Struct):
    value: str


class _StringEvaluation(msgspec.Struct):
    result: _StringObject


_decode_message = msgspec.json.Decoder(tuple[int | str, int, Any]).decode
_decode_evaluation = msgspec.json.Decoder(_StringEvaluation).decode


def install_direct_lane(
    cdp_session: CdpSession, services: RuntimeServices, *, is_restore: bool = False
) -> None:
    """Run the script in each document of a target, before the page's own scripts.

    Args:
        is_restore: The target already has the script. Run it once more, only in the current documents.
    """

    def remove_duplicate(reply: Reply) -> None:
        if is_restore and not isinstance(reply, CdpError):
            cdp_session.send("Page.removeScriptToEvaluateOnNewDocument", decode_json(reply))

    cdp_session.send("Runtime.addBinding", {"name": f"{services.token}_push"})
    params = _encode_install_params(services.token, services.limits, services.scheduler.settle_timeout)
    cdp_session.send_raw(b"Page.addScriptToEvaluateOnNewDocument", params, remove_duplicate)


@lru_cache(maxsize=8)
def _encode_install_params(token: str, limits: Limits, settle_timeout: float) -> bytes:
    modules = ",".join(load_script(f"lanes/{name}") for name in _MODULES)
    helpers = f"{get_stringify_source()},{get_polyfill_source()},[{modules}]"
    installer = f"(...args) => ({load_script('lanes/direct.js')})(...args, {helpers})"
    script_limits = {
        "resultBytes": limits.result_bytes,
        "definitionBytes": limits.definition_bytes,
        "toolsPerFrame": limits.tools_per_frame,
        "settleMs": settle_timeout * 1000,
    }
    source = build_call_expression(installer, token, script_limits)
    return encode_json({"source": source, "runImmediately": True})


def report_progress(batch: Batch, kind: int, payload: Any) -> None:
    """Pass a message about the running row to the matching method of ``batch``."""
    match kind:
        case MessageKind.VALUE:
            batch.report_result(payload)
        case MessageKind.EXCEPTION:
            batch.report_exception(str(payload))
        case MessageKind.ENDED_EARLY:
            batch.report_early_end()
        case MessageKind.ABORT_ACKNOWLEDGED:
            batch.acknowledge_abort()
        case _:
            batch.report_too_large()


class DirectLane:
    """The connection to the script in one document. Commands that are ready together share a CDP message.

    Attributes:
        pending_definitions: Definitions that the browser has not yet accepted, by tool name.
        can_load_scripts: False once the page has reported that none of its code can load a script.
        expects_tools: A promise that the page passed to ``waitForToolsUntil`` is pending.
        is_user_navigation: The user started the page's latest navigation to another document.
    """

    def __init__(
        self,
        tab: TabStateBase,
        cdp_session: CdpSession,
        unique_context_id: str,
        on_form_outcome: Callable[[str, int, Any], None],
        on_polyfill_change: Callable[[str, bool], None],
    ) -> None:
        self.pending_definitions: dict[str, RawToolDefinition] = {}
        self.can_load_scripts = True
        self.expects_tools = False
        self.is_user_navigation = False
        self._tab = tab
        self._cdp_session = cdp_session
        self._limits = tab.services.limits
        self._on_form_outcome = on_form_outcome
        self._on_polyfill_change = on_polyfill_change
        # A message of this length can exceed neither limit.
        self._max_short_length = min(2 * self._limits.json_depth, self._limits.result_bytes // 4)
        # This calls `receiveCommands` in direct.js, which is the global function named by the token.
        template = b'{"functionDeclaration":"m=>%b(m)","uniqueContextId":%b,"awaitPromise":true,'
        self._params_prefix = template % (tab.services.token.encode(), encode_json(unique_context_id))
        self._batches: dict[int, Batch] = {}
        self._commands: list[bytes] = []
        self._buffered_ids: list[int] = []
        self._buffered_bytes = 0
        self._idle_events: dict[int, trio.Event] = {}
        self._is_tracking = True
        self._navigation_request: tuple[int, Any] = (0, None)

    def send_batch(self, batch: Batch, tool: RegisteredTool) -> None:
        job, address = batch.job, tool.dispatch_info.address
        self._batches[batch.id] = batch
        self._buffered_ids.append(batch.id)
        timeout_ms, rows = min(job.timeout, 1e6) * 1000, b",".join(batch.inputs)
        command = b"[%d,%b,%d,%d,[%b]" % (batch.id, address, timeout_ms, batch.should_settle, rows)
        # The page checks the cluster lease too, because this process can be suspended after it sends.
        if (deadline := job.scheduler.lease_expires_at) != math.inf:
            command += b",%d" % (1000 * (time.time() + deadline - trio.current_time()))
        self._enqueue_command(command + b"]")

    def abort_batch(self, batch: Batch) -> None:
        self._enqueue_command(b"%d" % batch.id)

    def discard_batch(self, batch: Batch) -> None:
        self._batches.pop(batch.id, None)

    def start_epoch(self) -> int:
        """Have the page attribute new work to a new epoch, for a batch of another lane, and return it."""
        epoch = next(BATCH_IDS)
        self._enqueue_command(b'{"watch":%d}' % epoch)
        self._flush_commands()
        return epoch

    async def wait_until_idle(self, epoch: int, *, has_loaded_scripts: bool) -> bool:
        """Wait for the work that the page has scheduled since ``epoch``. Return false if it is untracked."""
        if not self._is_tracking or not epoch:
            return False
        id = epoch
        if id not in self._idle_events:
            id = next(BATCH_IDS)
            self._idle_events[id] = trio.Event()
            command = {"id": id, "since": epoch, "hasLoadedScripts": has_loaded_scripts}
            self._enqueue_command(encode_json(command))
        try:
            await self._idle_events[id].wait()
        finally:
            del self._idle_events[id]
        return self._is_tracking

    def get_navigating_batch(self, url: str | None) -> Batch | None:
        """Return the batch whose running row requested the navigation to ``url``."""
        id, row_index_and_url = self._navigation_request
        batch = self._batches.get(id)
        return batch if batch is not None and row_index_and_url == [batch.reported_count, url] else None

    def close(self) -> list[Batch]:
        """Report the buffered batches as not started, and return those that the page has received."""
        self._stop_tracking()
        unsent = self._pop_batches(self._buffered_ids)
        sent = self._pop_batches(list(self._batches))
        self._commands, self._buffered_ids = [], []
        for batch in unsent:
            batch.end_batch()
        return sent

    def receive_messages(self, text: str) -> None:
        """Handle the messages in ``text``, which is a command's reply or the argument of a binding call."""
        for message in text.split(_SEPARATOR):
            try:
                if len(message) <= self._max_short_length and message[:1] == "[":
                    id, kind, payload = decode_json(message, _decode_message)
                else:
                    id, kind, payload = self._parse_long_message(message)
            except ValueError:
                continue
            if isinstance(id, str):
                self._on_form_outcome(id, kind, payload)
            elif kind > 4:  # MessageKind.ABORT_ACKNOWLEDGED
                self._on_notification(id, kind, payload)
            elif (batch := self._batches.get(id)) is not None:
                if kind:
                    report_progress(batch, kind, payload)
                else:  # MessageKind.VALUE, without the cost of an enum lookup and a call for each row.
                    batch.report_result(payload)
                if batch.state is BatchState.FINISHED or batch.state is BatchState.ABORTED:
                    self._batches.pop(id, None)
                elif batch.settling_row is not None:
                    del self._batches[id]
                    # The page is already waiting for the row's work, and reports when it is idle.
                    if batch.is_unsettled:
                        self._idle_events[id] = trio.Event()

    def _pop_batches(self, ids: list[int]) -> list[Batch]:
        return [self._batches.pop(id) for id in ids if id in self._batches]

    def _stop_tracking(self) -> None:
        self._is_tracking = False
        for event in self._idle_events.values():
            event.set()

    def _enqueue_command(self, command: bytes) -> None:
        if not self._commands:
            self._cdp_session.connection.call_before_next_write(self._flush_commands)
        self._commands.append(command)
        self._buffered_bytes += len(command)
        if self._buffered_bytes > _MAX_BUFFERED_BYTES:
            self._flush_commands()

    def _flush_commands(self) -> None:
        if not self._commands:
            return
        # JSON inside one string costs the browser a third of what it would as protocol values.
        argument = encode_json((b"[%b]" % b",".join(self._commands)).decode())
        ids = self._buffered_ids
        self._commands, self._buffered_ids, self._buffered_bytes = [], [], 0
        params = b'%b"arguments":[{"value":%b}]}' % (self._params_prefix, argument)
        self._cdp_session.send_raw(
            b"Runtime.callFunctionOn", params, lambda reply: self._on_reply(reply, ids)
        )

    def _on_reply(self, reply: Reply, ids: list[int]) -> None:
        if isinstance(reply, CdpError):
            # After any other error the document is being destroyed, and `Document.close` ends the batches.
            if reply.message.endswith(_MISSING_CONTEXT_ERRORS):
                for batch in self._pop_batches(ids):
                    batch.report_error(batch.job.create_rejection("interrupted", "its document was closed"))
                    batch.end_batch()
            return
        try:
            text = decode_json(reply, _decode_evaluation).result.value
        except msgspec.DecodeError:
            self._stop_tracking()
            for batch in self._pop_batches(ids):
                batch.report_interrupted("the page broke the script that calls its tools")
        else:
            self.receive_messages(text)

    def _parse_long_message(self, message: str) -> tuple[int | str, int, Any]:
        """Parse a message that may exceed a limit. Raise ``ValueError`` if it is malformed."""
        if (head := _MESSAGE_HEAD.match(message)) is None:
            raise ValueError("The message does not start with an id.")
        if head[2] is not None:
            text = message[head.end() :]
            size_bytes = len(text if text.isascii() else text.encode()) + len('""')
            kind = MessageKind.VALUE if size_bytes <= self._limits.result_bytes else MessageKind.TOO_LARGE
            return int(head[2]), kind, text
        if not self._limits.check_result(message[head.end() : -1].encode()):
            return decode_json(head[1]), MessageKind.TOO_LARGE, None
        return decode_json(message, _decode_message)

    def _on_notification(self, id: int, kind: int, payload: Any) -> None:
        match kind, payload:
            case MessageKind.SETTLING, _ if id in self._batches:
                self._batches[id].mark_unsettled()
            case MessageKind.IDLE, _:
                self.can_load_scripts = payload is not False
                if (event := self._idle_events.get(id)) is not None:
                    event.set()
            case MessageKind.NAVIGATING, [*row_index_and_url, bool(is_user_navigation)]:
                self._navigation_request = (id, row_index_and_url)
                self.is_user_navigation = is_user_navigation
            case MessageKind.EXPECTING_TOOLS, _:
                self.expects_tools = payload is True
                self._tab.notify_changed()
            case MessageKind.ACCEPTED | MessageKind.REMOVED, str(name):
                self._on_polyfill_change(name, kind == MessageKind.ACCEPTED)
            case MessageKind.REGISTRATION_FAILED, str(name) if name in self.pending_definitions:
                if self.pending_definitions[name].version == id:
                    del self.pending_definitions[name]
            case MessageKind.DEFINITION, _ if len(self.pending_definitions) < self._limits.tools_per_frame:
                try:
                    definition = msgspec.convert(payload, RawToolDefinition)
                except msgspec.ValidationError:
                    return  # The tool gets the browser's definition, and the native lane.
                definition.version = id
                if len(encode_json(payload)) <= self._limits.definition_bytes:
                    self.pending_definitions[definition.name] = definition
