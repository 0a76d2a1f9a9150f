"""One browser context: the isolated cookies, storage and pages of a session in one browser."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import trio

from webmcp_runtime.cdp.connection import CdpSession
from webmcp_runtime.cdp.messages import TargetCrashed, TargetInfo
from webmcp_runtime.errors import CdpClosedError, CdpError
from webmcp_runtime.pool.instance import BrowserInstance


class PageTarget(NamedTuple):
    """An attached page target."""

    cdp_session: CdpSession
    info: TargetInfo


class BrowserContext:
    """Creates pages, and reports the pages that it did not create.

    Attributes:
        context_params: The command parameters that identify this context. Empty for the default context.
        is_owned: Whether the runtime created the context, as opposed to adopting it.
        is_local_storage_restored: False for an owned context until the session's items are written to it.
        on_unrequested_page: Receives each page that `create_page` did not request, such as a popup.
        prewarmed_page: A blank page with a running renderer, for the first tab.
    """

    def __init__(self, browser: BrowserInstance, id: str, *, is_owned: bool) -> None:
        self.browser = browser
        self.id = id
        self.context_params = {"browserContextId": id} if is_owned else {}
        self.is_owned = is_owned
        if is_owned:
            browser.owned_context_ids.add(id)
        self.is_local_storage_restored = not is_owned
        self.is_disposed = False
        self.on_unrequested_page: Callable[[PageTarget], None] = self.close_page
        self.prewarmed_page: PageTarget | None = None
        self._pending_create_count = 0
        self._unclaimed_pages: dict[str, PageTarget] = {}
        browser.page_handlers[id] = self.on_page

    @classmethod
    async def create(cls, browser: BrowserInstance, proxy: str | None) -> BrowserContext:
        params: dict[str, Any] = {"disposeOnDetach": True}
        if proxy is not None:
            params |= {"proxyServer": proxy, "proxyBypassList": "<-loopback>"}
        reply = await browser.call_shielded("Target.createBrowserContext", params)
        return cls(browser, reply["browserContextId"], is_owned=True)

    @property
    def is_alive(self) -> bool:
        return not self.is_disposed and self.browser.is_connected

    async def create_page(self) -> PageTarget:
        page, self.prewarmed_page = self.prewarmed_page, None
        if page is not None and page.cdp_session.close_reason is None:
            return page
        self._pending_create_count += 1
        try:
            params = {"url": "about:blank", **self.context_params}
            target_id = (await self.browser.call_shielded("Target.createTarget", params))["targetId"]
            if target_id not in self._unclaimed_pages:
                raise CdpClosedError("the new page closed immediately")
            return self._unclaimed_pages.pop(target_id)
        finally:
            self._pending_create_count -= 1
            while self._unclaimed_pages and not self._pending_create_count:
                self.on_unrequested_page(self._unclaimed_pages.popitem()[1])

    async def prewarm_page(self) -> None:
        page = await self.create_page()
        page.cdp_session.on(TargetCrashed, lambda _: self.close_page(page))
        page.cdp_session.send("Runtime.runIfWaitingForDebugger")
        await page.cdp_session.call("Runtime.evaluate", {"expression": "0"})
        self.prewarmed_page = page

    def on_page(self, cdp_session: CdpSession, info: TargetInfo) -> None:
        # A page attaches before the createTarget reply that identifies it as the requested page.
        if self._pending_create_count and info.opener_id is None:
            self._unclaimed_pages[info.target_id] = PageTarget(cdp_session, info)
        else:
            self.on_unrequested_page(PageTarget(cdp_session, info))

    def close_page(self, page: PageTarget) -> None:
        # Resume first, because a paused popup blocks the script that opened it.
        page.cdp_session.send("Runtime.runIfWaitingForDebugger")
        if page is self.prewarmed_page:
            self.prewarmed_page = None
        self.browser.cdp_session.send("Target.closeTarget", {"targetId": page.info.target_id})

    def dispose(self) -> None:
        """Stop handling the context's pages, and destroy the context if the runtime owns it."""
        if not self.is_disposed:
            self.is_disposed = True
            del self.browser.page_handlers[self.id]
            if self.is_owned and self.browser.is_connected:
                self.browser.owned_context_ids.discard(self.id)
                self.browser.cdp_session.send("Target.disposeBrowserContext", self.context_params)

    async def flush_commands(self) -> None:
        """Wait up to 2 seconds for the browser to read the commands that were sent."""
        with trio.move_on_after(2, shield=True), suppress(CdpError):
            await self.browser.cdp_session.call("Browser.getVersion")
