"""Generates the calls of a soak test, and checks each outcome."""

from random import Random
from typing import Any

import trio

from benchmarks.soak.results import ReportedStatus, SoakResults
from webmcp_runtime import BrowserError, NavigationError, Runtime, Tab, WebToolError

# A call can complete late, because the runtime shares the cores with the browsers.
DEADLINE_TOLERANCE_SECONDS = 1.0

_CALLS_PER_SECOND = 55
_SHORT_SESSIONS_PER_SECOND = 1.5
_MAX_CONCURRENT_SHORT_SESSIONS = 8
_TIMEOUT_SECONDS = 10.0
_TOOL_WEIGHTS = {"post_action": 48, "get_user": 45, "render_frame": 6, "navigate_to_action": 1}


class CallGenerator:
    """Calls tools in long-lived tabs, and opens and closes short sessions, at fixed rates.

    Attributes:
        users_by_tab: The name of the user that is logged in to each long-lived tab.
    """

    def __init__(self, runtime: Runtime, origin: str, results: SoakResults, random: Random) -> None:
        self._runtime = runtime
        self._origin = origin
        self._results = results
        self._random = random
        self._short_session_limiter = trio.CapacityLimiter(_MAX_CONCURRENT_SHORT_SESSIONS)
        self.users_by_tab: dict[Tab, str] = {}
        self.pending_count = 0

    async def log_in_user(self, user: str) -> None:
        tab = await self._runtime.open_tab(f"{self._origin}/login?user={user}", movable=True)
        # A recovery at /login would log in again, which would hide a lost login.
        await tab.navigate(f"{self._origin}/app")
        await tab.session.storage_state()
        self.users_by_tab[tab] = user

    async def generate_calls(self, seconds: float) -> None:
        calls_per_short_session = round(_CALLS_PER_SECOND / _SHORT_SESSIONS_PER_SECOND)
        tabs = list(self.users_by_tab)
        start_time = trio.current_time()
        async with trio.open_nursery() as nursery:
            for index in range(int(seconds * _CALLS_PER_SECOND)):
                await trio.sleep_until(start_time + index / _CALLS_PER_SECOND)
                [name] = self._random.choices(list(_TOOL_WEIGHTS), list(_TOOL_WEIGHTS.values()))
                nursery.start_soon(self._run_checked_call, self._random.choice(tabs), name)
                if index % calls_per_short_session == 0 and self._short_session_limiter.available_tokens:
                    nursery.start_soon(self._run_short_session)

    async def call_tool(
        self, tab: Tab, name: str, input: object = None, timeout: float = _TIMEOUT_SECONDS
    ) -> Any:
        """Return the tool's value or the call's `WebToolError`, and check that the call met its deadline."""
        counts = self._results.counts
        counts["calls"] += 1
        self.pending_count += 1
        retries = 2 if name == "get_user" else 0
        outcome: Any = None
        deadline = trio.current_time() + timeout
        with trio.move_on_at(deadline + _TIMEOUT_SECONDS):
            try:
                outcome = (await tab.call(name, input, timeout=timeout, retries=retries)).value
                counts["successes"] += 1
                counts[f"successes: {name}"] += 1
            except WebToolError as error:
                outcome = error
                counts[f"errors: {name}, {error.code}"] += 1
        self.pending_count -= 1
        overrun_seconds = trio.current_time() - deadline
        self._results.check_condition(
            overrun_seconds <= DEADLINE_TOLERANCE_SECONDS,
            "a call exceeded its deadline",
            (name, overrun_seconds, outcome),
        )
        return outcome

    async def check_login(self, tab: Tab, expected_user: str) -> bool:
        """Check that the cookie and the storage name `expected_user`. Return whether `tab` responded."""
        outcome = await self.call_tool(tab, "get_user")
        if isinstance(outcome, WebToolError):
            return False
        is_expected = outcome == [expected_user, expected_user]
        self._results.check_condition(is_expected, "a tab has the wrong login", (tab, expected_user, outcome))
        return True

    async def _run_checked_call(self, tab: Tab, name: str) -> None:
        if name == "get_user":
            await self.check_login(tab, self.users_by_tab[tab])
        elif name == "render_frame":
            await self.call_tool(tab, name)
        else:
            await self._run_action(tab, name)

    async def _run_action(self, tab: Tab, name: str) -> None:
        id = self._results.allocate_action_id()
        outcome = await self.call_tool(tab, name, {"id": id, "user": self.users_by_tab[tab]})
        if isinstance(outcome, WebToolError):
            status = ReportedStatus.MAY_HAVE_RUN if outcome.may_have_run else ReportedStatus.DID_NOT_RUN
        else:
            status = ReportedStatus.RAN if name == "post_action" else ReportedStatus.NAVIGATED
        self._results.action_statuses[id] = status

    async def _run_short_session(self) -> None:
        """Open, use and close a session, which must not have any user's login."""
        async with self._short_session_limiter:
            with trio.move_on_after(12 * _TIMEOUT_SECONDS) as timeout_scope:
                try:
                    async with await self._runtime.open_tab(f"{self._origin}/app", movable=True) as tab:
                        await self.check_login(tab, "")
                        await self.call_tool(tab, "throw_error")
                        await tab.navigate(f"{self._origin}/other")
                    self._results.counts["short sessions"] += 1
                except (NavigationError, BrowserError, WebToolError) as error:
                    self._results.counts[f"short sessions interrupted: {type(error).__name__}"] += 1
            self._results.check_condition(not timeout_scope.cancelled_caught, "a short session hung")
