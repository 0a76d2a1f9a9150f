"""A copy of a session's cookies and web storage, from which `restore` rebuilds it in another browser."""

from contextlib import suppress
from typing import Any

import msgspec
import trio

from webmcp_runtime.cdp import messages as cdp
from webmcp_runtime.cdp.connection import CdpSession, Reply
from webmcp_runtime.errors import CdpError
from webmcp_runtime.model.options import MIB
from webmcp_runtime.model.storage_state import Cookie, OriginStorage, StorageItem, StorageState
from webmcp_runtime.pool.context import BrowserContext
from webmcp_runtime.util.json import decode_json

_MAX_STORAGE_CHARACTERS = 64 * MIB
_CHANGE_POLL_SECONDS = 0.01
_CHANGE_EVENTS = cdp.StorageItemAdded, cdp.StorageItemUpdated, cdp.StorageItemRemoved, cdp.StorageItemsCleared


class WebStorageCopy:
    """A size-limited copy of local storage or session storage, by origin."""

    def __init__(self) -> None:
        self.origins: dict[str, dict[str, str]] = {}
        self._character_count = 0

    def set_item(self, origin: str, key: str, value: str | None) -> None:
        """Set an item, or remove it if ``value`` is None."""
        items = self.origins.setdefault(origin, {})
        if (old_value := items.pop(key, None)) is not None:
            self._character_count -= len(key) + len(old_value)
        # The browser has a quota for each origin, but a page can use any number of origins.
        if value is not None and self._character_count < _MAX_STORAGE_CHARACTERS:
            items[key] = value
            self._character_count += len(key) + len(value)
        if not items:
            del self.origins[origin]

    def clear_origin(self, origin: str) -> None:
        for key in list(self.origins.get(origin, ())):
            self.set_item(origin, key, None)


class Checkpoint:
    """Copies web storage from change events, and polls for cookies, which have no change events."""

    def __init__(self, state: StorageState | None) -> None:
        self.local_storage = WebStorageCopy()
        self._decoded_cookies = state.cookies if state else []
        self._polled_reply: msgspec.Raw | None = None
        self._polling_context: BrowserContext | None = None
        for entry in state.origins if state else ():
            for item in entry.local_storage:
                self.local_storage.set_item(entry.origin, item.name, item.value)

    @property
    def cookies(self) -> list[Cookie]:
        if self._polled_reply is None:
            return self._decoded_cookies
        return [Cookie.from_cdp(cookie) for cookie in decode_json(self._polled_reply)["cookies"]]

    def export_storage_state(self) -> dict[str, Any]:
        origins = [
            OriginStorage(origin, [StorageItem(*item) for item in items.items()])
            for origin, items in self.local_storage.origins.items()
        ]
        state: dict[str, Any] = msgspec.to_builtins(StorageState(self.cookies, origins))
        return state

    def track_web_storage(self, cdp_session: CdpSession, session_storage: WebStorageCopy) -> None:
        """Copy each web storage change that the target's documents make."""

        def on_change(change: cdp.StorageChange) -> None:
            storage_id = change.storage_id
            # A cross-site frame has partitioned storage, whose key contains "^". It cannot be restored.
            if storage_id.storage_key.startswith("http") and "^" not in storage_id.storage_key:
                storage = self.local_storage if storage_id.is_local_storage else session_storage
                origin = storage_id.storage_key.rstrip("/")
                if isinstance(change, cdp.StorageItemAdded):
                    storage.set_item(origin, change.key, change.new_value)
                elif isinstance(change, cdp.StorageItemRemoved):
                    storage.set_item(origin, change.key, None)
                else:
                    storage.clear_origin(origin)

        for event_type in _CHANGE_EVENTS:
            cdp_session.on(event_type, on_change)
        cdp_session.send("DOMStorage.enable")

    def poll_cookies(self, context: BrowserContext) -> None:
        """Request the cookies unless a request is pending. The reply is decoded only on demand."""

        def on_reply(reply: Reply) -> None:
            self._polling_context = None
            if not isinstance(reply, CdpError) and not context.is_disposed:
                self._polled_reply = reply.copy()

        if self._polling_context is not context:
            self._polling_context = context
            context.browser.cdp_session.send("Storage.getCookies", context.context_params, on_reply)

    async def refresh_cookies(self, context: BrowserContext) -> None:
        """Replace the copy of the cookies with the context's current cookies. Raises ``CdpError``."""
        reply = await context.browser.cdp_session.call("Storage.getCookies", context.context_params)
        self._decoded_cookies = [Cookie.from_cdp(cookie) for cookie in reply["cookies"]]
        self._polled_reply = None

    async def copy_local_storage(self, cdp_session: CdpSession, origin: str) -> None:
        """Replace the copy of ``origin``'s local storage with the items of its open page."""
        with suppress(CdpError):
            items = await _read_local_storage(cdp_session, origin)
            self.local_storage.clear_origin(origin)
            for key, value in items.items():
                self.local_storage.set_item(origin, key, value)

    async def wait_for_changes(self, cdp_session: CdpSession, origin: str) -> None:
        """Wait until the change events of ``origin``'s local storage have caught up with its open page."""
        with suppress(CdpError):
            copies = self.local_storage.origins
            while await _read_local_storage(cdp_session, origin) != copies.get(origin, {}):  # noqa: ASYNC110
                await trio.sleep(_CHANGE_POLL_SECONDS)


async def _read_local_storage(cdp_session: CdpSession, origin: str) -> dict[str, str]:
    params = {"storageId": {"storageKey": f"{origin}/", "isLocalStorage": True}}
    return dict((await cdp_session.call("DOMStorage.getDOMStorageItems", params))["entries"])
