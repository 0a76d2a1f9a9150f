"""The operations as JSON-RPC 2.0 over a WebSocket. Requests are pipelined, and may complete out of order."""

from contextlib import suppress
from functools import partial
from itertools import starmap
from typing import Any, NoReturn

import msgspec
import trio
from starlette.types import Receive, Scope, Send

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.options import MIB
from webmcp_runtime.service.auth.principal import Principal, Role
from webmcp_runtime.service.core.context import OPERATIONS, RequestContext
from webmcp_runtime.service.errors import (
    EncodedResponse,
    create_bad_request_error,
    create_overloaded_error,
    encode_error_response,
)
from webmcp_runtime.service.operations.dispatch import execute_encoded
from webmcp_runtime.service.operations.events import subscribe_events
from webmcp_runtime.service.transports.middleware import build_error_response
from webmcp_runtime.service.transports.parsing import convert_request, parse_json
from webmcp_runtime.service.transports.replication import StateReplicator
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import OrderedWorkerPool

_MAX_PENDING_REQUESTS = 50_000
_BACKPRESSURE_BYTES = 16 * MIB
_MAX_UNSENT_BYTES = 256 * MIB
_RESCAN_INTERVAL_SECONDS = 0.25
_PARSE_ERROR, _INVALID_REQUEST, _METHOD_NOT_FOUND, _INVALID_PARAMS = -32700, -32600, -32601, -32602
_SERVER_ERROR = -32000
_EMPTY_RESPONSE = (200, b"{}")
_CANCELLED_RESPONSE = encode_error_response(
    WebToolError("cancelled", "The request was cancelled.", may_have_run=True)
)
_CONNECTION_REQUEST_TYPES = {"events.subscribe": wire.Subscribe, "mirror": wire.Request}
_STATE_EVENT_TYPES = ("tab.opened", "tab.closed", "session.opened", "session.closed", "call.waiting")

type RequestId = int | str


class _RpcRequest(msgspec.Struct):
    """A request. Only another node may set ``sender``, which is a role, a tenant id and a session id."""

    method: str
    id: RequestId | None = None
    params: dict[str, Any] = {}
    idempotency_key: str | None = None
    sender: tuple[Role, str | None, str | None] | None = None


class _CancelParams(msgspec.Struct):
    id: RequestId


