"""The interface of a runtime."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import ClassVar, Unpack

import trio

from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.api.deadline import compute_remaining_timeout
from webmcp_runtime.api.session import Session, Tab
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.events import EventStream
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.result import Outcome
from webmcp_runtime.model.session_options import SessionKeywords
from webmcp_runtime.model.statistics import Statistics
from webmcp_runtime.util.tasks import open_background_nursery


class Runtime[TabType: Tab = Tab](ABC):
    """Opens sessions and tabs. `open_runtime` and `connect_runtime` each provide one.

    Attributes:
        is_local: Whether the browsers are controlled by this process, and not by a service.
    """

    is_local: ClassVar[bool]
    _default_concurrency: ClassVar[int]

    @property
    @abstractmethod
    def sessions(self) -> Sequence[Session[TabType]]:
        """The open sessions. Through a service, these are all that the key can access."""

    @property
    def tabs(self) -> Sequence[TabType]:
        """The open tabs of all `sessions`."""
        return [tab for session in self.sessions for tab in session.tabs]

    @abstractmethod
    async def open_session(
        self, *, timeout: float = DEFAULT_TIMEOUT, **options: Unpack[SessionKeywords]
    ) -> Session[TabType]:
        """Open a session in a new browser context.

        Args:
            timeout: The limit in seconds for a browser to have capacity.
            options: The fields of `SessionOptions`. A service accepts neither ``downloads`` nor a function
                as ``dialogs``.

        Returns:
            A session without tabs.

        Raises:
            WebToolError: ``overloaded``, if no browser has capacity or the runtime is draining.
            StorageStateError: ``storage_state`` cannot be used.
            ValueError: Another option is invalid.
        """

    async def open_tab(
        self,
        url: str | None = None,
        *,
        catalog: Catalog | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        **options: Unpack[SessionKeywords],
    ) -> TabType:
        """Open a tab in a new session, which closes with its last tab.

        Args:
            url: The page to load. By default the tab is blank.
            catalog: Defined tools to register in the tab, by default on the origin of ``url``.
            timeout: The limit in seconds for opening the session and the tab and loading ``url``.
            options: As for `open_session`.

        Returns:
            The tab, once its page's tools are known.

        Raises:
            NavigationError: The page did not load. The errors of `open_session` apply too.
        """
        started_at = trio.current_time()
        session = await self.open_session(timeout=timeout, **options)
        session._close_with_last_tab()
        try:
            timeout = compute_remaining_timeout(timeout, started_at)
            return await session.open_tab(url, catalog=catalog, timeout=timeout)
        except BaseException:
            await session.aclose()
            raise

    @asynccontextmanager
    async def fan_out(
        self,
        name: str,
        input: object = None,
        *,
        tabs: Iterable[Tab] | None = None,
        concurrency: int | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = 0,
    ) -> AsyncIterator[trio.MemoryReceiveChannel[tuple[Tab, Outcome]]]:
        """Call one tool in many tabs. Leaving the ``async with`` block cancels the remaining calls.

        Args:
            name: The tool's name.
            input: The input of every call.
            tabs: The tabs to call. By default all `tabs`.
            concurrency: The maximum number of calls that are running or whose outcome is unread. By default
                256, or 128 through a service.
            timeout: The limit in seconds for each call.
            retries: As for `Tab.call`.

        Yields:
            An async iterator of ``(tab, result or error)``, in the order in which the calls end.

        Raises:
            ValueError: ``concurrency`` is less than 1.
        """
        worker_count = self._default_concurrency if concurrency is None else concurrency
        if worker_count < 1:
            raise ValueError(f"concurrency must be at least 1, got {concurrency}.")
        selected_tabs = list(self.tabs if tabs is None else tabs)
        remaining_tabs = iter(selected_tabs)
        send_channel, receive_channel = trio.open_memory_channel[tuple[Tab, Outcome]](0)

        async def call_tabs(outcomes: trio.MemorySendChannel[tuple[Tab, Outcome]]) -> None:
            with outcomes:
                for tab in remaining_tabs:
                    try:
                        outcome: Outcome = await tab.call(name, input, timeout=timeout, retries=retries)
                    except WebToolError as error:
                        outcome = error
                    await outcomes.send((tab, outcome))

        with receive_channel:
            async with open_background_nursery() as nursery:
                with send_channel:
                    for _ in range(min(worker_count, len(selected_tabs))):
                        nursery.start_soon(call_tabs, send_channel.clone())
                yield receive_channel

    @abstractmethod
    def recycle(self, browser: str | None = None, *, force: bool = False) -> None:
        """Retire launched browsers, and start their replacements. A service requires the operator's key.

        Args:
            browser: The id of one browser. By default all are retired.
            force: Also move the sessions that are not ``movable``.

        Raises:
            ValueError: A local runtime has launched no browser with that id.
        """

    @abstractmethod
    async def drain(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        """Reject new calls and sessions from now on. Through a service, this affects only this client.

        Args:
            timeout: The limit in seconds for the pending calls to end.

        Returns:
            Whether all pending calls ended within ``timeout``.
        """

    @abstractmethod
    def events(self) -> AbstractAsyncContextManager[EventStream]:
        """Return a context manager that yields the events of all browsers, sessions and tabs until exit."""

    @abstractmethod
    def statistics(self) -> Statistics:
        """Return the current counts. A service's are at most 0.25 s old.

        Raises:
            WebToolError: ``forbidden``, if the key of a service is not the operator's.
        """
