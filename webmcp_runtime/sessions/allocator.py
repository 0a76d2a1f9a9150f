"""Acquires a browser context for a session, initially and after each recovery or migration."""

from contextlib import suppress
from pathlib import Path
from typing import Protocol

import trio

from webmcp_runtime.errors import BrowserError, CdpError
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.session_options import SessionOptions
from webmcp_runtime.pool.context import BrowserContext, PageTarget
from webmcp_runtime.pool.instance import BrowserObserver
from webmcp_runtime.pool.pool import BrowserPool
from webmcp_runtime.sessions.checkpoint import Checkpoint, WebStorageCopy
from webmcp_runtime.sessions.restore import restore_cookies, restore_web_storage
from webmcp_runtime.util.tasks import compute_backoff

_MAX_BACKOFF_SECONDS = 5.0


class ContextOwner(BrowserObserver, Protocol):
    """The session that an allocator serves."""

    @property
    def is_closed(self) -> bool: ...

    def on_unrequested_page(self, context: BrowserContext, target: PageTarget) -> None: ...


class ContextAllocator:
    """Acquires a browser context, restores the session's checkpoint into it, and creates its pages.

    Attributes:
        context: None while the session is between browsers.
    """

    def __init__(
        self, pool: BrowserPool, owner: ContextOwner, options: SessionOptions, checkpoint: Checkpoint
    ) -> None:
        self._pool = pool
        self._owner = owner
        self._options = options
        self._checkpoint = checkpoint
        self._context_changes = trio.lowlevel.ParkingLot()
        self._restore_lock = trio.Lock()
        self._download_params = {"behavior": "deny"}
        if options.downloads is not None:
            directory = str(Path(options.downloads).absolute())
            # Name files by id, because a name that the page suggests could overwrite another file.
            self._download_params = {"behavior": "allowAndName", "downloadPath": directory}
        self.context: BrowserContext | None = None

    async def acquire_context(self, timeout: float | None) -> None:
        """Acquire a browser context and restore the session's cookies.

        If ``timeout`` is None, the session is recovering: retry with backoff until a context is acquired or
        the session closes.
        """
        retryable_errors = (CdpError, BrowserError) if timeout is None else (CdpError,)
        attempt = 0
        while self.context is None and not self._owner.is_closed:
            await trio.sleep(compute_backoff(attempt, _MAX_BACKOFF_SECONDS))
            attempt += 1
            with suppress(*retryable_errors):
                await self._try_acquire_context(timeout)
            if timeout is not None and self.context is None and attempt > 3:
                raise BrowserError(f"Could not open a session: the browser failed {attempt} times.")

    async def _try_acquire_context(self, timeout: float | None) -> None:
        context = await self._pool.acquire_context(self._owner, self._options.proxy_server, timeout)
        try:
            params = self._download_params | context.context_params
            context.browser.cdp_session.send("Browser.setDownloadBehavior", params)
            await restore_cookies(context, self._checkpoint.cookies, is_strict=timeout is not None)
            if context.is_alive and not self._owner.is_closed:
                self.assign_context(context)
        finally:
            if self.context is not context:
                self._pool.release_context(self._owner, context)

    def assign_context(self, context: BrowserContext) -> None:
        self.context = context
        context.browser.sessions.add(self._owner)
        context.on_unrequested_page = lambda page: self._owner.on_unrequested_page(context, page)
        self._context_changes.unpark_all()

    def release_context(self) -> None:
        context, self.context = self.context, None
        if context is not None:
            self._pool.release_context(self._owner, context)
        self._context_changes.unpark_all()

    async def create_page(self, session_storage: WebStorageCopy) -> tuple[BrowserContext, PageTarget]:
        """Create a blank page with restored web storage. Wait if the session is between browsers."""
        attempt = 0
        while not self._owner.is_closed:
            if (context := self.context) is None:
                await self._context_changes.park()
                continue
            with suppress(CdpError), trio.move_on_after(DEFAULT_TIMEOUT):
                return context, await self._create_restored_page(context, session_storage)
            attempt += 1
            await trio.sleep(compute_backoff(attempt, _MAX_BACKOFF_SECONDS))
        # A recovery that was woken just before its session closed has not yet received its cancellation.
        await trio.lowlevel.checkpoint_if_cancelled()
        raise BrowserError("The session is closed. Open a new session.")

    async def _create_restored_page(
        self, context: BrowserContext, session_storage: WebStorageCopy
    ) -> PageTarget:
        page = await context.create_page()
        try:
            # No page of the session may load until local storage has been restored.
            async with self._restore_lock:
                local = (
                    WebStorageCopy() if context.is_local_storage_restored else self._checkpoint.local_storage
                )
                await restore_web_storage(page.cdp_session, local, session_storage)
                context.is_local_storage_restored = True
            await trio.lowlevel.checkpoint_if_cancelled()
            if page.cdp_session.close_reason is not None or not context.is_alive:
                raise CdpError("the page closed while its storage was being restored")
        except BaseException:
            context.close_page(page)
            raise
        return page