class _RpcConnection:
    """One client's connection. Closing it cancels its requests, except those with an idempotency key."""

    def __init__(
        self, context: RequestContext, send: Send, nursery: trio.Nursery, *, uses_lines: bool
    ) -> None:
        self._context = context
        self._send = send
        self._nursery = nursery
        self._uses_lines = uses_lines
        self._workers = OrderedWorkerPool(nursery)
        # Before a request starts, its value is None, or a placeholder scope that records its cancellation.
        self._cancel_scopes: dict[RequestId, trio.CancelScope | None] = {}
        self._send_queue: list[bytes] = []
        self._unsent_bytes = 0
        self._writer = trio.lowlevel.ParkingLot()
        self._blocked_producers = trio.lowlevel.ParkingLot()
        self._needs_flush = False
        self.replicator: StateReplicator | None = None

    async def read_requests(self, receive: Receive) -> None:
        while (frame := await receive())["type"] == "websocket.receive":
            data = frame.get("bytes") or (frame.get("text") or "").encode()
            for text in data.split(b"\n") if self._uses_lines else (data,):
                self._accept_request(text)
            await self._wait_for_capacity()

    async def write_messages(self) -> NoReturn:
        while True:
            while not self._needs_flush:
                await self._writer.park()
            self._needs_flush = False
            messages, self._send_queue = self._send_queue, []
            byte_count = self._unsent_bytes
            if self.replicator is not None:
                messages[:0] = starmap(_encode_notification, self.replicator.collect_notifications())
            for frame in [b"\n".join(messages)] if self._uses_lines and messages else messages:
                await self._send({"type": "websocket.send", "text": frame.decode()})
            self._unsent_bytes -= byte_count
            self._blocked_producers.unpark_all()

    async def _wait_for_capacity(self) -> None:
        while self._unsent_bytes > _BACKPRESSURE_BYTES:
            await self._blocked_producers.park()

    def _schedule_flush(self) -> None:
        if not self._needs_flush:
            self._needs_flush = True
            self._writer.unpark()

    def _send_message(self, message: bytes) -> None:
        self._send_queue.append(message)
        self._unsent_bytes += len(message)
        self._schedule_flush()
        if self._unsent_bytes > _MAX_UNSENT_BYTES:
            self._nursery.cancel_scope.cancel()

    def _send_notification(self, method: str, params: object) -> None:
        self._send_message(_encode_notification(method, params))

    def _send_response(
        self, id: RequestId | None, response: EncodedResponse, code: int = _SERVER_ERROR
    ) -> None:
        status, body = response
        if status < 400:
            self._send_message(b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (encode_json(id), body))
        else:
            data = msgspec.json.decode(body)["error"]
            error = {"code": code, "message": data["message"], "data": data}
            self._send_message(encode_json({"jsonrpc": "2.0", "id": id, "error": error}))

    def _accept_request(self, text: bytes) -> None:
        """Validate a request and submit it to a worker. ``code`` is the current step's JSON-RPC error."""
        id, code = None, _PARSE_ERROR
        try:
            data = parse_json(text, self._context.service.config.limits, envelope_depth=1)
            code = _INVALID_REQUEST
            request = convert_request(data, _RpcRequest)
            id, method, code = request.id, request.method, _INVALID_PARAMS
            if method == "cancel":
                self._cancel_request(convert_request(request.params, _CancelParams).id)
                if id is not None:
                    self._send_response(id, _EMPTY_RESPONSE)
                return
            if method not in OPERATIONS and method not in _CONNECTION_REQUEST_TYPES:
                code = _METHOD_NOT_FOUND
                raise create_bad_request_error(f"There is no method {method[:100]!r}")
            request_type = _CONNECTION_REQUEST_TYPES.get(method) or OPERATIONS[method].request_type
            params = convert_request(request.params, request_type)
            code = _INVALID_REQUEST
            if id is None or id in self._cancel_scopes:
                raise create_bad_request_error(
                    "id is required, and must differ from the id of every pending request"
                )
            if len(self._cancel_scopes) >= _MAX_PENDING_REQUESTS:
                raise create_overloaded_error(
                    f"A connection is limited to {_MAX_PENDING_REQUESTS:,} pending requests."
                )
        except WebToolError as error:
            self._send_response(id, encode_error_response(error), code)
        else:
            self._cancel_scopes[id] = None
            self._workers.submit(partial(self._execute_request, id, request, params))

    def _cancel_request(self, id: RequestId) -> None:
        if id in self._cancel_scopes:
            scope = self._cancel_scopes[id] = self._cancel_scopes[id] or trio.CancelScope()
            scope.cancel()

    async def _execute_request(
        self, id: RequestId, request: _RpcRequest, params: Any, scope: trio.CancelScope
    ) -> None:
        if self._cancel_scopes[id] is not None:
            scope.cancel()
        self._cancel_scopes[id] = scope
        service, router, principal, connection_id = self._context
        response = _CANCELLED_RESPONSE
        try:
            if principal.is_forwarded and request.sender is not None:
                principal = await self._resolve_forwarded_principal(*request.sender)
            context = RequestContext(service, router, principal, f"{connection_id}/{str(id)[:40]}")
            if request.method == "events.subscribe":
                response = await self._stream_events(id, context, params)
            elif request.method == "mirror":
                response = await self._start_replication(context)
            else:
                operation = OPERATIONS[request.method]
                response = await execute_encoded(context, operation, params, request.idempotency_key)
        finally:
            del self._cancel_scopes[id]
            if self.replicator is not None and request.method not in ("tabs.call", "tabs.cdp"):
                self.replicator.needs_rescan = True
            self._send_response(id, response)

    async def _stream_events(
        self, id: RequestId, context: RequestContext, request: wire.Subscribe
    ) -> EncodedResponse:
        try:
            async with subscribe_events(context, request) as stream:
                self._send_notification("subscribed", {"id": id})
                async for first_event in stream:
                    events = [first_event, *stream.take_ready()]
                    if self.replicator and any(event.type in _STATE_EVENT_TYPES for event in events):
                        self.replicator.needs_rescan = True
                    self._send_notification("events", {"id": id, "events": events})
                    await self._wait_for_capacity()
        except WebToolError as error:
            return encode_error_response(error)
        return _EMPTY_RESPONSE

    async def _resolve_forwarded_principal(
        self, role: Role, tenant_id: str | None, session_id: str | None
    ) -> Principal:
        """Return the original sender of a forwarded request. An unknown tenant can access no session."""
        tenants = self._context.service.credentials.tenants
        if tenant_id is not None and tenant_id not in tenants:
            with suppress(WebToolError):
                await self._context.router.refresh_keys()
            if tenant_id not in tenants:
                return Principal("agent", None, "nobody", is_forwarded=True)
        return Principal(role, tenants.get(tenant_id or ""), session_id, is_forwarded=True)

    async def _start_replication(self, context: RequestContext) -> EncodedResponse:
        if self.replicator is None:
            self.replicator = StateReplicator(context, self._schedule_flush)
            router = await context.router.replicate_state(
                context.principal, self._send_notification, self._nursery
            )
            self._context = self._context._replace(router=router)
            self._nursery.start_soon(self._rescan_periodically, self.replicator)
        return 200, encode_json(context.service.config.limits)

    async def _rescan_periodically(self, replicator: StateReplicator) -> NoReturn:
        while True:
            await trio.sleep(_RESCAN_INTERVAL_SECONDS)
            replicator.needs_rescan = True
            self._schedule_flush()


def _encode_notification(method: str, params: object) -> bytes:
    return encode_json({"jsonrpc": "2.0", "method": method, "params": params})


class WebSocketEndpoint:
    """The ASGI endpoint of ``/v1/ws``."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with scope["context"].principal.reserve_slot():
                await _serve_connection(scope, receive, send)
        except WebToolError as error:
            await build_error_response(error)(scope, receive, send)


async def _serve_connection(scope: Scope, receive: Receive, send: Send) -> None:
    offered = scope.get("subprotocols", ())
    uses_lines = wire.LINES_PROTOCOL in offered
    subprotocol = wire.LINES_PROTOCOL if uses_lines else next(iter(offered), None)
    await receive()
    await send({"type": "websocket.accept", "subprotocol": subprotocol})
    async with trio.open_nursery() as nursery:
        connection = _RpcConnection(scope["context"], send, nursery, uses_lines=uses_lines)
        nursery.start_soon(connection.write_messages)
        try:
            await connection.read_requests(receive)
        finally:
            nursery.cancel_scope.cancel()
            if connection.replicator is not None:
                connection.replicator.close()
