"""Detects that a tab's document was replaced, so that a call does not act on state that was lost."""

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.scheduler.call import CallView
from webmcp_runtime.scheduler.settling import TabSummary

_MAX_URL_LENGTH = 500


class ResetTracker:
    """Decides whether the first call with side effects after a recovery must be rejected.

    Attributes:
        has_side_effects: A tool that is not read-only has been called since the top frame last navigated.
        is_reload_harmless: The session is movable, so reloading the current URL loses nothing.
    """

    def __init__(self, page: TabSummary) -> None:
        self._page = page
        self._lost_url: str | None = None
        self._has_lost_state = False
        self.has_side_effects = False
        self.is_reload_harmless = False

    def record_loss(self, url: str, *, has_lost_state: bool = False) -> None:
        """Record that the document at ``url`` was lost. An earlier loss that is unreported is kept."""
        self._has_lost_state |= has_lost_state or self._would_lose_state()
        self._lost_url = self._lost_url or url

    def record_recovery(self) -> None:
        """Clear the loss if the tab has returned to an equivalent document."""
        if not self._is_reset(self._page.url):
            self.clear()

    def clear(self) -> None:
        self._lost_url = None
        self._has_lost_state = False

    def would_reset(self, restore_url: str | None) -> bool:
        """Return whether losing the document now and loading ``restore_url`` would be a page reset."""
        url = restore_url or "about:blank"
        if self._lost_url is not None:
            return self._is_reset(url)
        return url != self._page.url or self._would_lose_state()

    def consume_reset_error(self, call: CallView) -> WebToolError | None:
        """Return an unreported page reset as the error of ``call``, or record that ``call`` has effects."""
        if self._lost_url is not None and not call.options.is_from_page:
            url = self._page.url
            is_reset = self._is_reset(url)
            self.clear()
            if is_reset:
                message = (
                    f"{call.name} was not called: the page was reset, and the effects of earlier calls on it "
                    f"are lost. The tab is now at {url[:_MAX_URL_LENGTH]}. Repeat the earlier steps first."
                )
                return WebToolError("interrupted", message, reason="page_reset")
        self.has_side_effects = True
        return None

    def _would_lose_state(self) -> bool:
        return self.has_side_effects and not self.is_reload_harmless

    def _is_reset(self, url: str) -> bool:
        return self._has_lost_state or url != self._lost_url
