"""A virtual user: one tab in its own session, whose calls and page loads are measured."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any
from urllib.parse import quote, urljoin

import trio

from webmcp_runtime.api.session import Tab
from webmcp_runtime.errors import CdpError, NavigationError, WebToolError
from webmcp_runtime.load.metrics.collector import MetricsCollector
from webmcp_runtime.load.metrics.results import OTHER_KEY
from webmcp_runtime.load.scenario.assertions import check_expectation
from webmcp_runtime.load.scenario.cells import coerce_cells
from webmcp_runtime.load.scenario.model import Expect, Scenario, Step
from webmcp_runtime.load.scenario.templates import render_template
from webmcp_runtime.load.units import Duration, parse_duration
from webmcp_runtime.model.definition import Tool, get_input_dialect
from webmcp_runtime.model.options import Limits
from webmcp_runtime.model.result import CallResult
from webmcp_runtime.schema.generate import generate_random_inputs

_MAX_INPUT_CACHE_ENTRIES = 256


class LoadTestStopped(BaseException):
    """Ends an iteration between two steps. Like ``trio.Cancelled``, a journey must not catch it."""


class User:
    """A virtual user, which the ``run`` function of a `Journey` receives. `run_load` creates the users.

    A `WebToolError` that propagates out of the function ends the iteration as failed.

    Attributes:
        number: The user's number, starting at 1.
        variables: The current data rows by name, saved results, ``user`` and ``iteration``.
        random: A random number generator, seeded from the scenario's ``seed`` and ``number``.
        tab: The user's tab. Operations that use it directly are not measured.
    """

    def __init__(self, number: int, tab: Tab, scenario: Scenario, input_cache: dict[str, list[Any]]) -> None:
        self.number = number
        self.tab = tab
        self.variables: dict[str, Any] = {}
        self.random = Random(f"{scenario.seed}/{number}")
        # This collector treats setup calls as warm-up. UserPool replaces it for each iteration.
        self.collector = MetricsCollector(math.inf, math.inf)
        self.start_delay = 0.0
        self.has_navigated = False
        self.has_changed_tools = False
        self._scenario = scenario
        self._timeout = parse_duration(scenario.timeout)
        self._is_in_cluster = bool(tab.session.node)
        self._input_cache = input_cache
        self._tool_cache: dict[tuple[str, str | None], Tool] = {}

    async def call(
        self,
        name: str,
        input: dict[str, Any] | None = None,
        *,
        frame: str | None = None,
        submit: bool = False,
        settle: bool = True,
        expect: Sequence[Expect] = (),
        check: Callable[[Any], object] | None = None,
    ) -> CallResult:
        """Call a tool, and record the latency and the outcome.

        Args:
            name: The tool's name.
            input: The tool's input. By default, it is generated from the tool's schema.
            frame: ``main`` or an origin, if several frames have a tool with that name.
            submit: Submit a form that lacks ``toolautosubmit``.
            settle: Wait until the page has applied the call, and include that time in the latency.
            expect: Assertions on the result's value.
            check: A predicate on the result's value.

        Returns:
            The result of the call.

        Raises:
            WebToolError: The call failed. The code is ``check_failed`` if ``expect`` or ``check`` failed.
        """
        self._raise_if_stopped()
        sent_at = trio.current_time()
        # The time that the iteration spent in the backlog counts as queue time of its first call.
        scheduled_at = sent_at - self.start_delay
        self.start_delay = 0.0
        ended_at, failure = None, None
        try:
            if input is None or self._scenario.data or self.has_navigated:
                input = self._prepare_input(await self.find_tool(name, frame), input)
                sent_at = trio.current_time()
            result = await self.tab.call(
                name, input, timeout=self._timeout, frame=frame, submit=submit, settle=settle
            )
            ended_at = trio.current_time()
            sent_at = min(sent_at + result.queue_time, ended_at)
            if result.navigated:
                self._mark_navigated()
            elif result.tools_changed or result.tools_removed:
                self.has_changed_tools = True
                self._tool_cache.clear()
            if expect or check:
                self._check_result(result.value, expect, check)
        except WebToolError as error:
            message = error.message if name in error.message else f"{name}: {error.message}"
            failure = WebToolError(error.code, message, error.retryable, error.may_have_run, error.reason)
            if error.code == "interrupted":
                self._mark_navigated()
        except trio.Cancelled:
            failure = WebToolError("cancelled", f"{name}: The run was stopped before the call returned.")
            ended_at = trio.current_time()
            self.collector.record_call(name, scheduled_at, sent_at, ended_at, failure, self.get_browser_id())
            raise
        ended_at = ended_at or trio.current_time()
        self.collector.record_call(name, scheduled_at, sent_at, ended_at, failure, self.get_browser_id())
        if failure is not None:
            raise failure
        return result

    async def navigate(self, url: str, *, name: str | None = None) -> None:
        """Load a page, and record the duration and the outcome.

        Args:
            url: An absolute URL, or one that is relative to the scenario's ``url``.
            name: The page's name in the report. By default, ``url`` without its query.

        Raises:
            WebToolError: The page did not load. The code is ``navigation_failed``.
        """
        self._raise_if_stopped()
        started_at, failure = trio.current_time(), None
        self._mark_navigated()
        try:
            await self.tab.navigate(urljoin(self._scenario.url, url), timeout=self._timeout)
        except (NavigationError, CdpError, WebToolError, ValueError) as error:
            failure = WebToolError("navigation_failed", str(error))
        self.collector.record_page_load(name or url.partition("?")[0], started_at, failure)
        if failure is not None:
            raise failure

    async def pause(self, minimum: Duration, maximum: Duration | None = None) -> None:
        """Wait for a think time, or until the run stops.

        Args:
            minimum: The duration, in seconds or as text such as ``250ms``.
            maximum: If given, the duration is uniformly distributed from ``minimum`` to ``maximum``.

        Raises:
            ValueError: ``minimum`` or ``maximum`` is not a duration.
        """
        seconds = self.random.uniform(parse_duration(minimum), parse_duration(maximum or minimum))
        with trio.move_on_after(seconds):
            await self.collector.stop_event.wait()

    async def run_steps(self, steps: Sequence[Step]) -> None:
        """Run ``steps`` in order, and raise the `WebToolError` of the first one that fails."""
        for step in steps:
            if step.call is not None:
                result = await self.call(
                    step.call,
                    self._render_template(step.input),
                    frame=step.frame,
                    submit=step.submit,
                    settle=step.settle,
                    expect=step.expect,
                )
                if step.save is not None:
                    self.variables[step.save] = result.value
            elif step.navigate is not None:
                url = self._render_template(step.navigate, lambda text: quote(text, safe=""))
                await self.navigate(str(url), name=step.navigate)
            elif isinstance(step.pause, tuple | list):
                await self.pause(*step.pause)
            else:
                await self.pause(step.pause or 0)

    async def find_tool(self, name: str, frame: str | None = None, timeout: float = math.inf) -> Tool:
        """Return a tool from the cache, or wait until the page registers it."""
        if (tool := self._tool_cache.get((name, frame))) is None:
            tool = await self.tab.wait_for_tool(name, timeout=min(timeout, self._timeout), frame=frame)
            self._tool_cache[name, frame] = tool
        return tool

    def get_generated_inputs(self, tool: Tool) -> list[Any]:
        """Return valid inputs for ``tool``, possibly none, from a cache that all users share."""
        if tool.digest not in self._input_cache:
            if len(self._input_cache) >= _MAX_INPUT_CACHE_ENTRIES:
                self._input_cache.popitem()
            seed = f"{self._scenario.seed}/{tool.name}"
            self._input_cache[tool.digest] = generate_random_inputs(
                tool.input_schema or {}, seed, Limits().schema_nodes, get_input_dialect(tool)
            )
        return self._input_cache[tool.digest]

    def get_browser_id(self) -> str | None:
        """Return the id of the session's current browser in a cluster, and None outside a cluster."""
        return (self.tab.session.browser or OTHER_KEY) if self._is_in_cluster else None

    def _prepare_input(self, tool: Tool, input: Any) -> Any:
        try:
            if input is not None:
                return coerce_cells(input, tool.input_schema, tool.input_schema)
            if inputs := self.get_generated_inputs(tool):
                return self.random.choice(inputs)
            raise ValueError("No valid input could be generated from the tool's schema. Specify input.")
        except ValueError as error:
            raise WebToolError("invalid_input", str(error)) from None

    def _render_template(self, value: Any, escape: Callable[[str], str] = str) -> Any:
        try:
            return render_template(value, self.variables, escape)
        except LookupError as error:
            raise WebToolError("missing_value", f"A step cannot run: {error}.") from None

    def _check_result(
        self, value: Any, expect: Sequence[Expect], check: Callable[[Any], object] | None
    ) -> None:
        failures = (check_expectation(expectation, value, self.variables) for expectation in expect)
        try:
            failure = next(filter(None, failures), None)
        except LookupError as error:
            failure = str(error)
        if failure is None and check is not None and not check(value):
            failure = "check returned a false value for the result"
        if failure is not None:
            raise WebToolError("check_failed", f"{failure}.", may_have_run=True)

    def _mark_navigated(self) -> None:
        self.has_navigated = True
        self._tool_cache.clear()

    def _raise_if_stopped(self) -> None:
        if self.collector.stop_event.is_set():
            raise LoadTestStopped
