"""A tenant's quotas on request rate, pending requests and stored responses."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import trio

from webmcp_runtime import wire
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.service.errors import create_bad_request_error, create_overloaded_error
from webmcp_runtime.service.storage.interface import RECORD_TTL_SECONDS

type Resource = Literal["sessions", "tabs"]

MAX_SCREENSHOT_PIXELS = 25_000_000
"""The shared GPU process needs about 18 bytes for each pixel of a tenant's screenshot."""

_MAX_RECORD_BYTES = 2**30


def build_quota_error(quotas: wire.Quotas, resource: Resource) -> WebToolError:
    return create_overloaded_error(
        f"This key reached its quota {resource}={getattr(quotas, resource)}. Close one first."
    )


def check_session_settings(quotas: wire.Quotas, settings: wire.SessionSettings) -> None:
    """Raise ``bad_request`` if a tenant's new session would exceed a limit."""
    if quotas.session_idle is not None and (settings.idle_timeout or 0) > quotas.session_idle:
        limit = f"this key's quota session_idle={quotas.session_idle:g}"
        raise create_bad_request_error(f"idle_timeout must be at most {limit}, got {settings.idle_timeout:g}")
    if (pixel_count := math.prod(settings.viewport or ())) > MAX_SCREENSHOT_PIXELS:
        raise create_bad_request_error(
            f"viewport must have at most {MAX_SCREENSHOT_PIXELS:,} pixels, got {pixel_count:,}"
        )


class QuotaTracker:
    """Enforces ``request_rate`` with a token bucket, and ``pending_requests`` with counters.

    Every check raises ``WebToolError`` with the code ``overloaded``.

    Attributes:
        pending_count: Requests in progress on this node. The caller of `begin_request` decrements it.
        total_count: Requests that this node has accepted.
    """

    def __init__(self, quotas: wire.Quotas) -> None:
        self._quotas = quotas
        self._tokens = quotas.request_rate
        self._refilled_at = trio.current_time()
        self._record_bytes = 0
        self._record_window_end = self._refilled_at + RECORD_TTL_SECONDS
        self.pending_count = self.total_count = self._reserved_count = self._remote_pending_count = 0

    def begin_request(self) -> None:
        rate, now = self._quotas.request_rate, trio.current_time()
        self._tokens = min(rate, self._tokens + (now - self._refilled_at) * rate)
        self._refilled_at = now
        if self._tokens < 1:
            raise create_overloaded_error(
                f"This key exceeded its quota request_rate={rate:g}. Reduce the request rate."
            )
        self._check_pending_quota(self.pending_count + self._remote_pending_count)
        self._tokens -= 1
        self.pending_count += 1
        self.total_count += 1

    @contextmanager
    def reserve_slot(self) -> Iterator[None]:
        """Count a use of memory that is not a request: a body that is being received, or a WebSocket."""
        self._check_pending_quota(self._reserved_count)
        self._reserved_count += 1
        try:
            yield
        finally:
            self._reserved_count -= 1

    def _check_pending_quota(self, used_count: int) -> None:
        if used_count >= (quota := self._quotas.pending_requests):
            raise create_overloaded_error(
                f"This key reached its quota pending_requests={quota}. Wait for a response."
            )

    def add_record_bytes(self, byte_count: int) -> None:
        """Count the stored response of an idempotent or detached request in the current 24-hour window."""
        if trio.current_time() > self._record_window_end:
            self._record_bytes = 0
            self._record_window_end = trio.current_time() + RECORD_TTL_SECONDS
        self._record_bytes += byte_count

    def check_record_quota(self) -> None:
        self.add_record_bytes(0)  # Starts a new window if the current one has ended.
        if self._record_bytes > _MAX_RECORD_BYTES:
            raise create_overloaded_error(
                "This key stored 1 GiB of responses today. Omit Idempotency-Key and detach."
            )

    def add_remote_usage(self, new_request_count: int, pending_count: int) -> None:
        """Count the requests that other nodes have accepted since their previous heartbeat."""
        self._tokens = max(-self._quotas.request_rate, self._tokens - new_request_count)
        self._remote_pending_count = pending_count
