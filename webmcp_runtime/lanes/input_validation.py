"""Completes the validation of deferred inputs once their batch is dispatched, before a lane receives it.

Patterns that need backtracking are matched in the isolated world of the tool's own document. A slow pattern
therefore delays only that renderer, and V8 can terminate it.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from webmcp_runtime.cdp.world import IsolatedWorld
from webmcp_runtime.errors import CdpError, WebToolError
from webmcp_runtime.lanes.registered_tool import RegisteredTool
from webmcp_runtime.model.definition import DeferredInput, Definition
from webmcp_runtime.scheduler.core import Batch
from webmcp_runtime.schema.engine import MatchRequest
from webmcp_runtime.schema.worker import ValidationCostError
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.resources import build_call_expression, load_script

PATTERN_TIMEOUT_SECONDS = 2.0

# The rows of a batch are matched together, but later rows must not consume the first row's deadline.
_BATCH_TIMEOUT_SECONDS = 0.05
_MAX_BATCH_CHARACTERS = 2**22
_TERMINATED_ERROR = "Execution was terminated"


async def match_in_page(
    world: IsolatedWorld, timeout: float, requests: Sequence[MatchRequest], flags: Sequence[str]
) -> list[bool]:
    """Match ``requests`` in ``world``, for at most ``timeout`` seconds of execution.

    Raises:
        ValidationCostError: Matching timed out, or V8 could not execute a pattern.
        CdpError: The document was destroyed.
    """
    try:
        expression = build_call_expression(load_script("lanes/match_patterns.js"), requests, flags)
        results: list[bool] | str = await world.evaluate(expression, timeout)
    except ValueError:
        raise ValidationCostError("the text to match is too long to send to the page") from None
    except CdpError as error:
        if _TERMINATED_ERROR not in error.message:
            raise
        raise ValidationCostError(f"matching the schema's patterns took more than {timeout:.3g} s") from None
    if isinstance(results, str):
        raise ValidationCostError(f"the page could not match a pattern ({results})")
    return results


async def validate_in_page(definition: Definition, world: IsolatedWorld, input: object) -> bytes:
    """Validate ``input`` completely and return its JSON. Raises ``WebToolError`` or ``CdpError``."""
    match_patterns = partial(match_in_page, world, PATTERN_TIMEOUT_SECONDS)
    return await definition.resolve_input(definition.validate_and_encode(input), match_patterns)


class DeferredValidation:
    """Holds one document's batches while their inputs are validated. It is their lane until then."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._cancel_scopes: dict[Batch, trio.CancelScope] = {}
        # The lock ensures that one document cannot occupy every worker process.
        self._lock = trio.Lock()

    def defer_batch(self, batch: Batch, tool: RegisteredTool) -> bool:
        """Take over ``batch`` if it has a deferred input, and return whether it did."""
        if not any(isinstance(text, DeferredInput) for text in batch.inputs):
            return False
        batch.begin_preparation(self)
        self._cancel_scopes[batch] = trio.CancelScope()
        self._nursery.start_soon(self._validate_and_send, batch, tool)
        return True

    def abort_batch(self, batch: Batch) -> None:
        if (scope := self._cancel_scopes.get(batch)) is not None:
            scope.cancel()

    discard_batch = abort_batch

    async def _validate_and_send(self, batch: Batch, tool: RegisteredTool) -> None:
        inputs: list[bytes] = []
        rejection: WebToolError | None = None
        with self._cancel_scopes[batch]:
            try:
                async with self._lock:
                    inputs = await _validate_rows(batch, tool)
            except WebToolError as error:
                rejection = error
            except CdpError as error:
                rejection = batch.job.create_rejection("interrupted", f"input validation stopped ({error})")
        del self._cancel_scopes[batch]
        if rejection is not None and not batch.is_aborted:
            batch.report_error(rejection)
        if rejection is not None or batch.is_aborted or not tool.is_accepting or batch.is_lease_expired:
            batch.end_batch()  # The scheduler ends the remaining rows, or sends them again.
        else:
            batch.resend(inputs)


async def _validate_rows(batch: Batch, tool: RegisteredTool) -> list[bytes]:
    """Return the leading inputs of ``batch`` that are valid. Raise the first one's error if it is invalid."""
    definition, world = tool.definition, tool.dispatch_info.world
    validator = definition.validator
    deferred_inputs = [text for text in batch.inputs if isinstance(text, DeferredInput)]
    requests = list(dict.fromkeys(request for text in deferred_inputs for request in text.match_requests))
    character_count = sum(len(pattern) + len(string) for pattern, string in requests)
    matches: dict[MatchRequest, bool] = {}
    if len(batch.inputs) > 1 and requests and character_count <= _MAX_BATCH_CHARACTERS:
        with suppress(ValidationCostError):
            results = await match_in_page(world, _BATCH_TIMEOUT_SECONDS, requests, validator.pattern_flags)
            matches.update(zip(requests, results, strict=True))
    # The row's own deadline passes first, and an aborted row's pattern is terminated soon after.
    timeout = min(PATTERN_TIMEOUT_SECONDS, batch.job.timeout + _BATCH_TIMEOUT_SECONDS)
    match_patterns = partial(match_in_page, world, timeout)
    inputs = [await definition.resolve_input(batch.inputs[0], match_patterns, matches)]
    for text in batch.inputs[1:]:
        if isinstance(text, DeferredInput):
            await trio.lowlevel.checkpoint()
            if not validator.validate_inline(decode_json(text), text, matches).is_valid:
                break  # It starts the next batch, under its own deadline.
        inputs.append(bytes(text))
    return inputs
