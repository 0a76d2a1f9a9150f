"""The entry points through which every transport authorizes, routes and executes an operation."""

import hashlib
from functools import partial
from typing import Any

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.core.context import OPERATIONS, Operation, RequestContext, RoutedRequest
from webmcp_runtime.service.errors import (
    EncodedResponse,
    InternalError,
    create_bad_request_error,
    create_forbidden_error,
    encode_error_response,
)
from webmcp_runtime.util.json import decode_json, encode_json
from webmcp_runtime.wire.errors import EXPECTED_ERRORS, encode_error

MAX_KEY_LENGTH = 255


def authorize_request(context: RequestContext, operation: Operation) -> None:
    principal = context.principal
    if principal.tenant is not None and principal.tenant.is_revoked:
        raise WebToolError("unauthorized", "The key has been revoked.")
    if principal.role not in operation.roles:
        raise create_forbidden_error(
            f"{operation.name} requires one of these roles: {', '.join(operation.roles)}."
        )


async def execute_operation(context: RequestContext, name: str, params: Any) -> Any:
    """Execute an operation and return its response struct. It does not yield before a call is queued.

    Raises:
        WebToolError: The operation failed, for any reason.
    """
    operation = OPERATIONS[name]
    if not context.router.can_forward:  # Avoids encoding and decoding the response.
        return await _run_handler(context, operation, params)
    status, body = await execute_encoded(context, operation, params)
    if status >= 400:
        raise WebToolError(**decode_json(body)["error"])
    response_type = wire.DetachedCall if status == 202 else operation.response_type
    return None if status == 204 else msgspec.json.decode(body, type=response_type)


async def execute_encoded(
    context: RequestContext, operation: Operation, params: Any, key: str | None = None
) -> EncodedResponse:
    """Execute an operation and encode its response or error. A repeated ``key`` gets the first response."""
    router = context.router
    try:
        if key is None and not router.can_forward:
            if (sequencer := context.service.idempotency.sequencer).queues:
                await sequencer.wait_for_turn(_get_tab_id(params))
            return await _run_and_encode(context, operation, params)
        authorize_request(context, operation)
        request = RoutedRequest(context.principal, operation, params, key)
        execute = partial(_execute_idempotently, context, request)
        try:
            return await router.route_to_owner(request, execute)
        except WebToolError as error:
            if error.code != "not_found" or (key is None and not isinstance(params, wire.CallRef)):
                raise
        return await execute()  # The session no longer exists, but the request's record may.
    except WebToolError as error:
        return encode_error_response(error)


async def _execute_idempotently(context: RequestContext, request: RoutedRequest) -> EncodedResponse:
    principal, operation, params, key = request

    async def execute() -> EncodedResponse:
        run_locally = partial(_run_and_encode, context, operation, params)
        try:
            return await context.router.route_cluster_wide(request, run_locally)
        except WebToolError as error:
            return encode_error_response(error)

    idempotency, tab_id = context.service.idempotency, _get_tab_id(params)
    await idempotency.sequencer.wait_for_turn(tab_id)
    if key is None or not operation.accepts_idempotency_key:
        return await execute()
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise create_bad_request_error(
            f"Idempotency-Key must have 1 to {MAX_KEY_LENGTH} characters, got {len(key)}"
        )
    digest = compute_request_digest(operation, params)
    return await idempotency.execute_once(principal, tab_id, key, digest, execute)


def compute_request_digest(operation: Operation, params: object) -> str:
    """Return the digest that idempotency records store. It covers defaults, except those that are UNSET."""
    return hashlib.sha256(msgspec.json.encode([operation.name, params], order="sorted")).hexdigest()


def _get_tab_id(params: object) -> str | None:
    return params.tab if isinstance(params, wire.TabRef) else None


async def _run_and_encode(context: RequestContext, operation: Operation, params: Any) -> EncodedResponse:
    response = await _run_handler(context, operation, params)
    return operation.get_success_status(params), encode_json({} if response is None else response)


async def _run_handler(context: RequestContext, operation: Operation, params: Any) -> Any:
    authorize_request(context, operation)
    tracker = context.principal.quota_tracker
    if tracker is not None:
        tracker.begin_request()
    try:
        return await operation.handler(context, params)
    except EXPECTED_ERRORS as error:
        raise encode_error(error) from None
    except Exception:
        log, request_id = context.service.telemetry.log, context.request_id
        log.exception("request.crashed", request=request_id, operation=operation.name)
        message = f"The service failed. Search its log for the request id {request_id}."
        raise InternalError("internal", message, may_have_run=True) from None
    finally:
        if tracker is not None:
            tracker.pending_count -= 1
