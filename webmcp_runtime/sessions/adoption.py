"""Adopts the tabs that the user of a remote browser has open, and reattaches them after a reconnection."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio

from webmcp_runtime.cdp.connection import CdpSession, CloseReason
from webmcp_runtime.cdp.messages import TargetInfo
from webmcp_runtime.cdp.targets import resume_and_detach
from webmcp_runtime.errors import CdpError
from webmcp_runtime.page.page import Page
from webmcp_runtime.pool.context import BrowserContext
from webmcp_runtime.pool.instance import BrowserInstance, PageHandler
from webmcp_runtime.sessions.session_supervisor import SessionSupervisor

_DISCOVERY_TIMEOUT_SECONDS = 2.0


class TabAdopter:
    """Maps each of the user's browser contexts to one session, for as long as the context has a tab."""

    def __init__(self, nursery: trio.Nursery, create_supervisor: Callable[[], SessionSupervisor]) -> None:
        self._nursery = nursery
        self._create_supervisor = create_supervisor
        self._sessions_by_endpoint: dict[str, dict[str, SessionSupervisor]] = {}

    def create_page_handler(self, browser: BrowserInstance) -> PageHandler:
        """Return the handler for pages in ``browser`` whose context has no handler yet."""
        sessions = self._sessions_by_endpoint.setdefault(browser.endpoint, {})

        def on_page(cdp_session: CdpSession, info: TargetInfo) -> None:
            for stale_id in [id for id, session in sessions.items() if session.is_closed_by_last_tab]:
                del sessions[stale_id]
            if (context_id := info.browser_context_id or "") not in sessions:
                sessions[context_id] = self._create_supervisor()
            if sessions[context_id].is_closed:
                resume_and_detach(browser.cdp_session, cdp_session)
                return
            context = BrowserContext(browser, context_id, is_owned=False)
            sessions[context_id].adopt_context(context)
            self._nursery.start_soon(_resolve_context_params, context)
            context.on_page(cdp_session, info)

        self._nursery.start_soon(_close_missing_tabs, browser, sessions)
        return on_page

    async def wait_for_discovery(self) -> None:
        """Wait for the adopted tabs' tools, with a timeout in case a tab is hung."""
        sessions = [session for by_id in self._sessions_by_endpoint.values() for session in by_id.values()]
        with trio.move_on_after(_DISCOVERY_TIMEOUT_SECONDS):
            for session in sessions:
                for tab in list(session.tab_supervisors):
                    await tab.page.state.wait_until(partial(_is_discovery_complete, tab.page))


async def _resolve_context_params(context: BrowserContext) -> None:
    """Add the context's id to its commands, unless it is the default context, whose id must be omitted."""
    with suppress(CdpError):
        if context.id in await context.browser.fetch_context_ids():
            context.context_params["browserContextId"] = context.id


async def _close_missing_tabs(browser: BrowserInstance, sessions: dict[str, SessionSupervisor]) -> None:
    """Close the sessions and tabs whose pages were closed while the runtime was disconnected."""
    with suppress(CdpError):
        await browser.cdp_session.call("Target.getTargets")  # Open pages attach before this reply.
        for context_id, session in list(sessions.items()):
            if session.allocator.context is None:
                session.close("its browser context no longer exists")
                del sessions[context_id]
            for tab in list(session.tab_supervisors):
                if tab.is_adopted and tab.page_target.cdp_session.close_reason is not None:
                    tab.close(CloseReason.TAB_CLOSED)


def _is_discovery_complete(page: Page) -> bool:
    return page.is_closed or (page.target.is_ready and not page.frames.is_loading())
