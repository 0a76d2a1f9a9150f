"""The current failures of a store, for the log, the readiness check and the exit status."""

from webmcp_runtime.util.log import get_logger


class StoreHealth:
    """Tracks failures by subject, so that one write that succeeds does not hide another that fails."""

    def __init__(self) -> None:
        self._reasons_by_subject: dict[str, str] = {}

    @property
    def failure_reason(self) -> str | None:
        """The reason for one of the current failures, or None if there is none."""
        return next(iter(self._reasons_by_subject.values()), None)

    def record_failure(self, reason: str, subject: str = "") -> None:
        """Record a failure, and log ``reason`` unless a current failure already has it."""
        if reason not in self._reasons_by_subject.values():
            get_logger().error("store.failed", reason=reason)
        self._reasons_by_subject[subject] = reason

    def clear_failure(self, subject: str = "") -> None:
        if self._reasons_by_subject.pop(subject, None) is not None and not self._reasons_by_subject:
            get_logger().info("store.recovered")
