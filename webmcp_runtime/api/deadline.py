"""Shares one timeout between the steps of an operation."""

import trio


def compute_remaining_timeout(timeout: float, started_at: float) -> float:
    """Return the rest of ``timeout``, in whole tenths of a second so that error messages stay readable."""
    elapsed_seconds = int((trio.current_time() - started_at) * 10) / 10
    return max(0.0, timeout - elapsed_seconds)
