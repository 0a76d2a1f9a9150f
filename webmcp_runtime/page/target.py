"""One CDP target of a tab, which is the page itself or a cross-site frame: its configuration and events."""

import time
from collections.abc import Callable

import msgspec

from webmcp_runtime.cdp import messages as cdp
from webmcp_runtime.cdp.connection import CdpSession, CloseReason, Reply
from webmcp_runtime.cdp.targets import enable_auto_attach, resume_and_detach
from webmcp_runtime.errors import CdpError
from webmcp_runtime.lanes.direct import install_direct_lane
from webmcp_runtime.lanes.native import NativeLane
from webmcp_runtime.model.status import PageError
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.frame_tree import FrameTree
from webmcp_runtime.page.parser_stall import monitor_parser
from webmcp_runtime.page.requests import RequestMonitor
from webmcp_runtime.page.state import TabState
from webmcp_runtime.util.json import decode_json

type TargetPreparer = Callable[[CdpSession, bool], None]
"""Applies a session's options to a paused target. The second argument is true for the top-level target."""

_BLANK_URLS = ("", ":", "about:blank")
_CONSOLE_RELEASE_INTERVAL = 100
_MAX_TARGET_DEPTH = 32
_MAX_ERROR_LENGTH = 2_000


class Target:
    """Configures a paused target, resumes it, and applies its events to the tab's frame tree.

    Attributes:
        is_ready: The renderer has processed all configuration commands.
    """

    def __init__(
        self,
        state: TabState,
        frames: FrameTree,
        cdp_session: CdpSession,
        prepare_target: TargetPreparer,
        on_target_lost: Callable[[str], None],
        depth: int = 0,
    ) -> None:
        self.cdp_session = cdp_session
        self.requests = RequestMonitor(cdp_session, state, self._is_loading)
        self.is_ready = False
        self.is_unresponsive = False
        self.has_crashed = False
        self._state = state
        self._services = state.services
        self._frames = frames
        self._prepare_target = prepare_target
        self._on_target_lost = on_target_lost
        self._depth = depth
        self._native = NativeLane(cdp_session, state.services)
        self._documents_by_context_id: dict[int, Document] = {}
        self._blank_contexts: dict[str, cdp.ExecutionContext] = {}
        self._children: dict[CdpSession, Target] = {}
        self._console_message_count = 0
        cdp_session.on_close = self._on_session_closed
        cdp_session.on(cdp.TargetCrashed, self._on_crashed)
        cdp_session.on(cdp.FrameAttached, self._on_frame_attached)
        cdp_session.on(cdp.FrameDetached, self._on_frame_detached)
        cdp_session.on(cdp.FrameRequestedNavigation, self._on_navigation_requested)
        cdp_session.on(cdp.FrameStartedNavigating, self._on_navigation_started)
        cdp_session.on(cdp.FrameNavigated, self._on_navigated)
        cdp_session.on(cdp.NavigatedWithinDocument, self._on_navigated_within)
        cdp_session.on(cdp.DomContentEventFired, self._on_content_loaded)
        cdp_session.on(cdp.FrameStoppedLoading, self._on_stopped_loading)
        cdp_session.on(cdp.ExecutionContextCreated, lambda event: self._on_context_created(event.context))
        cdp_session.on(cdp.ExecutionContextDestroyed, self._on_context_destroyed)
        cdp_session.on(cdp.ExecutionContextsCleared, lambda _: self._blank_contexts.clear())
        cdp_session.on(cdp.BindingCalled, self._on_binding_called)
        cdp_session.on(cdp.ConsoleApiCalled, self._on_console)
        cdp_session.on(cdp.ExceptionThrown, self._on_exception)
        cdp_session.on(cdp.DownloadWillBegin, self._on_download)
        cdp_session.on(cdp.ToolsAdded, self._on_tools_added)
        cdp_session.on(cdp.ToolsRemoved, self._on_tools_removed)

        cdp_session.send("Page.enable")
        cdp_session.send("Page.getFrameTree", on_reply=self._on_frame_tree)
        cdp_session.send("Runtime.enable")
        if self._services.dispatch == "auto":
            install_direct_lane(cdp_session, self._services)
        prepare_target(cdp_session, depth == 0)
        for source in state.world_scripts:
            self.add_world_script(source)
        cdp_session.send("WebMCP.enable")
        # Without this a background tab throttles its timers and animation frames.
        cdp_session.send("Emulation.setFocusEmulationEnabled", {"enabled": True})
        enable_auto_attach(cdp_session, "iframe", self._on_child_attached)
        cdp_session.send("Runtime.runIfWaitingForDebugger")
        # A navigation would overtake commands that the renderer has not read yet. It reads this one last.
        cdp_session.send("Runtime.getIsolateId", on_reply=self._on_configured)

    def add_world_script(self, source: str) -> None:
        """Run ``source`` in the isolated world of each current and future document, in child targets too."""
        self._add_world_binding()
        params = {"source": source, "worldName": self._services.token, "runImmediately": True}
        self.cdp_session.send("Page.addScriptToEvaluateOnNewDocument", params)
        for child in self._children.values():
            child.add_world_script(source)

    def _add_world_binding(self) -> None:
        token = self._services.token
        self.cdp_session.send("Runtime.addBinding", {"name": f"{token}_world", "executionContextName": token})

    def list_descendants(self) -> list[Target]:
        """Return this target and all targets below it."""
        return [self, *(target for child in self._children.values() for target in child.list_descendants())]

    def is_navigating(self) -> bool:
        return any(document.is_navigating for document in self._list_documents())

    def _is_loading(self) -> bool:
        main = self._get_main_document()
        return main is not None and (
            main.is_navigating or main.is_awaiting_initial_idle or not main.is_parsed
        )

    def set_unresponsive(self, is_unresponsive: bool) -> None:
        self.is_unresponsive = is_unresponsive
        for document in self._list_documents():
            document.set_unresponsive(is_unresponsive)
        self._state.notify_changed()

    def _on_crashed(self, _: cdp.TargetCrashed) -> None:
        if self._depth == 0:
            self.cdp_session.close(CloseReason.RENDERER_CRASHED)
            return
        # A frame's target remains, and gets a new renderer if the page navigates the frame.
        self.has_crashed = True
        for document in self._list_documents():
            self._frames.remove(document, CloseReason.RENDERER_CRASHED)
        self.cdp_session.fail_pending(CloseReason.RENDERER_CRASHED)
        self._state.events.publish("frame.crashed")

    def _on_configured(self, _: Reply) -> None:
        self.is_ready = True
        self._state.notify_changed()

    def _on_child_attached(self, cdp_session: CdpSession, _: cdp.TargetInfo) -> None:
        if self._depth == _MAX_TARGET_DEPTH:
            resume_and_detach(self.cdp_session, cdp_session)
            return

        def remove_child(_: str) -> None:
            del self._children[cdp_session]

        self._children[cdp_session] = Target(
            self._state, self._frames, cdp_session, self._prepare_target, remove_child, self._depth + 1
        )

    def _on_session_closed(self, reason: str) -> None:
        for document in self._list_documents():
            self._frames.remove(document, reason)
        for child in list(self._children):
            child.close(reason)
        self._on_target_lost(reason)

    def _list_documents(self) -> list[Document]:
        return [
            document
            for document in self._frames.documents.values()
            if document.cdp_session is self.cdp_session
        ]

    def _get_main_document(self) -> Document | None:
        """Return the tab's top document if it belongs to this target."""
        main = self._frames.main
        return main if main is not None and main.cdp_session is self.cdp_session else None

    def _commit_document(self, frame: cdp.Frame) -> Document:
        document = Document(self._state, self.cdp_session, self._native, self.requests, frame)
        self._frames.commit(document)
        entries = self._documents_by_context_id.items()
        self._documents_by_context_id = {id: other for id, other in entries if not other.is_closed}
        return document

    def _on_frame_tree(self, reply: Reply) -> None:
        if isinstance(reply, CdpError):
            return
        trees = [msgspec.convert(decode_json(reply)["frameTree"], cdp.FrameTreeNode)]
        for tree in trees:
            trees += tree.child_frames
            if self._frames.get_document(tree.frame.id, self.cdp_session) is None:
                document = self._commit_document(tree.frame)
                document.is_parsed = document.is_loaded = True
                if tree.frame.url not in _BLANK_URLS:
                    self._state.start_discovery(document.discovery.list_existing_tools)

    def _on_frame_attached(self, event: cdp.FrameAttached) -> None:
        if event.frame_id not in self._frames.documents:
            frame = cdp.Frame(event.frame_id, "about:blank", parent_id=event.parent_frame_id)
            self._commit_document(frame).is_loaded = True

    def _on_frame_detached(self, event: cdp.FrameDetached) -> None:
        # When a frame moves to another process, this event can arrive after the new target has committed.
        if (document := self._frames.get_document(event.frame_id, self.cdp_session)) is not None:
            is_swap = event.reason == "swap"
            self._frames.remove(document, "its frame navigated" if is_swap else CloseReason.FRAME_REMOVED)

    def _on_navigation_requested(self, event: cdp.FrameRequestedNavigation) -> None:
        if event.disposition == "currentTab" and (document := self._frames.documents.get(event.frame_id)):
            document.on_navigation_requested(event.reason, by_page=True)

    def _on_navigation_started(self, event: cdp.FrameStartedNavigating) -> None:
        document = self._frames.get_document(event.frame_id, self.cdp_session)
        if document is not None and event.navigation_type not in ("sameDocument", "historySameDocument"):
            document.on_navigation_started(event.url)

    def _on_navigated(self, event: cdp.FrameNavigated) -> None:
        self.has_crashed = False
        document = self._commit_document(event.frame)
        # A frame's first page can reuse its blank document's contexts, which are not reported again.
        for context in list(self._blank_contexts.values()):
            if context.aux_data.frame_id == document.frame:
                self._on_context_created(self._blank_contexts.pop(context.unique_id))
        if event.type == "BackForwardCacheRestore":
            document.is_parsed = document.is_loaded = True
            self._replay_events()
            self._state.notify_changed()
        else:
            self._services.nursery.start_soon(monitor_parser, document, self._state)

    def _replay_events(self) -> None:
        """Request the frames, contexts and tools again. A restored page reports them before its commit."""
        self.cdp_session.send("Page.getFrameTree", on_reply=self._on_frame_tree)
        self.cdp_session.send("Runtime.disable")
        self.cdp_session.send("Runtime.enable")
        # Runtime.disable removes the bindings, also for later documents.
        if self._services.dispatch == "auto":
            install_direct_lane(self.cdp_session, self._services, is_restore=True)
        if self._state.world_scripts:
            self._add_world_binding()
        self.cdp_session.send("WebMCP.enable")
        for child in self._children.values():
            child._replay_events()

    def _on_navigated_within(self, event: cdp.NavigatedWithinDocument) -> None:
        if (document := self._frames.get_document(event.frame_id, self.cdp_session)) is not None:
            has_changed = document.url != event.url
            document.url = event.url
            self._frames.record_url(document)
            document.on_navigated_within()
            if has_changed and document is self._frames.main:
                self._state.events.publish("tab.url_changed", url=event.url)

    def _on_content_loaded(self, _: cdp.DomContentEventFired) -> None:
        if (main := self._get_main_document()) is not None:
            main.is_parsed = True
            self._state.notify_changed()

    def _on_stopped_loading(self, event: cdp.FrameStoppedLoading) -> None:
        if (document := self._frames.get_document(event.frame_id, self.cdp_session)) is not None:
            document.on_stopped_loading()

    def _on_context_created(self, context: cdp.ExecutionContext) -> None:
        document = self._frames.get_document(context.aux_data.frame_id, self.cdp_session)
        if document is None or not (context.aux_data.is_default or context.name == self._services.token):
            return
        self._documents_by_context_id[context.id] = document
        if document.url in _BLANK_URLS:
            self._blank_contexts[context.unique_id] = context
        if context.aux_data.is_default:
            document.on_main_context(context)
        else:
            document.world.unique_context_id, document.world.context_id = context.unique_id, context.id

    def _on_context_destroyed(self, event: cdp.ExecutionContextDestroyed) -> None:
        self._blank_contexts.pop(event.execution_context_unique_id, None)

    def _on_binding_called(self, event: cdp.BindingCalled) -> None:
        document = self._documents_by_context_id.get(event.execution_context_id)
        if document is None or document.is_closed or not event.name.startswith(self._services.token):
            return
        # Only a message from the isolated world is trusted.
        if event.execution_context_id == document.world.context_id:
            if document.defined_tools is not None:
                document.defined_tools.receive_message(event.payload)
        elif document.discovery.direct is not None:
            document.discovery.direct.receive_messages(event.payload)

    def _on_download(self, event: cdp.DownloadWillBegin) -> None:
        self._state.events.publish("download", name=event.suggested_filename, file=event.guid)
        self._state.recent_downloads.append(event)
        self._state.notify_changed()

    def _on_console(self, event: cdp.ConsoleApiCalled) -> None:
        if event.type == "error":
            parts = (str(part.description or part.value)[:_MAX_ERROR_LENGTH] for part in event.args[:20])
            self._record_error("console", " ".join(parts))
        self._count_console_message()

    def _on_exception(self, event: cdp.ExceptionThrown) -> None:
        details = event.exception_details
        description = details.exception and (details.exception.description or details.exception.value)
        self._record_error("exception", str(description or details.text))
        self._count_console_message()

    def _record_error(self, kind: str, message: str) -> None:
        self._state.errors.append(PageError(time.time(), kind, message[:_MAX_ERROR_LENGTH]))

    def _count_console_message(self) -> None:
        # The browser retains every object that a page logs until its object group is released.
        self._console_message_count += 1
        if self._console_message_count % _CONSOLE_RELEASE_INTERVAL == 0:
            self.cdp_session.send("Runtime.releaseObjectGroup", {"objectGroup": "console"})

    def _on_tools_added(self, event: cdp.ToolsAdded) -> None:
        for tool in event.tools:
            if (document := self._frames.get_document(tool.frame_id, self.cdp_session)) is not None:
                document.discovery.on_added(tool)

    def _on_tools_removed(self, event: cdp.ToolsRemoved) -> None:
        for tool in event.tools:
            if (document := self._frames.get_document(tool.frame_id, self.cdp_session)) is not None:
                document.discovery.on_removed(tool)
