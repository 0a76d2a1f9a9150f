"""Tracks which cluster node hosts each user. The cluster places and migrates the sessions."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

import trio

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.load.execution.user import User
from webmcp_runtime.load.metrics.results import OTHER_KEY, CallStatistics, StatisticsByName, get_statistics
from webmcp_runtime.util.tasks import open_background_nursery

_POLL_INTERVAL_SECONDS = 0.25
_LOCATE_TIMEOUT_SECONDS = 15


class NodeTracker:
    """Maps browsers to nodes.

    Calls are recorded by browser, because the service pushes a session's new browser id before the next
    response, whereas its node takes a request to find. `group_by_node` converts them after the run.

    Attributes:
        user_counts: The number of users that started on each node.
        lost_nodes: The nodes that lost their sessions or their lease.
        is_disconnected: The connection to the service was lost.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.user_counts: Counter[str] = Counter()
        self.lost_nodes: set[str] = set()
        self.is_disconnected = False
        self._runtime = runtime
        self._nodes_by_browser: dict[str | None, str] = {}

    @asynccontextmanager
    async def track_users(self, users: Sequence[User]) -> AsyncIterator[None]:
        """Track the migrations of ``users`` during the block. Do nothing outside a cluster."""
        self.user_counts.update(user.tab.session.node for user in users if user.tab.session.node)
        if not self.user_counts:
            yield
            return
        for user in users:
            self._record_node(user)
        initial_nodes = self._list_live_nodes()
        async with open_background_nursery() as nursery:
            nursery.start_soon(self._poll_migrations, users)
            yield
        # A node that crashed just before the end still has its lease. Only a request to it detects the crash.
        await self._locate_users(users)
        self.lost_nodes |= initial_nodes - self._list_live_nodes()

    def group_by_node(self, by_browser: StatisticsByName) -> StatisticsByName:
        by_node = {node: CallStatistics() for node in (*self.user_counts, *self.lost_nodes)}
        for browser_id, statistics in by_browser.items():
            get_statistics(by_node, self._nodes_by_browser.get(browser_id, OTHER_KEY)).merge(statistics)
        return by_node

    async def _poll_migrations(self, users: Sequence[User]) -> NoReturn:
        browser_ids = {user: user.get_browser_id() for user in users}
        while True:
            await trio.sleep(_POLL_INTERVAL_SECONDS)
            previous_ids, browser_ids = browser_ids, {user: user.get_browser_id() for user in users}
            await self._locate_users([user for user in users if browser_ids[user] != previous_ids[user]])

    async def _locate_users(self, users: Sequence[User]) -> None:
        with trio.move_on_after(_LOCATE_TIMEOUT_SECONDS):
            async with trio.open_nursery() as nursery:
                for user in users:
                    nursery.start_soon(self._locate_user, user)

    async def _locate_user(self, user: User) -> None:
        session = user.tab.session
        previous_node = session.node
        try:
            await session.refresh()
        except WebToolError as error:
            self.is_disconnected |= user.tab.closed and error.code == "interrupted"
            return
        self._record_node(user)
        if previous_node and session.node != previous_node:
            self.lost_nodes.add(previous_node)

    def _record_node(self, user: User) -> None:
        self._nodes_by_browser[user.get_browser_id()] = user.tab.session.node or OTHER_KEY

    def _list_live_nodes(self) -> set[str]:
        with suppress(WebToolError):  # A tenant's key is not authorized to list the nodes.
            return {node["id"] for node in self._runtime.statistics().nodes}
        return set()
