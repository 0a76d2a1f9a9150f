"""Writes a checkpoint's cookies and web storage into a new browser context."""

import math
from contextlib import suppress

import trio

from webmcp_runtime.cdp.connection import CdpSession, CloseReason
from webmcp_runtime.cdp.messages import FrameNavigated, RequestPaused, TargetCrashed
from webmcp_runtime.errors import CdpClosedError, CdpError, StorageStateError
from webmcp_runtime.model.storage_state import Cookie
from webmcp_runtime.pool.context import BrowserContext
from webmcp_runtime.sessions.checkpoint import WebStorageCopy
from webmcp_runtime.util.log import get_logger
from webmcp_runtime.util.resources import build_call_expression, load_script

_PLACEHOLDER_PATH = "/.webmcp-runtime-restore"


async def restore_cookies(context: BrowserContext, cookies: list[Cookie], *, is_strict: bool) -> None:
    """Set ``cookies``. A rejected cookie raises ``StorageStateError`` if ``is_strict``, or is skipped."""

    async def try_set_cookies(subset: list[Cookie]) -> bool:
        try:
            params = {"cookies": [cookie.to_cdp() for cookie in subset], **context.context_params}
            await context.browser.cdp_session.call("Storage.setCookies", params)
        except CdpClosedError:
            raise
        except CdpError:
            return False
        return True

    if cookies and not await try_set_cookies(cookies):
        rejected = [cookie for cookie in cookies if not await try_set_cookies([cookie])]
        if is_strict:
            names = ", ".join(f"{cookie.name!r} for {cookie.domain!r}" for cookie in rejected[:5])
            raise StorageStateError(f"The browser rejected these cookies of the storage state: {names}.")
        get_logger().warning("session.cookies_rejected", count=len(rejected))


async def restore_web_storage(
    cdp_session: CdpSession, local_storage: WebStorageCopy, session_storage: WebStorageCopy
) -> None:
    """Write local and session storage through a blank page, by loading an empty document of each origin."""
    origins = [
        origin for origin in local_storage.origins | session_storage.origins if origin.startswith("http")
    ]
    if not origins:
        return
    sender, committed_urls = trio.open_memory_channel[str | None](math.inf)

    def fulfill_request(request: RequestPaused) -> None:
        headers = [{"name": "Content-Type", "value": "text/html"}]
        response = {"responseCode": 200, "responseHeaders": headers, "body": ""}
        cdp_session.send("Fetch.fulfillRequest", {"requestId": request.request_id, **response})

    async def try_navigate(url: str) -> bool:
        reply = await cdp_session.call("Page.navigate", {"url": url})
        while await committed_urls.receive() not in (url, None):
            pass
        return not reply.get("errorText")

    cdp_session.on(RequestPaused, fulfill_request)
    cdp_session.on(
        FrameNavigated, lambda event: sender.send_nowait(event.frame.unreachable_url or event.frame.url)
    )
    cdp_session.on_close = lambda _: sender.send_nowait(None)
    cdp_session.on(TargetCrashed, lambda _: cdp_session.close(CloseReason.RENDERER_CRASHED))
    cdp_session.send("Runtime.runIfWaitingForDebugger")
    await cdp_session.call("Page.enable")
    await cdp_session.call("Fetch.enable")
    script = load_script("sessions/restore_storage.js")
    for origin in origins:
        if await try_navigate(origin + _PLACEHOLDER_PATH):
            items = [
                list(storage.origins.get(origin, {}).items()) for storage in (local_storage, session_storage)
            ]
            await cdp_session.call("Runtime.evaluate", {"expression": build_call_expression(script, *items)})
    await try_navigate("about:blank")
    await cdp_session.call("Fetch.disable")
    # Immediately after a commit, the browser rejects the reset or keeps the previous history entry.
    for _ in range(20):
        with suppress(CdpError):
            await cdp_session.call("Page.resetNavigationHistory")
            history = await cdp_session.call("Page.getNavigationHistory")
            if [entry["url"] for entry in history["entries"]] == ["about:blank"]:
                break
        await trio.sleep(0.005)
