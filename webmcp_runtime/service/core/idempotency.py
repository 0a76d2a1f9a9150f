"""Executes a request at most once per idempotency key, even across disconnections and restarts."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import trio

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.auth.principal import Principal
from webmcp_runtime.service.auth.quotas import QuotaTracker
from webmcp_runtime.service.core.sequencer import RequestSequencer
from webmcp_runtime.service.errors import EncodedResponse, encode_error_response
from webmcp_runtime.service.storage.interface import IdempotencyRecord, Store
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.tasks import OrderedWorkerPool

type Executor = Callable[[], Awaitable[EncodedResponse]]

_POLL_INTERVAL_SECONDS = 0.05
_RECORD_OVERHEAD_BYTES = 400


@dataclass
class _Execution:
    owner: str
    key: str
    quota_tracker: QuotaTracker | None
    finished: trio.Event = field(default_factory=trio.Event)
    scope: trio.CancelScope = field(default_factory=lambda: trio.CancelScope(shield=True))
    response: EncodedResponse | None = None


class IdempotencyManager:
    """Writes a record before a request starts, and shields the request from its client's cancellation."""

    def __init__(self, store: Store, nursery: trio.Nursery) -> None:
        self.sequencer = RequestSequencer()
        self._store = store
        self._workers = OrderedWorkerPool(nursery)
        self._executions: dict[tuple[str, str], _Execution] = {}
        self._claim_locks: WeakValueDictionary[str, trio.StrictFIFOLock] = WeakValueDictionary()

    async def execute_once(
        self, principal: Principal, tab_id: str | None, key: str, digest: str, execute: Executor
    ) -> EncodedResponse:
        """Return the response to the first request with ``key``. ``digest`` identifies the request.

        A retryable error with ``may_have_run`` false releases the key.
        """
        while True:
            release_turn = self.sequencer.hold_turn(tab_id)
            try:
                execution = await self._claim_key(principal, principal.name, key, digest)
            finally:
                release_turn()
            if execution is not None:
                return await self._run_and_record(execution, execute, can_release=True)
            with principal.reserve_slot(), suppress(KeyError):  # The first request may have released the key.
                if (response := await self.wait_for_response(principal.name, key)) is not None:
                    return response

    async def start_detached(
        self, principal: Principal, tab_id: str, owner: str, key: str, tenant_id: str, execute: Executor
    ) -> None:
        """Run ``execute`` in the background, and record its response under the unused ``key``.

        The record has ``tenant_id`` in place of a digest, to authorize polls after the session has closed.
        """

        async def run(execution: _Execution) -> None:
            release_turn()
            await self._run_and_record(execution, execute, can_release=False)

        release_turn = self.sequencer.hold_turn(tab_id)
        execution = None
        try:
            if (execution := await self._claim_key(principal, owner, key, tenant_id)) is not None:
                self._workers.submit(lambda _: run(execution))
        finally:
            if execution is None:
                release_turn()

    async def wait_for_response(
        self, owner: str, key: str, timeout: float = math.inf
    ) -> EncodedResponse | None:
        """Return the response, or None after ``timeout`` seconds. Raise ``KeyError`` for an unused key."""
        deadline = trio.current_time() + timeout
        while (execution := self._executions.get((owner, key))) is None:
            if (record := await self._store.find_record(owner, key)) is None:
                raise KeyError(key)
            if not record.is_running:
                return _get_recorded_response(record)
            if trio.current_time() >= deadline:
                return None
            await trio.sleep(_POLL_INTERVAL_SECONDS)
        with trio.move_on_at(deadline):
            await execution.finished.wait()
        return execution.response

    def cancel_all(self) -> None:
        """Cancel every execution at shutdown. Their records remain unfinished."""
        for execution in self._executions.values():
            execution.scope.cancel()

    async def _claim_key(self, principal: Principal, owner: str, key: str, digest: str) -> _Execution | None:
        """Return a new execution, or None if ``key`` already has a record."""
        if (tracker := principal.quota_tracker) is not None:
            tracker.check_record_quota()
        # The lock keeps one owner's requests in order if the store yields. A free lock must not yield.
        lock = self._claim_locks.setdefault(owner, trio.StrictFIFOLock())
        try:
            lock.acquire_nowait()
        except trio.WouldBlock:
            await lock.acquire()
        try:
            record = await self._store.claim_record(owner, key, digest)
        finally:
            lock.release()
        if record is None:
            return self._executions.setdefault((owner, key), _Execution(owner, key, tracker))
        if record.request_digest != digest:
            raise WebToolError(
                "invalid_input", "Idempotency-Key was used for a different request. Change it."
            )
        return None

    async def _run_and_record(
        self, execution: _Execution, execute: Executor, *, can_release: bool
    ) -> EncodedResponse:
        owner, key = execution.owner, execution.key
        with execution.scope:
            status, body = execution.response = await execute()
            error = decode_json(body)["error"] if status >= 400 else None
            del self._executions[owner, key]
            # If the store fails, the unfinished record still prevents a second execution.
            with suppress(WebToolError):
                if error and error["retryable"] and not error["may_have_run"] and can_release:
                    await self._store.release_record(owner, key)
                else:
                    await self._store.finish_record(owner, key, status, body)
                    if execution.quota_tracker is not None:
                        execution.quota_tracker.add_record_bytes(len(body) + _RECORD_OVERHEAD_BYTES)
        execution.finished.set()
        return execution.response or _get_recorded_response(IdempotencyRecord("", None, None))


def _get_recorded_response(record: IdempotencyRecord) -> EncodedResponse:
    if record.status is not None and record.body is not None:
        return record.status, record.body
    reason = "the service stopped before it finished" if record.status is None else "its response was evicted"
    message = f"The request started, but {reason}. Check whether it took effect."
    return encode_error_response(WebToolError("interrupted", message, may_have_run=True))
