"""The operations as HTTP routes, and events as server-sent events."""

from collections import defaultdict
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import trio
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.core.context import OPERATIONS, Operation, RequestContext
from webmcp_runtime.service.errors import create_bad_request_error
from webmcp_runtime.service.operations.dispatch import authorize_request, execute_encoded, execute_operation
from webmcp_runtime.service.operations.events import subscribe_events
from webmcp_runtime.service.transports.middleware import ERROR_HEADERS_BY_STATUS, build_error_response
from webmcp_runtime.service.transports.parsing import convert_request, get_max_request_bytes, parse_json
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import open_background_nursery

_BODY_TIMEOUT_SECONDS = 30
_DISCARD_TIMEOUT_SECONDS = 5
_SEND_TIMEOUT_SECONDS = 60
_HEARTBEAT_INTERVAL_SECONDS = 15
_JSON_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]


class _OperationEndpoint:
    """The operations of one path. It is plain ASGI, because a framework would dominate a call's cost."""

    def __init__(self) -> None:
        self.operations_by_method: dict[str, Operation] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context = scope["context"]
        operation = self.operations_by_method[scope["method"].replace("HEAD", "GET")]
        try:
            authorize_request(context, operation)
            params = await _read_params(scope, receive, context, operation)
            if operation.response_type is wire.Image:
                image = await execute_operation(context, operation.name, params)
                response = Response(image.data, 200, {"Cache-Control": "no-store"}, image.media_type)
                await response(scope, receive, send)
                return
        except WebToolError as error:
            if "is_body_read" not in scope:
                send = partial(_send_and_discard_body, receive, send)
            await build_error_response(error)(scope, receive, send)
            return
        key = scope["header_map"].get(b"idempotency-key")
        status, body = await execute_encoded(context, operation, params, key)
        if status == 204:
            body, headers = b"", []
        else:
            headers = [*_JSON_HEADERS, (b"content-length", b"%d" % len(body))]
        if status in ERROR_HEADERS_BY_STATUS:
            error_headers = ERROR_HEADERS_BY_STATUS[status]
            headers += [(name.encode(), value.encode()) for name, value in error_headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def _send_and_discard_body(receive: Receive, send: Send, message: Message) -> None:
    """Read the rest of a rejected request, since closing with unread data would reset the connection."""
    if message["type"] == "http.response.body":
        await send({**message, "more_body": True})
        with trio.move_on_after(_DISCARD_TIMEOUT_SECONDS):
            while (await receive()).get("more_body"):
                pass
        message = {"type": "http.response.body"}
    await send(message)


def _parse_query(scope: Scope) -> dict[str, str]:
    return dict(parse_qsl(scope["query_string"].decode("latin-1")))


async def _read_params(scope: Scope, receive: Receive, context: RequestContext, operation: Operation) -> Any:
    if operation.method in ("GET", "DELETE"):
        fields = _parse_query(scope) | scope["path_params"]
        return convert_request(fields, operation.request_type, strict=False)
    limits = context.service.config.limits
    with context.principal.reserve_slot():
        body = await _read_body(scope, receive, get_max_request_bytes(limits))
    data = parse_json(body, limits) if body.strip() else {}
    if not isinstance(data, dict):
        raise create_bad_request_error("The request must be a JSON object")
    return convert_request(data | scope["path_params"], operation.request_type)


async def _read_body(scope: Scope, receive: Receive, max_bytes: int) -> bytes:
    chunks, received_bytes = [], 0
    declared_bytes = int(scope["header_map"].get(b"content-length", 0))
    with trio.move_on_after(_BODY_TIMEOUT_SECONDS):
        while max(received_bytes, declared_bytes) <= max_bytes:
            message = await receive()
            if message["type"] != "http.request":
                break
            chunks.append(message.get("body", b""))
            received_bytes += len(chunks[-1])
            if not message.get("more_body"):
                scope["is_body_read"] = True
                if received_bytes <= max_bytes:
                    return b"".join(chunks)
        else:
            raise WebToolError("too_large", f"The request body exceeds {max_bytes:,} bytes. Split it.")
    raise create_bad_request_error(
        f"The request body was not received completely within {_BODY_TIMEOUT_SECONDS} s"
    )


class _EventStreamEndpoint:
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_chunk(chunk: bytes) -> None:
            with trio.move_on_after(_SEND_TIMEOUT_SECONDS):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                return
            nursery.cancel_scope.cancel()

        async def cancel_on_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            nursery.cancel_scope.cancel()

        async def send_heartbeats() -> None:
            while True:
                await trio.sleep(_HEARTBEAT_INTERVAL_SECONDS)
                await send_chunk(b":\n\n")

        try:
            request = convert_request(_parse_query(scope), wire.Subscribe)
            async with (
                subscribe_events(scope["context"], request) as stream,
                open_background_nursery() as nursery,
            ):
                headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send_chunk(b": listening\n\n")
                nursery.start_soon(cancel_on_disconnect)
                nursery.start_soon(send_heartbeats)
                async for first_event in stream:
                    events = (first_event, *stream.take_ready())
                    await send_chunk(b"".join(b"data: %b\n\n" % encode_json(event) for event in events))
                await send({"type": "http.response.body"})
        except WebToolError as error:
            await build_error_response(error)(scope, receive, send)


def build_api_routes() -> list[Route]:
    endpoints: dict[str, _OperationEndpoint] = defaultdict(_OperationEndpoint)
    # Routes are matched in order, so the most frequent one is first.
    for operation in [OPERATIONS["tabs.call"], *OPERATIONS.values()]:
        endpoints[operation.path].operations_by_method[operation.method] = operation
    routes = [
        Route(path, endpoint, methods=list(endpoint.operations_by_method))
        for path, endpoint in endpoints.items()
    ]
    return [*routes, Route("/v1/events", _EventStreamEndpoint(), methods=["GET"])]
