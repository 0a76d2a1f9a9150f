"""Calls to ``<form toolname>`` tools: the runtime writes the fields, then the browser invokes the form.

If a form is invoked while an earlier ``respondWith`` promise is pending, even that of a cancelled call,
Chromium gives that promise's result to the new call. An aborted call therefore holds its queue until the
page responds or the form has been registered again, which discards the promise.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import trio

from webmcp_runtime.cdp.connection import Reply
from webmcp_runtime.cdp.messages import DownloadWillBegin, ToolResponded
from webmcp_runtime.cdp.world import IsolatedWorld, ObjectHandle, parse_evaluation
from webmcp_runtime.errors import CdpError
from webmcp_runtime.lanes.direct import MessageKind, report_progress
from webmcp_runtime.lanes.native import NativeLane
from webmcp_runtime.lanes.registered_tool import RegisteredTool, TabStateBase
from webmcp_runtime.model.result import MAX_MESSAGE_LENGTH
from webmcp_runtime.model.signature import parse_signature
from webmcp_runtime.scheduler.core import ABORT_GRACE_SECONDS, LEASE_EXPIRED_MESSAGE, Batch
from webmcp_runtime.util.json import decode_json, encode_json
from webmcp_runtime.util.resources import load_script

PASSWORD_MASK = "••••••"

# Chromium reports a download only after it has reported that the frame stopped loading.
_DOWNLOAD_WAIT_SECONDS = 0.5
_REPLACED_REASON = "the page removed or replaced the form while it was being filled"
_MODULE = "globalThis[Symbol.for('forms')]"
_CALL_METHOD = f"(method, ...args) => {_MODULE}[method](...args)"


@cache
def _build_installer() -> str:
    dom, fill, forms = (load_script(f"lanes/{name}.js") for name in ("form_dom", "form_fill", "forms"))
    return f"() => {{ const dom = ({dom})(); {_MODULE} ??= ({forms})(dom, ({fill})(dom)) }}"


@dataclass
class _FormCall:
    """The state of one call to a form.

    Attributes:
        progress_scope: Covers the fill and the submission. A response or an abort cancels it.
        task_scope: Covers the call's whole task. It is cancelled once the batch has been reported elsewhere.
        outcome: What ``forms.js`` reported after the ``submit`` event.
        is_responding: The page has called ``respondWith`` for this call.
        deferred_response: The browser's cancellation, while the page's own result is still awaited.
        exact_result: The result that ``direct.js`` reported, before the browser altered it.
    """

    batch: Batch
    progress_scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    task_scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    responded: trio.Event = field(default_factory=trio.Event)
    edits_received: trio.Event = field(default_factory=trio.Event)
    is_invoked: bool = False
    is_responding: bool = False
    outcome: str | None = None
    response: ToolResponded | None = None
    deferred_response: ToolResponded | None = None
    exact_result: tuple[int, Any] | None = None


class FormLane:
    """The calls to the forms of one document."""

    def __init__(self, tab: TabStateBase, native: NativeLane, world: IsolatedWorld) -> None:
        self._tab = tab
        self._native = native
        self._world = world
        self._is_installed = False
        self._calls: dict[str, _FormCall] = {}

    def send_batch(self, batch: Batch, tool: RegisteredTool) -> None:
        batch.begin_preparation(self)
        if (previous := self._calls.get(batch.job.name)) is not None:
            previous.task_scope.cancel()
        call = self._calls[batch.job.name] = _FormCall(batch)
        self._tab.services.nursery.start_soon(self._execute_call, call, tool)

    def abort_batch(self, batch: Batch) -> None:
        if (call := self._get_call(batch)) is not None:
            call.progress_scope.cancel()

    def discard_batch(self, batch: Batch) -> None:
        self._native.discard_batch(batch)
        if (call := self._get_call(batch)) is not None:
            call.task_scope.cancel()

    def is_navigating(self, batch: Batch) -> bool:
        """Return whether the page let this call's submission proceed to the form's action."""
        call = self._get_call(batch)
        return call is not None and call.outcome == "current_frame"

    def record_exact_outcome(self, name: str, kind: int, payload: Any) -> None:
        """Record a message of the ``respondWith`` wrapper, unless it belongs to an earlier call."""
        call = self._calls.get(name)
        if call is None or not call.is_invoked:
            return
        if kind == MessageKind.ACCEPTED:
            call.is_responding = True
        elif kind <= MessageKind.TOO_LARGE and call.is_responding and call.exact_result is None:
            call.exact_result = (kind, payload)
            if call.deferred_response is not None:
                self._native.discard_batch(call.batch)
                self._on_response(call, call.deferred_response)

    def _get_call(self, batch: Batch) -> _FormCall | None:
        call = self._calls.get(batch.job.name)
        return call if call is not None and call.batch is batch else None

    async def _call_script(self, method: str, batch: Batch, *arguments: object) -> Any:
        return await self._world.call(_CALL_METHOD, method, batch.job.name, *arguments)

    def _end_script_call(self, batch: Batch) -> None:
        if self._is_installed:
            self._world.send_call(_CALL_METHOD, ["endCall", batch.job.name])

    async def _execute_call(self, call: _FormCall, tool: RegisteredTool) -> None:
        batch = call.batch
        with call.task_scope:
            with call.progress_scope:
                if await self._fill_and_invoke(call, tool):
                    with suppress(CdpError):
                        await self._track_submission(call)
                    if batch in self._native.listeners:
                        # The browser responds, or `Document.close` reports the navigation.
                        await trio.sleep_forever()
            if call.response is not None:
                await self._report_response(call, call.response)
            elif batch.is_aborted and call.is_invoked:
                await self._cancel_invocation(call)
            if batch.is_aborted:
                batch.end_batch()
        if self._get_call(batch) is not None:
            del self._calls[batch.job.name]
            # `_cancel_invocation` leaves the script's call open, so that it blocks a late submission.
            if not (batch.is_aborted and call.is_invoked):
                self._end_script_call(batch)

    async def _fill_and_invoke(self, call: _FormCall, tool: RegisteredTool) -> bool:
        """Write the input and invoke the form. Return False if the batch was reported instead."""
        batch, name = call.batch, call.batch.job.name
        values = decode_json(batch.inputs[0])
        # The schema omits hidden, read-only and disabled fields, which a caller must not write.
        parameter_names = list(parse_signature(tool.definition.signature).input_schema.get("properties", ()))
        if unknown_names := [key for key in values if key not in parameter_names]:
            errors = "; ".join(f"{key[:100]}: the form has no such parameter" for key in unknown_names[:10])
            _reject_unsubmitted(batch, "invalid_input", errors)
            return False
        submitter = _select_submitter(batch, tool)
        try:
            fill_result = await self._fill_form(batch, tool, parameter_names, submitter)
        except CdpError as error:
            # A field's change handler can navigate, so the input may have taken effect.
            if self._is_installed:
                batch.mark_started()
            batch.report_interrupted(error.message)
            return False
        if fill_result.get("code") == "missing":
            batch.report_early_end()
            return False
        if fill_result.get("code") == "replaced":
            _reject_unsubmitted(batch, "interrupted", _REPLACED_REASON)
            return False
        if "code" in fill_result:
            _reject_unsubmitted(batch, fill_result["code"], fill_result["reason"])
            return False
        current_tool = await self._wait_for_registration(name)
        if current_tool is None:
            batch.mark_started()
            batch.report_interrupted("the page navigated or removed the form while it was being filled")
            return False
        if batch.is_lease_expired:
            _reject_unsubmitted(batch, "interrupted", LEASE_EXPIRED_MESSAGE)
            return False
        # The browser fills only what is not a native field, such as a form-associated custom element.
        batch.mark_started([encode_json({key: values[key] for key in fill_result["unwritten"]})])
        call.is_invoked = True
        if submitter == "user":
            self._request_edits(call)
        else:
            call.edits_received.set()
        self._native.send_batch(batch, current_tool, lambda _, response: self._on_response(call, response))
        if submitter == "user":
            batch.begin_user_wait("submit")
        return True

    async def _fill_form(self, batch: Batch, tool: RegisteredTool, names: list[str], submitter: str) -> Any:
        if not self._is_installed:
            await self._world.call(_build_installer())
            self._is_installed = True
        max_length = self._tab.services.limits.input_bytes
        options = {"parameterNames": names, "submitter": submitter, "maxValueLength": max_length}
        # Only the node id identifies a form in a closed shadow root, or among forms with the same name.
        form: ObjectHandle | None = None
        if tool.dispatch_info.backend_node_id:
            with suppress(CdpError):
                form = await self._world.resolve_node(tool.dispatch_info.backend_node_id)
        try:
            return await self._call_script("prepareCall", batch, batch.inputs[0].decode(), options, form)
        finally:
            if form is not None:
                self._world.release_object(form)

    async def _wait_for_registration(self, name: str) -> RegisteredTool | None:
        """Return the form's current registration. A write that adds or disables a field replaces it."""

        def find_registration() -> RegisteredTool | None:
            tools = self._tab.tools.get(name, ())
            return next((tool for tool in tools if tool.dispatch_info.lane is self), None)

        await self._tab.wait_until(lambda: (tool := find_registration()) is None or tool.is_accepting)
        return find_registration()

    def _request_edits(self, call: _FormCall) -> None:
        def on_edits(reply: Reply) -> None:
            call.batch.end_user_wait()
            with suppress(CdpError):
                edits = parse_evaluation(reply)
                masked = {name: PASSWORD_MASK if is_password else value for name, value, is_password in edits}
                call.batch.record_edits(masked)
            call.edits_received.set()

        self._world.send_call(_CALL_METHOD, ["waitForEdits", call.batch.job.name], on_edits)

    async def _track_submission(self, call: _FormCall) -> None:
        """Report a submission that the browser does not respond to."""
        batch = call.batch
        earlier_frames = set(self._tab.navigating_frames)
        earlier_downloads = list(self._tab.recent_downloads)
        submission = await self._call_script("waitForSubmission", batch)
        call.outcome = submission["outcome"]
        if call.outcome == "handled":
            return
        if call.outcome in ("current_frame", "other_frame"):
            submission = await self._wait_for_navigation(call, earlier_frames, earlier_downloads)
        self._native.abort_batch(batch)
        self._native.discard_batch(batch)
        if submission["outcome"] == "replaced":
            _reject_unsubmitted(batch, "interrupted", _REPLACED_REASON)
        elif submission["outcome"] == "blocked":
            reason = "the page's sandbox or its Content-Security-Policy form-action blocks the submission"
            batch.report_failure("failed", f"{batch.job.name} failed: {reason}.")
        else:
            batch.report_result({"submitted": True, **submission})

    async def _wait_for_navigation(
        self, call: _FormCall, earlier_frames: set[str], earlier_downloads: list[DownloadWillBegin]
    ) -> Any:
        """Return the outcome of a submission whose navigation ends without a response from the browser."""
        batch, tab = call.batch, self._tab
        is_current_frame = call.outcome == "current_frame"
        frames = {batch.route.frame} if is_current_frame else tab.navigating_frames - earlier_frames

        def find_download() -> DownloadWillBegin | None:
            events = (event for event in tab.recent_downloads if event not in earlier_downloads)
            return next((event for event in events if not is_current_frame or event.frame_id in frames), None)

        while True:
            await tab.wait_until(lambda: tab.navigating_frames.isdisjoint(frames))
            # This raises CdpError if the navigation replaced the document.
            if submission := await self._call_script("getObservedOutcome", batch):
                return submission
            with trio.move_on_after(_DOWNLOAD_WAIT_SECONDS):
                await tab.wait_until(find_download)
            if (download := find_download()) is not None:
                return {"outcome": "download", "name": download.suggested_filename, "file": download.guid}
            submission = await self._call_script("getObservedOutcome", batch)
            if tab.navigating_frames.isdisjoint(frames):
                return submission or {"outcome": "no_navigation" if is_current_frame else "other_frame"}

    def _on_response(self, call: _FormCall, response: ToolResponded) -> None:
        if response.status == "Canceled" and call.is_responding and call.exact_result is None:
            # A form that disables its fields or unmounts while it submits is cancelled by the browser, but
            # the page still responds. The listener keeps the batch visible to `Document.close` until then.
            call.deferred_response = response
            self._native.listeners[call.batch] = lambda *_: None
            return
        call.response = response
        call.responded.set()
        call.progress_scope.cancel()

    async def _report_response(self, call: _FormCall, response: ToolResponded) -> None:
        batch = call.batch
        batch.end_user_wait()
        if response.status == "Error" and not call.is_responding:
            with suppress(CdpError):
                if await self._call_script("getObservedOutcome", batch) == {"outcome": "replaced"}:
                    _reject_unsubmitted(batch, "interrupted", _REPLACED_REASON)
                    return
        if not call.edits_received.is_set():
            # The response can overtake the edits. Ending the script's call resolves them in any case.
            self._end_script_call(batch)
            await call.edits_received.wait()
        if call.exact_result is not None:
            report_progress(batch, *call.exact_result)
            self._native.release_exception(response)
        else:
            self._native.report_response(batch, response)

    async def _cancel_invocation(self, call: _FormCall) -> None:
        """End an aborted call's invocation, so that no later call receives its result."""
        batch = call.batch
        with suppress(CdpError):
            is_submitted = not await self._call_script("releaseCall", batch)
            if is_submitted and (await self._call_script("waitForSubmission", batch))["outcome"] == "handled":
                with trio.move_on_after(ABORT_GRACE_SECONDS):
                    await call.responded.wait()
                if call.response is None:
                    await self._call_script("reregisterForm", batch)
        if call.response is None:
            self._native.abort_batch(batch)
        else:
            self._native.release_exception(call.response)
        self._native.discard_batch(batch)


def _select_submitter(batch: Batch, tool: RegisteredTool) -> str:
    if not tool.dispatch_info.needs_manual_submit:
        return "automatic"
    return "runtime" if batch.job.options.submit else "user"


def _reject_unsubmitted(batch: Batch, code: str, reason: str) -> None:
    name = batch.job.name
    prefix = f"Invalid input for {name}" if code == "invalid_input" else f"{name} was not submitted"
    batch.report_failure(code, f"{prefix}: {reason[:MAX_MESSAGE_LENGTH]}.", may_have_run=False)
