"""One call to a defined tool: its control, fields, ``fill``, confirmation and ``execute``, in that order."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio

from webmcp_runtime.api.catalog import AnyTool
from webmcp_runtime.api.context import WebToolContext
from webmcp_runtime.cdp.world import ObjectHandle
from webmcp_runtime.dom.fields import fill_fields, list_omitted_parameters, select_scalar_values
from webmcp_runtime.dom.locate import locate_by_convention, locate_elements
from webmcp_runtime.dom.scope import DomScope
from webmcp_runtime.errors import CdpError, ConfirmationUnavailableError, WebToolError, WebToolInputError
from webmcp_runtime.injection.confirmation import ConfirmationUpdate, FieldEdit, apply_edits
from webmcp_runtime.injection.user_script import ControlTarget, ScriptError, evaluate_target, run_script
from webmcp_runtime.lanes.forms import PASSWORD_MASK
from webmcp_runtime.lanes.input_validation import validate_in_page
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.model.locator import Locator, Script
from webmcp_runtime.model.result import encode_result
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.resolver import QUIET_SECONDS
from webmcp_runtime.scheduler.core import ABORT_GRACE_SECONDS, CURRENT_BATCH, LEASE_EXPIRED_MESSAGE, Batch
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.log import get_logger

_CONTROL_POLL_SECONDS = 0.1


class DefinedToolCall:
    """Executes one call with the `WebTool` that was current at its start, even if the catalog changes.

    Attributes:
        is_running_in_page: ``execute`` is a `Script`, and has started.
    """

    def __init__(
        self, services: RuntimeServices, document: Document, batch: Batch, tool: AnyTool, ctx: WebToolContext
    ) -> None:
        self._limits = services.limits
        self._has_visuals = services.visuals
        self._scope = DomScope(document)
        self._batch = batch
        self._tool = tool
        self._input_json = batch.inputs[0]
        self._typed_input: Any = None
        self.ctx = ctx
        self.is_running_in_page = False

    async def run(self) -> None:
        """Run the call's steps, and report the outcome to its batch."""
        batch, scope = self._batch, self._scope
        CURRENT_BATCH.set(batch)
        with self.ctx.signal.scope:
            try:
                self._report_result(await self._run_steps())
            except CdpError as error:
                if self.is_running_in_page or scope.document.is_navigating:
                    # The document is closing. Let it end the batch first, with the navigation's destination.
                    await trio.sleep(ABORT_GRACE_SECONDS)
                    batch.report_interrupted(error.message)
                self._report_error(error)
            except Exception as error:
                self._report_error(error)
            finally:
                if self._tool.require_confirmation:
                    scope.send_call("confirmation.endConfirmation", scope.id)
                if self._has_visuals:
                    scope.send_call("cursor.endAnimation")
                scope.release()
        if batch.is_aborted:
            batch.end_batch()

    async def _run_steps(self) -> Any:
        tool, batch, scope = self._tool, self._batch, self._scope
        if self.ctx.signal.aborted:
            return None
        self._typed_input = tool.decode_input(self._input_json)
        batch.job.publish_event("step.start")
        input = decode_json(self._input_json)
        values: dict[str, Any] = select_scalar_values(input, tool.fields)
        target: ControlTarget = None
        controls: list[ObjectHandle] = []
        if values or tool.require_confirmation or self._has_visuals:
            target, controls = await self._wait_for_controls()
        if self._has_visuals:
            scope.send_call("cursor.startAnimation")
            if not controls and not tool.read_only:
                get_logger().info("tool.has_no_control", tool=tool.id)
        if tool.require_confirmation:
            # A write can make the page submit the form, so submissions are blocked before the first write.
            await scope.call("confirmation.blockSubmissions", scope.id, _get_selector(target), *controls)
            values |= dict.fromkeys(list_omitted_parameters(input, tool.fields, tool.json_schema))
        if values and (controls or tool.fields):
            await self._write_fields(controls[0] if controls else None, values)
        if tool.fill is not None:
            await self._call_function(tool.fill, self._typed_input, needs_result=False)
        if tool.require_confirmation:
            if edits := await self._wait_for_confirmation(target):
                await self._apply_edits(input, edits)
        elif self._has_visuals and controls:
            await scope.call("cursor.showClick", controls[0])
        if self.ctx.signal.aborted:
            return None
        if batch.is_lease_expired:
            message = f"{tool.id} was not called: {LEASE_EXPIRED_MESSAGE}."
            raise WebToolError("interrupted", message, retryable=True)
        if tool.require_confirmation:
            scope.send_call("confirmation.unblockSubmissions", scope.id)
        batch.mark_started()
        self.is_running_in_page = isinstance(tool.handler, Script)
        return await self._call_function(tool.handler, self._typed_input, self.ctx, needs_result=True)

    async def _call_function(
        self, function: Script | Callable[..., Any], *arguments: object, needs_result: bool
    ) -> Any:
        if not isinstance(function, Script):
            return await self.ctx.signal.run_function(function, *arguments)
        self._enable_settling()
        ctx = {"source": self.ctx.source, "toolCallId": self.ctx.tool_call_id}
        limits = self._limits if needs_result else None
        return await run_script(self._scope, function, self._input_json, ctx, limits)

    def _enable_settling(self) -> None:
        """Make the call wait for the page to settle. A Python tool that never uses the page skips this."""
        if (settler := self._batch.route.settler) is not None:
            settler.watch_batch(self._batch)

    async def _wait_for_controls(self) -> tuple[ControlTarget, list[ObjectHandle]]:
        """Return the target and its controls. Poll, because a page renders a route after its URL changes."""
        deadline = trio.current_time() + QUIET_SECONDS
        while True:
            is_last_attempt = trio.current_time() >= deadline
            target = await self._evaluate_target()
            try:
                return target, await self._find_controls(target)
            except ConfirmationUnavailableError:
                if is_last_attempt:
                    raise
            await trio.sleep(_CONTROL_POLL_SECONDS)

    async def _evaluate_target(self) -> ControlTarget:
        target = self._tool.target
        try:
            if isinstance(target, Script):
                return await evaluate_target(self._scope, target, self._input_json)
            if callable(target):
                target = await self.ctx.signal.run_function(target, self._typed_input)
        except Exception as error:
            get_logger().warning("tool.target_failed", tool=self._tool.id, error=type(error).__name__)
            return None
        return target if isinstance(target, Locator | str) else None

    async def _find_controls(self, target: ControlTarget) -> list[ObjectHandle]:
        tool, scope = self._tool, self._scope
        is_required = tool.require_confirmation
        controls: list[ObjectHandle] = []
        if isinstance(target, ObjectHandle):
            controls = await scope.query_elements("controls.filterUsable", target)
        elif target is not None:
            with suppress(CdpError):  # An invalid selector matches nothing.
                controls = await locate_elements(scope, target)
        if not controls and (tool.target is None or not is_required):
            controls = await locate_by_convention(scope, tool.id, tool.title, is_exhaustive=is_required)
        if is_required and (not controls or (len(controls) > 1 and _get_selector(target) is None)):
            cause = f"{len(controls)} controls match" if controls else "no enabled, visible control matches"
            message = f"{tool.id} needs a click to confirm it, but {cause}. Set its target to one control."
            raise ConfirmationUnavailableError(
                "unavailable", message, reason=ConfirmationUnavailableError.REASON
            )
        return controls

    async def _write_fields(self, control: ObjectHandle | None, values: dict[str, Any]) -> None:
        tool = self._tool
        self._enable_settling()
        statuses = await fill_fields(
            self._scope,
            control,
            values,
            tool.fields,
            tool.json_schema,
            visuals=self._has_visuals,
            track=tool.require_confirmation,
        )
        for name, status in statuses:
            if status != "rejected":
                value = PASSWORD_MASK if status == "password" else values[name]
                self._batch.job.publish_event("step.fill", parameter=name, value=value)
            elif tool.require_confirmation:
                # Otherwise the user would confirm one value, and the tool would run with another.
                reason = "the page's field has no such option, or changed or rejected the value"
                raise WebToolInputError.for_tool(tool.id, f"{name}: {reason}")

    async def _wait_for_confirmation(self, target: ControlTarget) -> list[FieldEdit]:
        """Return the fields that changed before the user confirmed. A decline aborts the batch."""
        scope, batch, selector = self._scope, self._batch, _get_selector(target)
        update = ConfirmationUpdate("waiting", has_dom_changed=True)
        try:
            while update.state != "declined":
                if update.has_dom_changed:
                    if not isinstance(target, ObjectHandle):
                        scope.release()  # Otherwise each DOM change would add handles until the call ends.
                    controls = await self._find_controls(target)
                if update.state == "confirmed":
                    return update.edits
                if update.has_dom_changed:
                    await scope.call("confirmation.acceptConfirmation", scope.id, selector, *controls)
                    if self._has_visuals:
                        await scope.call("cursor.showPrompt", controls[0])
                if batch.waiting_for is None:
                    batch.job.publish_event("step.park")
                    batch.begin_user_wait("confirmation")
                response = await scope.call("confirmation.waitForUpdate", scope.id)
                update = msgspec.convert(response, ConfirmationUpdate)
                if update.may_have_submitted:
                    batch.mark_started()
        finally:
            batch.end_user_wait()
        batch.decline()
        return []

    async def _apply_edits(self, input: dict[str, Any], edits: list[FieldEdit]) -> None:
        """Replace the call's input with the form's values. Raises ``WebToolError`` if they are invalid."""
        validate = partial(validate_in_page, self._batch.route.definition, self._scope.document.world)
        edited_input = await apply_edits(validate, input, edits)
        try:
            self._input_json = await validate(edited_input)
            self._typed_input = self._tool.decode_input(self._input_json)
        except WebToolInputError as error:
            names = ", ".join(edit.name for edit in edits)
            # A validation message can quote the value.
            detail = "" if any(edit.is_password for edit in edits) else f" {error.message}"
            message = f"{self._tool.id} was not called: the input is invalid after the user edited {names}."
            raise WebToolInputError(error.code, message + detail) from None
        changes = {
            edit.name: PASSWORD_MASK if edit.is_password else edited_input.get(edit.name)
            for edit in edits
            if edited_input.get(edit.name) != input.get(edit.name)
        }
        self._batch.record_edits(changes)

    def _report_result(self, value: Any) -> None:
        if self.ctx.signal.aborted:
            return
        try:
            text = encode_result(value)
        except (TypeError, ValueError, RecursionError) as error:
            self._batch.report_exception(f"its result is not JSON: {error}")
            return
        if self._limits.check_result(text):
            self._batch.report_result(value)
        else:
            self._batch.report_too_large()

    def _report_error(self, error: Exception) -> None:
        batch, name = self._batch, self._tool.id
        if self.ctx.signal.aborted or batch.is_finished:
            return
        if isinstance(error, WebToolError) and not batch.may_have_run and not error.may_have_run:
            batch.report_error(error)
        elif isinstance(error, WebToolError):
            batch.report_failure(error.code, error.message, may_have_run=batch.may_have_run)
        elif isinstance(error, ScriptError):
            batch.report_failure("failed", f"{name} failed: {error}", may_have_run=batch.may_have_run)
        else:
            get_logger().error("tool.raised", tool=name, exc_info=error)
            detail = f"{type(error).__name__}: {error}"
            if batch.job.options.is_from_page:
                detail = "the cause is in the runtime's log"  # A Python exception can contain secrets.
            batch.report_failure("failed", f"{name} failed: {detail}", may_have_run=batch.may_have_run)


def _get_selector(target: ControlTarget) -> str | None:
    # `ObjectHandle` is a subclass of `str`.
    return target if type(target) is str else None
