"""Single, detached and bulk calls. Each is authorized against the tenant's key, and audited."""

import secrets
from functools import partial
from typing import Any

import msgspec
import trio

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.result import CallResult, Outcome
from webmcp_runtime.scheduler.call import CallView, ResolvedTool
from webmcp_runtime.service.auth.principal import AGENT_ROLES, OWNER_ROLES
from webmcp_runtime.service.core.context import RequestContext, register_operation
from webmcp_runtime.service.core.persistence import try_save_session
from webmcp_runtime.service.errors import (
    EncodedResponse,
    create_forbidden_error,
    create_not_found_error,
    encode_error_response,
)
from webmcp_runtime.util.json import decode_json, encode_json

_CANCEL_WAIT_SECONDS = 5


class _ApprovalRequiredError(WebToolError):
    """Rejects a call before it is queued. `_AuditedCall` submits it again after the user's approval."""


class _AuditedCall:
    """One request's calls, across approvals and retries.

    They are authorized when the tool is resolved, so a tool that registers later cannot bypass the check.
    """

    def __init__(self, context: RequestContext, request: wire.Call | wire.BulkCall) -> None:
        self._context = context
        self._request = request
        self.managed, self._tab = context.service.directory.get_tab(context.principal, request.tab)
        if request.submit and context.principal.role not in OWNER_ROLES:
            raise create_forbidden_error(
                "An agent token cannot set submit=true, which replaces the user's submission."
            )
        self._approved_tool: tuple[str, str] | None = None
        self._tool: ResolvedTool | None = None
        self._call: CallView | None = None
        self.was_queued = False

    def cancel(self, scope: trio.CancelScope) -> None:
        """Cancel the submitted call, which reports ``may_have_run``, or ``scope`` if there is none."""
        if self._call is not None and not self._call.is_done:
            self._call.cancel()
        else:
            scope.cancel()

    async def execute_single(self, input: Any) -> wire.Result:
        [outcome] = await self.execute_rows([input])
        if isinstance(outcome, WebToolError):
            raise outcome
        return _to_wire_result(outcome)

    async def execute_rows(self, inputs: list[Any]) -> list[Outcome]:
        """Return an outcome for each input, and write one audit line, even if the request is cancelled."""
        service, _, principal, request_id = self._context
        name, timeout, started_at = self._request.tool, self._request.timeout, trio.current_time()
        outcomes: list[Outcome] = []
        restore_point = self._get_restore_point()
        try:
            outcomes = await self._submit_call(timeout)
            while self._tool is not None and isinstance(outcomes[0], _ApprovalRequiredError):
                tool, deadline = self._tool, started_at + timeout
                # This is the audited outcome if the request is cancelled while it waits.
                outcomes[0] = WebToolError("cancelled", f"{name} was not called: it was cancelled.")
                error = await self.managed.approvals.request_approval(self._tab, tool, name, inputs, deadline)
                if error is not None:
                    outcomes[0] = error
                    break
                self._approved_tool = (tool.origin, tool.definition.digest)
                outcomes = []
                # The timeout of a bulk call applies to each row.
                row_timeout = timeout if len(inputs) > 1 else max(0, deadline - trio.current_time())
                outcomes = await self._submit_call(row_timeout)
            if self._get_restore_point() != restore_point:
                # Otherwise a crash before the next periodic save would restore the tab without a page reset.
                await try_save_session(service, self.managed)
            return outcomes
        finally:
            codes = [row.code if isinstance(row, WebToolError) else "ok" for row in outcomes] or ["cancelled"]
            seconds = trio.current_time() - started_at
            service.telemetry.record_call_metrics(codes, seconds)
            service.telemetry.log.info(
                "call",
                request=request_id,
                who=principal.name,
                tab=self._tab.id,
                origin=self._tool and self._tool.origin,
                tool=name,
                digest=self._tool and self._tool.definition.digest,
                outcome=next((code for code in codes if code != "ok"), "ok"),
                rows=len(codes),
                seconds=round(seconds, 6),
            )

    async def _submit_call(self, timeout: float) -> list[Outcome]:
        request = self._request
        settle, submit = request.settle is not False, request.submit is True
        if isinstance(request, wire.BulkCall):
            return await self._tab.call_many(
                request.tool,
                request.inputs,
                timeout=timeout,
                frame=request.frame,
                stop_on_error=request.stop_on_error,
                settle=settle,
                submit=submit,
                authorize=self._authorize_call,
            )
        try:
            result = await self._tab.call(
                request.tool,
                request.input,
                timeout=timeout,
                frame=request.frame,
                retries=request.retries,
                digest=request.digest,
                source=request.source,
                call_id=request.call_id,
                settle=settle,
                submit=submit,
                authorize=self._authorize_call,
            )
        except WebToolError as error:
            return [error]
        return [result]

    def _authorize_call(self, call: CallView, tool: ResolvedTool) -> None:
        self._call, self._tool = call, tool
        if (tenant := self.managed.tenant) is not None:
            tenant.check_origin(tool.origin)
            is_approved = self._approved_tool == (tool.origin, tool.definition.digest)
            if tool.definition.is_consequential and tenant.info.approval and not is_approved:
                raise _ApprovalRequiredError("needs_user", f"{call.name} requires approval.")
        self.was_queued = True

    def _get_restore_point(self) -> tuple[str | None, bool] | None:
        return (self._tab.safe_url, self._tab.would_reset()) if self._context.service.is_durable else None


