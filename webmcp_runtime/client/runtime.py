"""A service's runtime, and ``connect_runtime``."""

import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Unpack, final

import msgspec
import trio

from webmcp_runtime import wire
from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.client.connection import ServiceConnection, clamp_timeout
from webmcp_runtime.client.rpc import RpcClient, open_rpc
from webmcp_runtime.client.session import RemoteSession
from webmcp_runtime.client.tab import RemoteTab
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.events import EventStream
from webmcp_runtime.model.options import DEFAULT_TIMEOUT, Limits
from webmcp_runtime.model.session_options import SessionKeywords
from webmcp_runtime.model.statistics import Statistics
from webmcp_runtime.model.storage_state import read_storage_state
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.util.tasks import wait_until


@final
class RemoteRuntime(Runtime[RemoteTab]):
    """Implements `Runtime` as a replica of every session and tab that its key can access.

    Attributes:
        owned_sessions: The open sessions that this client opened.
    """

    is_local = False
    _default_concurrency = 128

    def __init__(self, rpc: RpcClient) -> None:
        self._rpc = rpc
        self._connection = ServiceConnection(rpc)
        self._sessions: dict[str, RemoteSession] = {}
        self._statistics: Any = None
        self.owned_sessions: set[RemoteSession] = set()
        rpc.on_notification = self._apply_notification

    @property
    def sessions(self) -> list[RemoteSession]:
        return [session for session in self._sessions.values() if not session.closed]

    async def open_session(
        self, *, timeout: float = DEFAULT_TIMEOUT, **options: Unpack[SessionKeywords]
    ) -> RemoteSession:
        self._connection.raise_if_draining()
        params: dict[str, Any] = {**options, "timeout": clamp_timeout(timeout)}
        if (source := options.get("storage_state")) is not None:
            params["storage_state"] = await trio.to_thread.run_sync(read_storage_state, source)
        info: wire.SessionInfo = await self._rpc.call("sessions.create", wire.SessionInfo, **params)
        session = self._get_or_create_session(info.id)
        session.agent_token, session.viewer_url, session.node = info.agent_token, info.viewer_url, info.node
        self.owned_sessions.add(session)
        return session

    def recycle(self, browser: str | None = None, *, force: bool = False) -> None:
        self._rpc.post("browsers.recycle", encode_json({"browser": browser, "force": force}))

    async def drain(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        self._connection.is_draining = True
        with trio.move_on_after(timeout):
            await wait_until(lambda: not self._connection.pending_call_count)
        return not self._connection.pending_call_count

    def events(self) -> AbstractAsyncContextManager[EventStream]:
        return self._rpc.subscribe()

    def statistics(self) -> Statistics:
        if self._statistics is None:
            raise WebToolError("forbidden", "Statistics are for the operator's key only.")
        return msgspec.convert(self._statistics, Statistics)

    def _get_or_create_session(self, id: str) -> RemoteSession:
        if id not in self._sessions:
            self._sessions[id] = RemoteSession(self._connection, id)
        return self._sessions[id]

    def _apply_notification(self, method: str, params: Any) -> None:
        if method == "statistics":
            self._statistics = params
        elif method == "sessions":
            for id in self._sessions.keys() & params["closed"]:
                self._sessions[id].is_closed = True
                self._remove_if_ended(self._sessions[id])
            for id, browser_id in params["open"].items():
                session = self._get_or_create_session(id)
                session.browser_id, session.is_closed = browser_id, False
        elif method == "tab":
            snapshot = msgspec.convert(params, wire.TabSnapshot)
            if snapshot.info.session in self._sessions:
                session = self._sessions[snapshot.info.session]
                tab = session.get_or_create_tab(snapshot.info)
                tab.apply_snapshot(snapshot)
                if tab.closed:
                    del session.tabs_by_id[tab.id]
                    self._remove_if_ended(session)

    def _remove_if_ended(self, session: RemoteSession) -> None:
        """A closed session is kept until the final snapshots of its tabs, which can follow, have arrived."""
        if session.closed:
            self.owned_sessions.discard(session)
            if not session.tabs_by_id:
                del self._sessions[session.id]


@asynccontextmanager
async def connect_runtime(
    url: str, key: str | None = None, *, keep_sessions: bool = False
) -> AsyncIterator[Runtime[RemoteTab]]:
    """Connect to a running service for an ``async with`` block.

    Args:
        url: The service's HTTP address.
        key: A key or an agent token. By default ``WEBMCP_RUNTIME_KEY``.
        keep_sessions: Leave the sessions that were opened here open when the block ends.

    Yields:
        A runtime with the same interface as a local one. Its catalogs cannot have Python functions.

    Raises:
        BrowserError: The service cannot be reached, or rejects the key.
    """
    credential = key or os.environ.get("WEBMCP_RUNTIME_KEY", "")
    async with open_rpc(url, credential, "the service", "Check the address and the key") as rpc:
        runtime = RemoteRuntime(rpc)
        try:
            rpc.limits = await rpc.call("mirror", Limits)
            yield runtime
        finally:
            for session in [] if keep_sessions else list(runtime.owned_sessions):
                await session.aclose()
