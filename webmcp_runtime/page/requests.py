"""Observes a target's requests through CDP, for those that a script in the page cannot observe.

No page API reports a pending ``import()``. The Network domain does, in order with the page's other
messages, but it makes every request more expensive. It is therefore enabled only during calls and page loads.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, takewhile

from webmcp_runtime.cdp import messages as cdp
from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.page.state import TabState

_IDLE_SECONDS = 1.0
_MAX_REQUEST_COUNT = 1_000
_CODE_TYPES = ("Script", "Stylesheet")
_DATA_TYPES = ("Fetch", "XHR")
# No response body is read, so the renderer needs to keep none.
_ENABLE_PARAMS = {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1024}


@dataclass(slots=True)
class ObservedRequest:
    """A request, with the sequence numbers of its start and end.

    Attributes:
        key: A hash of the URL and the body.
        previous: The previous request for the same URL without its query.
        start_before_repeats: The start of the request before ``previous``, if all three are identical.
    """

    frame: str
    is_data: bool
    key: int
    start: int
    end: float = math.inf
    previous: ObservedRequest | None = None
    start_before_repeats: int = 0

    @property
    def has_ended(self) -> bool:
        return self.end < math.inf

    def is_polling(self, since: int) -> bool:
        """Return whether this continues a request from before the call, or is the third identical one.

        One repetition is not polling: a layout's loader and a route's loader often request the same URL.
        """
        if (previous := self.previous) is None:
            return False
        if previous.start <= since:
            return previous.end > since if previous.has_ended else previous.key == self.key
        return previous.key == self.key and self.start_before_repeats > since


class RequestMonitor:
    """The pending script, stylesheet and data requests of one target.

    Attributes:
        sequence_number: Increases when a request starts or ends.
        is_shared: The caller has sent a Network command, whose effect ``Network.disable`` would undo.
    """

    def __init__(self, cdp_session: CdpSession, tab: TabState, is_loading: Callable[[], bool]) -> None:
        self._cdp_session = cdp_session
        self._tab = tab
        self._is_loading = is_loading
        self._pending: dict[str, ObservedRequest] = {}
        self._ended: deque[ObservedRequest] = deque(maxlen=_MAX_REQUEST_COUNT)
        self._latest_by_path: dict[int, ObservedRequest] = {}
        self._is_enabled = False
        self._was_used = False
        self.sequence_number = 0
        self.is_shared = False
        cdp_session.on(cdp.RequestWillBeSent, self._on_started)
        cdp_session.on(cdp.ResponseReceived, self._on_response)
        cdp_session.on(cdp.LoadingFinished, self._on_ended)
        cdp_session.on(cdp.LoadingFailed, self._on_ended)

    def enable(self) -> int:
        """Observe requests while a call or page load needs them, and return the sequence number."""
        self._was_used = True
        if not self._is_enabled:
            self._is_enabled = True
            self._cdp_session.send("Network.enable", None if self.is_shared else _ENABLE_PARAMS)
            self._tab.services.timers.call_later(_IDLE_SECONDS, self._disable_if_idle)
        return self.sequence_number

    def list_requests(
        self, frame: str, *, since: int, pending_at: int, include_data: bool
    ) -> list[ObservedRequest]:
        """Return the frame's requests that started after ``since`` and had not ended at ``pending_at``."""
        ended = takewhile(lambda request: request.end > pending_at, reversed(self._ended))
        return [
            request
            for request in chain(self._pending.values(), ended)
            if request.start > since
            and request.frame == frame
            and (not request.is_data or (include_data and not request.is_polling(since)))
        ]

    def discard_frame(self, frame: str) -> None:
        """Drop the requests of a document that was destroyed, whose ends are not always reported."""
        self._pending = {id: request for id, request in self._pending.items() if request.frame != frame}

    def _disable_if_idle(self) -> None:
        if self._cdp_session.close_reason is not None:
            return
        has_watched_batch = any(batch.request_sequence is not None for batch in self._tab.list_batches())
        if self._was_used or self._is_loading() or has_watched_batch:
            self._was_used = False
            self._tab.services.timers.call_later(_IDLE_SECONDS, self._disable_if_idle)
            return
        self._is_enabled = False
        self._pending.clear()
        self._ended.clear()
        self._latest_by_path.clear()
        if not self.is_shared:
            self._cdp_session.send("Network.disable")

    def _on_started(self, event: cdp.RequestWillBeSent) -> None:
        # A worker's script has no loader, and its end is reported on the worker's own target.
        if not event.loader_id or event.type not in _CODE_TYPES + _DATA_TYPES:
            return
        self.sequence_number += 1
        key = hash((event.request.url, event.request.post_data))
        request = ObservedRequest(event.frame_id, event.type in _DATA_TYPES, key, self.sequence_number)
        if len(self._pending) == _MAX_REQUEST_COUNT:
            del self._pending[next(iter(self._pending))]
        self._pending[event.request_id] = request
        if (previous := self._replace_latest(event.request.url, request)) is not None:
            request.previous = replace(previous, previous=None)
            if previous.previous is not None and previous.previous.key == key:
                request.start_before_repeats = previous.previous.start

    def _replace_latest(self, url: str, request: ObservedRequest) -> ObservedRequest | None:
        path = hash(url.partition("?")[0])
        previous = self._latest_by_path.pop(path, None)
        if len(self._latest_by_path) == _MAX_REQUEST_COUNT:
            del self._latest_by_path[next(iter(self._latest_by_path))]
        self._latest_by_path[path] = request
        return previous

    def _on_response(self, event: cdp.ResponseReceived) -> None:
        request = self._pending.get(event.request_id)
        if request is None:
            # The request started before the domain was enabled.
            self.sequence_number += 1
            self._replace_latest(event.response.url, ObservedRequest("", True, 0, 0, self.sequence_number))
        elif request.is_data and not event.response.mime_type.endswith(("/json", "+json")):
            self._on_ended(event)  # The body may be a stream that never ends.

    def _on_ended(self, event: cdp.RequestEvent) -> None:
        if (request := self._pending.pop(event.request_id, None)) is not None:
            self.sequence_number += 1
            request.end = self.sequence_number
            self._ended.append(request)
            self._tab.wake_waiters()