def _to_wire_result(result: CallResult) -> wire.Result:
    return wire.Result(**msgspec.structs.asdict(result), text=result.text, navigated=result.navigated)


@register_operation("tabs.call", "POST /v1/tabs/{tab}/calls", AGENT_ROLES)
async def call_tool(context: RequestContext, request: wire.Call) -> wire.Result:
    """Call a tool, after earlier calls to it. With `detach`, the response is 202 with a call id."""
    call = _AuditedCall(context, request)
    if request.detach:
        return await _start_detached_call(context, call, request)  # type: ignore[return-value]  # OpenAPI lists it under 202.
    return await call.execute_single(request.input)


async def _start_detached_call(
    context: RequestContext, call: _AuditedCall, request: wire.Call
) -> wire.DetachedCall:
    service, tracker, session_id = context.service, context.principal.quota_tracker, call.managed.session.id
    id = f"call.{session_id}.{secrets.token_hex(8)}"
    scope = trio.CancelScope()

    async def execute() -> EncodedResponse:
        try:
            with scope:
                return 200, encode_json(await call.execute_single(request.input))
            raise WebToolError("cancelled", "The call was cancelled.", may_have_run=call.was_queued)
        except WebToolError as error:
            return encode_error_response(error)
        finally:
            del service.call_cancellers[id]
            if tracker is not None:
                tracker.pending_count -= 1

    tenant_id = call.managed.tenant.id if call.managed.tenant else ""
    await service.idempotency.start_detached(
        context.principal, request.tab, session_id, id, tenant_id, execute
    )
    service.call_cancellers[id] = partial(call.cancel, scope)
    if tracker is not None:
        tracker.pending_count += 1
    return wire.DetachedCall(id=id, state="pending")


@register_operation("calls.get", "GET /v1/calls/{call}", AGENT_ROLES)
async def get_call(context: RequestContext, request: wire.CallRef) -> wire.DetachedCall:
    """Get a detached call's outcome, waiting up to `wait` seconds for it."""
    session_id = await _authorize_poll(context, request.call)
    return await _wait_for_call(context, session_id, request.call, request.wait)


@register_operation("calls.cancel", "DELETE /v1/calls/{call}", AGENT_ROLES)
async def cancel_call(context: RequestContext, request: wire.CallRef) -> wire.DetachedCall:
    """Cancel a detached call, and get its outcome, which reports whether it may have run."""
    session_id = await _authorize_poll(context, request.call)
    if (cancel := context.service.call_cancellers.get(request.call)) is not None:
        cancel()
    return await _wait_for_call(context, session_id, request.call, _CANCEL_WAIT_SECONDS)


async def _wait_for_call(
    context: RequestContext, session_id: str, id: str, timeout: float
) -> wire.DetachedCall:
    try:
        response = await context.service.idempotency.wait_for_response(session_id, id, timeout)
    except KeyError:
        raise create_not_found_error("call", id) from None
    if response is None:
        return wire.DetachedCall(id=id, state="pending")
    status, body = response
    outcome = {"result": decode_json(body)} if status == 200 else decode_json(body)
    return msgspec.convert({"id": id, "state": "done", **outcome}, wire.DetachedCall)


async def _authorize_poll(context: RequestContext, call_id: str) -> str:
    """Return the id of a detached call's session, which may have closed. Raise ``not_found`` if denied."""
    principal, session_id = context.principal, call_id.partition(".")[2].partition(".")[0]
    if (managed := context.service.directory.sessions.get(session_id)) is not None:
        is_authorized = managed.is_accessible_by(principal)
    else:
        record = await context.service.store.find_record(session_id, call_id)
        is_authorized = record is not None and principal.can_access(session_id, record.request_digest)
    # Other records have a principal's name as their owner, and a key that the client chose.
    if not is_authorized or not session_id.startswith("ses_"):
        raise create_not_found_error("call", call_id)
    return session_id


@register_operation("tabs.call_many", "POST /v1/tabs/{tab}/bulk-calls", AGENT_ROLES)
async def call_many(context: RequestContext, request: wire.BulkCall) -> wire.OutcomeList:
    """Call a tool once for each input, in order."""
    call = _AuditedCall(context, request)
    outcomes = await call.execute_rows(request.inputs) if request.inputs else []
    rows = [
        {"error": row.to_json()} if isinstance(row, WebToolError) else _to_wire_result(row)
        for row in outcomes
    ]
    return wire.OutcomeList(outcomes=rows)
