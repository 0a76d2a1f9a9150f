"""Navigations that callers request. Each returns once the new page's tools are known."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from webmcp_runtime.errors import CdpClosedError, CdpError, NavigationError
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.frame_tree import FrameTree
from webmcp_runtime.page.state import TabState
from webmcp_runtime.page.target import Target
from webmcp_runtime.scheduler.core import CURRENT_BATCH

_LOAD_TIMEOUT_SECONDS = 3.0
"""The longest wait for a parsed page to finish loading, so that a slow image does not delay its tools."""


class Navigator:
    """Navigates the top frame of one tab. A page that does not load raises ``NavigationError``."""

    def __init__(self, state: TabState, frames: FrameTree) -> None:
        self._state = state
        self._frames = frames
        self._active_count = 0

    @property
    def is_active(self) -> bool:
        return self._active_count > 0

    async def navigate(self, target: Target, url: str, timeout: float) -> None:
        if re.match(r"[\w.-]+(:\d+)?(/|$)", url):
            raise NavigationError(f"Could not load {url}: it has no scheme. Prefix https:// or http://.")
        async with self._track_navigation(target, url, timeout, "caller") as old:
            reply = await target.cdp_session.call("Page.navigate", {"url": url})
            if reply.get("isDownload"):
                raise CdpError("it is a download")
            if reply.get("errorText"):
                raise CdpError(reply["errorText"])
            if "loaderId" in reply:
                await self._wait_until(target, lambda: self._frames.main is not old)

    async def reload(self, target: Target, timeout: float) -> None:
        async with self._track_navigation(target, self._state.url, timeout, "reload") as old:
            await target.cdp_session.call("Page.reload")
            await self._wait_until(target, lambda: self._frames.main is not old)

    async def traverse_history(self, target: Target, offset: int, timeout: float) -> None:
        destination = "the previous page" if offset < 0 else "the next page"
        async with self._track_navigation(target, destination, timeout, None):
            history = await target.cdp_session.call("Page.getNavigationHistory")
            index = history["currentIndex"] + offset
            if not 0 <= index < len(history["entries"]):
                raise CdpError("the tab's history has no such entry")
            entry, frames = history["entries"][index], self._frames
            old = frames.main
            await target.cdp_session.call("Page.navigateToHistoryEntry", {"entryId": entry["id"]})
            await self._wait_until(target, lambda: frames.main is not old or frames.url == entry["url"])

    @asynccontextmanager
    async def _track_navigation(
        self, target: Target, destination: str, timeout: float, reason: str | None
    ) -> AsyncIterator[Document | None]:
        """Yield the old document to a block that commits a navigation, then wait for the new one."""
        session = target.cdp_session
        has_committed = False
        self._active_count += 1
        if (batch := CURRENT_BATCH.get()) is not None:
            batch.survives_navigation = True
            reason = reason if batch.route.definition.is_read_only else None
        try:
            with trio.fail_after(timeout) as scope:
                await self._state.wait_until(lambda: target.is_ready)
                if self._frames.main is not None:
                    self._frames.main.on_navigation_requested(reason, by_page=False)
                yield self._frames.main
            has_committed = True
            is_parsed = await self._wait_for_parser(target, scope.deadline)
            with trio.move_on_at(min(scope.deadline, trio.current_time() + _LOAD_TIMEOUT_SECONDS)):
                await self._wait_until(target, lambda: not is_parsed or not self._frames.is_loading())
                # Forms become tools in a task that can run just after the load event.
                with suppress(CdpError):
                    await session.call("Runtime.getIsolateId")
                await self._state.wait_until(lambda: not self._state.discovery_count)
            if session.close_reason is not None:
                raise CdpClosedError(session.close_reason)
        except trio.TooSlowError:
            session.send("Page.stopLoading")
            cause = f"no document had committed after {timeout:g} s"
            if has_committed and self._get_committed_document() is not None:
                cause = f"its HTML or one of its scripts was still loading after {timeout:g} s"
            raise NavigationError(f"Could not load {destination}: {cause}.") from None
        except CdpError as error:
            raise NavigationError(f"Could not load {destination}: {error.message}.") from None
        finally:
            self._active_count -= 1

    async def _wait_for_parser(self, target: Target, deadline: float) -> bool:
        """Wait until the committed page is parsed, or has tools although its parser is stalled.

        Returns:
            Whether the page is parsed.

        Raises:
            trio.TooSlowError: At ``deadline`` the page has neither tools nor content.
        """

        def is_ready() -> object:
            main = self._get_committed_document()
            return main is not None and (main.is_parsed or (main.is_parser_stalled and self._state.tools))

        with trio.move_on_at(deadline):
            await self._wait_until(target, is_ready)
        main = self._get_committed_document()
        if target.cdp_session.close_reason is not None:
            raise CdpClosedError(target.cdp_session.close_reason)
        if main is None or not (main.is_parsed or main.is_parser_stalled or self._state.tools):
            raise trio.TooSlowError
        return main.is_parsed

    async def _wait_until(self, target: Target, condition: Callable[[], object]) -> None:
        await self._state.wait_until(lambda: condition() or target.cdp_session.close_reason)

    def _get_committed_document(self) -> Document | None:
        main = self._frames.main
        return None if main is None or main.is_navigating else main
