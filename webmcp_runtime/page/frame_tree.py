"""A tab's frames, each with its current document."""

from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.state import TabState


def _strip_query(url: str) -> str:
    return url.partition("#")[0].partition("?")[0]


class FrameTree:
    """The documents of a tab, by frame id.

    Attributes:
        main: The top document. None until the tab has one, and after a crash.
        safe_url: The last URL that can be loaded again without repeating an action.
    """

    def __init__(self, state: TabState) -> None:
        self._state = state
        self.documents: dict[str, Document] = {}
        self.main: Document | None = None
        self.safe_url: str | None = None
        self._loaded_url = ""

    @property
    def url(self) -> str:
        return self._state.url

    def get_document(self, frame: str, cdp_session: CdpSession) -> Document | None:
        """Return the document of ``frame`` if ``cdp_session`` has it. A frame can change its process."""
        document = self.documents.get(frame)
        return document if document is not None and document.cdp_session is cdp_session else None

    def commit(self, document: Document) -> None:
        old = self.documents.get(document.frame)
        if old is not None:
            document.parent_frame = document.parent_frame or old.parent_frame
            self._close_subtree(old, "its frame navigated", document)
        self.documents[document.frame] = document
        if document.parent_frame is None:
            self.main = document
            is_repeatable = old is not None and self._is_navigation_repeatable(old)
            document.is_reloadable = is_repeatable and document.no_tools_reason is None
            self._state.resets.has_side_effects = False
            self._loaded_url = document.url
            self.record_url(document)
            self._state.events.publish("tab.navigated", url=document.url)
        self._state.notify_changed()

    def record_url(self, document: Document) -> None:
        if document is not self.main:
            return
        self._state.url = document.url
        resets = self._state.resets
        if resets.is_reload_harmless:
            # If /pay?card=1 had an effect, then loading /pay?card=1#done would repeat it.
            is_safe = document.is_reloadable or _strip_query(document.url) != _strip_query(self._loaded_url)
        else:
            is_safe = document.is_reloadable and not resets.has_side_effects
        if is_safe:
            self.safe_url = document.url

    def _is_navigation_repeatable(self, old: Document) -> bool:
        """Return whether repeating the navigation away from ``old`` would have no side effect.

        A tool can navigate from a timer long after it returned, so any earlier side effect counts.
        """
        reason = old.navigation_reason
        if reason == "caller":
            return True
        resets = self._state.resets
        if resets.is_reload_harmless and reason == "anchorClick":
            direct = old.discovery.direct
            return not resets.has_side_effects or (direct is not None and direct.is_user_navigation)
        if resets.has_side_effects or reason is None or reason.startswith("form"):
            return False
        return old.is_reloadable

    def remove(self, document: Document, reason: str) -> None:
        if not document.is_closed:
            self._close_subtree(document, reason, None)
            self._state.notify_changed()

    def is_loading(self) -> bool:
        """Return whether the page is likely to register more tools."""
        return self._state.discovery_count > 0 or any(
            document.is_navigating
            or not document.is_loaded
            or document.is_awaiting_initial_idle
            or document.expects_tools
            for document in self.documents.values()
        )

    def _close_subtree(self, document: Document, reason: str, successor: Document | None) -> None:
        # CDP sends no event for the frames of a destroyed document. They can nest too deeply to recurse.
        subtree = [document]
        for parent in subtree:
            subtree += [child for child in self.documents.values() if child.parent_frame == parent.frame]
        for descendant in reversed(subtree[1:]):
            del self.documents[descendant.frame]
            descendant.close(reason if successor is None else "an ancestor frame navigated")
        del self.documents[document.frame]
        if document is self.main:
            self.main = None
        document.close(reason, successor)
