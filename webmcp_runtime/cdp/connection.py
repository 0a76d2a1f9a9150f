"""One connection to a browser, shared by one CDP session for each attached target.

The reader task passes replies and events to synchronous callbacks, in the order of arrival. It therefore
never waits for a consumer, and no task observes the state between two messages that were read together.
"""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import msgspec
import trio

from webmcp_runtime.cdp.messages import CdpEvent, CdpMessage, ErrorResponse
from webmcp_runtime.errors import CdpClosedError, CdpError
from webmcp_runtime.net.transport import Transport
from webmcp_runtime.util.json import decode_json, encode_json, encode_json_losslessly, exceeds_depth
from webmcp_runtime.util.log import get_logger

type Reply = msgspec.Raw | CdpError
type ReplyCallback = Callable[[Reply], object]

# Above these limits, Chromium replies without an id or permanently stops reading.
_MAX_COMMAND_ID = 2**31 - 1
_MAX_COMMAND_BYTES = 99 * 2**20
_MAX_COMMAND_DEPTH = 290

_REPLY_ID = re.compile(rb'\{"id":(\d{1,10})')
_decode_message = msgspec.json.Decoder(CdpMessage).decode


class CloseReason(StrEnum):
    """Why the browser ended a target. Compare by identity: each value is a clause for error messages."""

    TAB_CLOSED = "its tab was closed"
    FRAME_REMOVED = "its frame was removed"
    RENDERER_CRASHED = "its renderer crashed"

    __repr__ = str.__repr__  # Event data and log entries show it as a plain string.


class CdpSession:
    """The commands and events of one target, or of the browser itself.

    Attributes:
        close_reason: None while the session is open. A `CloseReason` if the browser ended the target.
        on_close: Called once with ``close_reason``, before the pending commands fail.
    """

    def __init__(self, connection: Connection, session_id: str) -> None:
        self.connection = connection
        self.session_id = session_id
        self.close_reason: str | None = None
        self.on_close: Callable[[str], None] | None = None
        self._message_suffix = b',"sessionId":%b}' % encode_json(session_id) if session_id else b"}"
        self._reply_callbacks: dict[int, ReplyCallback] = {}
        self._listeners: dict[str, tuple[Callable[[Any], Any], Callable[[Any], None]]] = {}

    def on[E: CdpEvent](self, event_type: type[E], listener: Callable[[E], None]) -> None:
        """Set the only listener for ``event_type``. The listener must not block."""
        self._listeners[event_type.method] = (event_type.get_decoder(), listener)

    def send_raw(self, method: bytes, params: bytes, on_reply: ReplyCallback | None = None) -> int:
        """Queue a command without validation, and return its id. ``on_reply`` is called once, later."""
        connection = self.connection
        id = connection.allocate_command_id()
        if self.close_reason is None:
            connection.write(
                b'{"id":%d,"method":"%b","params":%b%b' % (id, method, params, self._message_suffix)
            )
            if on_reply is not None:
                self._reply_callbacks[id] = on_reply
                connection.sessions_by_command_id[id] = self
        elif on_reply is not None:
            error = CdpClosedError(self.close_reason)
            trio.lowlevel.current_trio_token().run_sync_soon(on_reply, error)
        return id

    def send(
        self, method: str, params: dict[str, Any] | None = None, on_reply: ReplyCallback | None = None
    ) -> int:
        """Encode and queue a command. Raises ``ValueError`` if Chromium would never reply to it."""
        text = encode_json_losslessly({} if params is None else params)
        if (
            not text.startswith(b"{")
            or len(text) > _MAX_COMMAND_BYTES
            or exceeds_depth(text, _MAX_COMMAND_DEPTH)
        ):
            raise ValueError(f"The params of {method} must be an object of at most 99 MiB and 290 levels.")
        return self.send_raw(encode_json(method)[1:-1], text, on_reply)

    async def call(self, method: str, params: dict[str, Any] | None = None) -> dict[str, Any]:
        """Send a command and return its result. Raises ``CdpError``."""
        await trio.lowlevel.checkpoint_if_cancelled()
        replied = trio.Event()
        replies: list[Reply] = []

        def on_reply(reply: Reply) -> None:
            replies.append(reply)
            replied.set()

        id = self.send(method, params, on_reply)
        try:
            await replied.wait()
        finally:
            if self._reply_callbacks.pop(id, None):
                del self.connection.sessions_by_command_id[id]
        if isinstance(replies[0], CdpError):
            raise replies[0]
        result: dict[str, Any] = decode_json(replies[0])
        return result

    def dispatch_event(self, message: CdpMessage) -> None:
        if (entry := self._listeners.get(message.method)) is not None:
            decode_params, listener = entry
            try:
                event = decode_params(message.params)
            except (msgspec.DecodeError, RecursionError) as error:
                get_logger().warning("cdp.undecodable_event", method=message.method, error=str(error))
            else:
                self._invoke_callback(listener, event)

    def dispatch_reply(self, id: int, reply: Reply) -> None:
        del self.connection.sessions_by_command_id[id]
        self._invoke_callback(self._reply_callbacks.pop(id), reply)

    def _invoke_callback(self, callback: Callable[[Any], object], message: object) -> None:
        try:
            callback(message)
        except Exception:
            if not self.session_id:
                raise
            # An exception that one page's message causes must close only that page's session.
            get_logger().exception("cdp.callback_failed")
            self.close("the runtime could not handle a message from its page")

    def close(self, reason: str) -> None:
        """Call ``on_close``, then fail the pending commands. Later calls do nothing."""
        if self.close_reason is not None:
            return
        self.close_reason = reason
        self.connection.sessions_by_id.pop(self.session_id, None)
        self._listeners.clear()
        on_close, self.on_close = self.on_close, None
        if on_close is not None:
            on_close(reason)
        self.fail_pending(reason)

    def fail_pending(self, reason: str) -> None:
        for id in list(self._reply_callbacks):
            if id in self._reply_callbacks:
                self.dispatch_reply(id, CdpClosedError(reason))


