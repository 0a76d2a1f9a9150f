"""The virtual users of a run: opens them, selects their journeys and runs their iterations."""

import itertools
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.load.errors import LoadError
from webmcp_runtime.load.execution.user import LoadTestStopped, User
from webmcp_runtime.load.metrics.collector import MetricsCollector
from webmcp_runtime.load.scenario.model import Journey, Step
from webmcp_runtime.load.scenario.plan import Plan, create_user_variables, get_journey_name
from webmcp_runtime.load.units import parse_duration

_OPEN_CONCURRENCY = 4
_CLOSE_TIMEOUT_SECONDS = 5
_TOOL_WAIT_SECONDS = 10
_CLOSED_TAB_DELAY_SECONDS = 0.1


class UserPool:
    """``skipped_tools`` has the reason why each tool is not called, for a scenario without journeys."""

    def __init__(self, plan: Plan) -> None:
        self.users: list[User] = []
        self.skipped_tools: dict[str, str] = {}
        self._plan = plan
        self._start_urls: dict[User, str] = {}
        self._input_cache: dict[str, list[Any]] = {}
        self._row_iterators = {name: itertools.cycle(rows) for name, rows in plan.rows.items()}
        self._set_journeys(plan.scenario.journeys)

    @asynccontextmanager
    async def open_users(self, runtime: Runtime) -> AsyncIterator[None]:
        """Open all users in advance, so that their startup is not measured. Close them on exit."""
        try:
            # Open the first user alone, so that a wrong URL or login is attempted and reported only once.
            await self._open_user(runtime, 1)
            if not self._journeys:
                await self._create_default_journeys(self.users[0])
            await self._open_remaining_users(runtime)
            yield
        finally:
            with trio.move_on_after(_CLOSE_TIMEOUT_SECONDS, shield=True):
                async with trio.open_nursery() as nursery:
                    for user in self.users:
                        nursery.start_soon(_close_user, user)

    async def run_iteration(self, user: User, collector: MetricsCollector, scheduled_at: float) -> None:
        """Run one journey, and then return ``user`` to its start page if the next iteration needs that."""
        name, journey = self._journeys[0]
        if len(self._journeys) > 1:
            [(name, journey)] = user.random.choices(self._journeys, cum_weights=self._cumulative_weights)
        collector.last_iteration_start = started_at = trio.current_time()
        user.collector, user.start_delay = collector, started_at - scheduled_at
        user.variables["iteration"] += 1
        self._assign_rows(user)
        collector.active_user_count += 1
        collector.peak_user_count = max(collector.peak_user_count, collector.active_user_count)
        try:
            try:
                await (user.run_steps(journey.steps) if journey.run is None else journey.run(user))
            except WebToolError as error:
                collector.record_iteration(name, scheduled_at, started_at, error)
                # A call can fail without a checkpoint, and calls on a closed tab would fail in a busy loop.
                await trio.sleep(_CLOSED_TAB_DELAY_SECONDS if user.tab.closed else 0)
            else:
                collector.record_iteration(name, scheduled_at, started_at, None)
                if journey.run is not None:
                    await trio.lowlevel.checkpoint()
            if self._needs_start_page and (user.has_navigated or self._is_first_tool_missing(user)):
                with suppress(WebToolError):  # The failure is recorded, and the next iteration retries.
                    await user.navigate(self._start_urls[user], name="(back to the start)")
                    await self._wait_for_first_tools(user)
                    user.has_navigated = False
        except LoadTestStopped:
            pass
        finally:
            collector.active_user_count -= 1

    def _set_journeys(self, journeys: list[Journey]) -> None:
        self._journeys = [(get_journey_name(journey, i), journey) for i, journey in enumerate(journeys, 1)]
        self._cumulative_weights = list(itertools.accumulate(journey.weight for journey in journeys))
        self._first_steps = [journey.steps[0] for journey in journeys if journey.steps]
        self._needs_start_page = not all(journey.steps and journey.steps[0].navigate for journey in journeys)

    def _assign_rows(self, user: User) -> None:
        for name, data in self._plan.scenario.data.items():
            if data.per == "journey" and data.order == "random":
                user.variables[name] = user.random.choice(self._plan.rows[name])
            elif data.per == "journey":
                user.variables[name] = next(self._row_iterators[name])

    async def _open_remaining_users(self, runtime: Runtime) -> None:
        numbers = iter(range(2, len(self._plan.storage_states) + 1))

        async def run_worker() -> None:
            for number in numbers:
                await self._open_user(runtime, number)

        try:
            async with trio.open_nursery() as nursery:
                for _ in range(_OPEN_CONCURRENCY):
                    nursery.start_soon(run_worker)
        except ExceptionGroup as group:
            raise group.exceptions[0] from group.exceptions[0].__cause__
        self.users.sort(key=lambda user: user.number)

    async def _open_user(self, runtime: Runtime, number: int) -> None:
        scenario, storage_state = self._plan.scenario, self._plan.storage_states[number - 1]
        timeout = parse_duration(scenario.timeout)
        tab = await runtime.open_tab(scenario.url, timeout=timeout, storage_state=storage_state)
        self.users.append(user := User(number, tab, scenario, self._input_cache))
        user.variables = create_user_variables(scenario, self._plan.rows, number)
        try:
            if scenario.setup:
                user.has_navigated = True  # Makes each setup call wait for its tool.
                self._assign_rows(user)
                await user.run_steps(scenario.setup)
            await self._wait_for_first_tools(user)
        except WebToolError as error:
            raise LoadError(f"The setup of user {number} failed: {error}") from None
        user.has_navigated = False
        self._start_urls[user] = tab.url

    def _is_first_tool_missing(self, user: User) -> bool:
        """Return whether a route change in a single-page app removed a tool that a journey starts with."""
        if not user.has_changed_tools:
            return False
        user.has_changed_tools = False
        required_names = {step.call for step in self._first_steps if step.call}
        with suppress(WebToolError):
            return not required_names <= {tool.name for tool in user.tab.tools()}
        return True

    async def _wait_for_first_tools(self, user: User) -> None:
        for step in self._first_steps:
            if step.call is not None:
                tool = await user.find_tool(step.call, step.frame, _TOOL_WAIT_SECONDS)
                if step.input is None and not user.get_generated_inputs(tool):
                    message = f"No valid input could be generated for {tool.name}. Specify input."
                    raise WebToolError("invalid_input", message)

    async def _create_default_journeys(self, user: User) -> None:
        """Create a journey for each read-only tool that has a unique name and a generated input."""
        tools = await user.tab.wait_until_settled()
        name_counts = Counter(tool.name for tool in tools)
        unsafe_names = {tool.name for tool in tools if tool.annotations.get("readOnlyHint") is not True}
        journeys = []
        for tool in tools:
            if tool.name in unsafe_names:
                self.skipped_tools[tool.name] = "not marked read-only"
            elif name_counts[tool.name] > 1:
                self.skipped_tools[tool.name] = "registered in several frames, so a step must specify frame"
            elif not user.get_generated_inputs(tool):
                self.skipped_tools[tool.name] = "no valid input could be generated from its schema"
            else:
                journeys.append(Journey(name=tool.name, steps=[Step(call=tool.name)]))
        if not journeys:
            reasons = "".join(f"\n{name}: {reason}" for name, reason in self.skipped_tools.items())
            advice = "Select one with --tool." if tools else "Check the URL."
            raise LoadError(f"The page has no tool that is safe to call by default. {advice}{reasons}")
        self._set_journeys(journeys)


async def _close_user(user: User) -> None:
    with suppress(WebToolError):  # The report must be built even if the service is unreachable.
        await user.tab.aclose()
