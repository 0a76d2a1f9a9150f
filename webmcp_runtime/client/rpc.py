"""A JSON-RPC client for the service. Requests that are ready together share a frame, and none is resent."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import msgspec
import trio

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.events import Event, EventStream
from webmcp_runtime.model.options import MIB, Limits
from webmcp_runtime.net.transport import Transport
from webmcp_runtime.util.json import encode_json, encode_json_losslessly
from webmcp_runtime.util.tasks import open_shielded_nursery
from webmcp_runtime.wire.errors import decode_error
lazy from webmcp_runtime.net.websocket import ServerDescription, open_websocket

type NotificationHandler = Callable[[str, Any], None]

_MAX_FRAME_BYTES = MIB
_CONNECTION_LOST = "the connection to the service was lost"


class _RpcError(msgspec.Struct):
    data: dict[str, Any]


class _Message(msgspec.Struct):
    id: int | None = None
    result: msgspec.Raw = msgspec.Raw(b"null")
    error: _RpcError | None = None
    method: str = ""
    params: Any = None


_decode_lines = msgspec.json.Decoder(_Message).decode_lines


class RpcClient:
    """One connection. An ``envelope`` argument holds more members of the request, each after a comma.

    Attributes:
        limits: The service's limits, once the owner of the connection has requested them.
        on_notification: Receives the method and parameters of each notification other than events.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._request_ids = itertools.count(1)
        self._pending: dict[int, Callable[[_Message], None]] = {}
        self._subscriptions: dict[int, tuple[EventStream, trio.Event]] = {}
        self._outbox: dict[int, bytes] = {}
        self._writer_wakeup = trio.lowlevel.ParkingLot()
        self.is_closed = False
        self.limits = Limits()
        self.on_notification: NotificationHandler = lambda *_: None

    def post(
        self,
        method: str,
        params: bytes,
        on_response: Callable[[_Message], None] = lambda _: None,
        envelope: bytes = b"",
    ) -> int:
        """Queue a request without waiting for its response, and return its id."""
        if self.is_closed:
            raise WebToolError("interrupted", f"Nothing was sent: {_CONNECTION_LOST}.", retryable=True)
        id = next(self._request_ids)
        members = (id, method.encode(), params, envelope)
        self._outbox[id] = b'{"jsonrpc":"2.0","id":%d,"method":"%b","params":%b%b}' % members
        self._pending[id] = on_response
        self._writer_wakeup.unpark()
        return id

    async def exchange(
        self, method: str, params: bytes, envelope: bytes
    ) -> tuple[msgspec.Raw, dict[str, Any] | None]:
        """Return a response's result and its error's fields. Cancelling this task cancels the request."""
        await trio.lowlevel.checkpoint_if_cancelled()
        task = trio.lowlevel.current_task()
        responses: list[_Message] = []

        def on_response(response: _Message) -> None:
            responses.append(response)
            trio.lowlevel.reschedule(task)

        def on_cancelled(_: object) -> trio.lowlevel.Abort:
            self._cancel_request(request_id)
            return trio.lowlevel.Abort.SUCCEEDED

        request_id = self.post(method, params, on_response, envelope)
        await trio.lowlevel.wait_task_rescheduled(on_cancelled)
        return responses[0].result, None if responses[0].error is None else responses[0].error.data

    async def request(self, method: str, params: bytes, idempotency_key: str | None = None) -> msgspec.Raw:
        """Return the JSON of a request's result, or raise its error."""
        envelope = b"" if idempotency_key is None else b',"idempotency_key":' + encode_json(idempotency_key)
        result, error = await self.exchange(method, params, envelope)
        if error is not None:
            raise decode_error(error)
        return result

    async def call(self, method: str, result_type: Any = Any, /, **params: object) -> Any:
        """Like `request`, with Python values as the parameters and the result."""
        result = await self.request(method, encode_json_losslessly(params))
        return msgspec.json.decode(result, type=result_type)

    @asynccontextmanager
    async def subscribe(self, envelope: bytes = b"", /, **source: str) -> AsyncIterator[EventStream]:
        """Yield the events of ``source``, which is a ``session``, a ``tab`` or by default the runtime."""
        stream, subscribed = EventStream(self.limits.buffered_events), trio.Event()

        def on_end(_: _Message) -> None:
            stream.close()
            subscribed.set()

        id = self.post("events.subscribe", encode_json(source), on_end, envelope)
        self._subscriptions[id] = (stream, subscribed)
        try:
            await subscribed.wait()
            yield stream
        finally:
            del self._subscriptions[id]
            self._cancel_request(id)

    async def run(self) -> None:
        """Read and write until the connection ends, and then fail the pending requests."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write_frames)
                while True:
                    for frame in await self._transport.receive():
                        for message in _decode_lines(frame):
                            self._dispatch_message(message)
        except* ConnectionError:
            pass
        finally:
            self.is_closed = True
            while self._pending:
                id, on_response = self._pending.popitem()
                is_sent = id not in self._outbox
                message_text = f"There is no response: {_CONNECTION_LOST}."
                error = WebToolError("interrupted", message_text, retryable=not is_sent, may_have_run=is_sent)
                on_response(_Message(id, error=_RpcError(error.to_json())))

    def _cancel_request(self, id: int) -> None:
        if self._pending.pop(id, None) is not None and self._outbox.pop(id, None) is None:
            self._outbox[-id] = b'{"jsonrpc":"2.0","method":"cancel","params":{"id":%d}}' % id
            self._writer_wakeup.unpark()

    def _dispatch_message(self, message: _Message) -> None:
        if message.id is not None:
            if (on_response := self._pending.pop(message.id, None)) is not None:
                on_response(message)
        elif message.method not in ("subscribed", "events"):
            self.on_notification(message.method, message.params)
        elif (subscription := self._subscriptions.get(message.params["id"])) is not None:
            stream, subscribed = subscription
            subscribed.set()
            for event in msgspec.convert(message.params.get("events", ()), list[Event]):
                stream.put(event)

    async def _write_frames(self) -> None:
        while True:
            while not self._outbox:
                await self._writer_wakeup.park()
            lines, byte_count = list[bytes](), 0
            for id in list(self._outbox):
                if lines and byte_count + len(self._outbox[id]) > _MAX_FRAME_BYTES:
                    break
                lines.append(self._outbox.pop(id))
                byte_count += len(lines[-1])
            await self._transport.send([b"\n".join(lines)])


@asynccontextmanager
async def open_rpc(url: str, credential: str, server_name: str, advice: str) -> AsyncIterator[RpcClient]:
    """Connect to the service at ``url``. A ``BrowserError`` includes ``server_name`` and ``advice``."""
    endpoint = url.rstrip("/").replace("http", "ws", 1) + "/v1/ws"
    headers = {"Authorization": f"Bearer {credential}".strip()}
    server = ServerDescription(server_name, advice, (wire.LINES_PROTOCOL,))
    async with open_websocket(endpoint, headers, server) as transport, open_shielded_nursery() as nursery:
        rpc = RpcClient(transport)
        nursery.start_soon(rpc.run)
        yield rpc