class Connection:
    """Routes messages between a transport and its CDP sessions, while a task executes `run`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._send_queue: list[bytes] = []
        self._before_write_callbacks: list[Callable[[], None]] = []
        self._idle_writer: trio.lowlevel.Task | None = None
        self._last_command_id = 0
        self.received_count = 0
        self.sessions_by_command_id: dict[int, CdpSession] = {}
        self.sessions_by_id: dict[str, CdpSession] = {}
        self.browser_session = self.open_session("")

    def open_session(self, session_id: str) -> CdpSession:
        session = self.sessions_by_id[session_id] = CdpSession(self, session_id)
        return session

    def allocate_command_id(self) -> int:
        # Wrap around, because a busy connection exhausts Chromium's range of ids in a day.
        id = self._last_command_id % _MAX_COMMAND_ID + 1
        while id in self.sessions_by_command_id:
            id = id % _MAX_COMMAND_ID + 1
        self._last_command_id = id
        return id

    def write(self, message: bytes) -> None:
        self._send_queue.append(message)
        self._wake_writer()

    def call_before_next_write(self, callback: Callable[[], None]) -> None:
        """Call ``callback`` after the runnable tasks have run, so that it can batch their commands."""
        self._before_write_callbacks.append(callback)
        self._wake_writer()

    async def run(self) -> None:
        """Read and write until the transport closes or this task is cancelled, then close every session."""
        reason = "the runtime closed its connection to the browser"
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._run_writer)
                while True:
                    for message in await self._transport.receive():
                        self.received_count += 1
                        self._dispatch_message(message)
        except* ConnectionError:
            reason = "the browser exited or its connection was lost"
        finally:
            self.close(reason)

    def close(self, reason: str) -> None:
        """Close every session, starting with the browser session, and discard the unsent messages."""
        for session in list(self.sessions_by_id.values()):
            session.close(reason)
        self._send_queue.clear()

    def _dispatch_message(self, data: bytes) -> None:
        try:
            message = decode_json(data, _decode_message)
        except (ValueError, RecursionError) as error:
            get_logger().warning("cdp.undecodable_message", size=len(data), error=str(error))
            id = int(match[1]) if (match := _REPLY_ID.match(data)) else 0
            message = CdpMessage(id, error=ErrorResponse("The reply was too large or not JSON"))
        # Match a reply by id only, because an error about a session has no sessionId.
        if not message.id:
            if (session := self.sessions_by_id.get(message.session_id)) is not None:
                session.dispatch_event(message)
        elif (session := self.sessions_by_command_id.get(message.id)) is not None:
            reply = (
                message.result if message.error is None else CdpError(str(message.error), message.error.code)
            )
            session.dispatch_reply(message.id, reply)

    def _wake_writer(self) -> None:
        if self._idle_writer is not None:
            trio.lowlevel.reschedule(self._idle_writer)
            self._idle_writer = None

    def _on_writer_cancelled(self, _: object) -> trio.lowlevel.Abort:
        self._idle_writer = None
        return trio.lowlevel.Abort.SUCCEEDED

    async def _run_writer(self) -> None:
        task = trio.lowlevel.current_task()
        while True:
            while self._before_write_callbacks:
                callbacks, self._before_write_callbacks = self._before_write_callbacks, []
                for callback in callbacks:
                    callback()
            if self._send_queue:
                messages, self._send_queue = self._send_queue, []
                await self._transport.send(messages)
            else:
                self._idle_writer = task
                await trio.lowlevel.wait_task_rescheduled(self._on_writer_cancelled)
