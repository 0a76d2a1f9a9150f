"""``open_runtime``, which constructs the components of a local runtime."""

import math
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from webmcp_runtime.api.runtime import Runtime
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.lanes.services import RuntimeServices
from webmcp_runtime.local.runtime import LocalRuntime
from webmcp_runtime.model.options import (
    DEFAULT_SETTLE_TIMEOUT,
    DialogPolicy,
    Dispatch,
    Limits,
    Ordering,
    validate_choice,
)
from webmcp_runtime.model.registry import DefinitionRegistry
from webmcp_runtime.model.session_options import Pool
from webmcp_runtime.pool.instance import ConnectOptions, LaunchOptions
from webmcp_runtime.scheduler.core import Scheduler
from webmcp_runtime.scheduler.rate_limit import OriginRateLimiters
from webmcp_runtime.util.origins import parse_origin
from webmcp_runtime.util.tasks import open_background_nursery
from webmcp_runtime.util.timers import TimerHeap


@asynccontextmanager
async def open_runtime(
    *,
    browser: str | os.PathLike[str] | None = None,
    headless: bool = True,
    browser_args: Sequence[str] = (),
    connect: str | Sequence[str] | None = None,
    connect_headers: Mapping[str, str] | None = None,
    adopt: bool = False,
    pool: Pool | None = None,
    dispatch: Dispatch = "auto",
    ordering: Ordering = "tool",
    settle_timeout: float = DEFAULT_SETTLE_TIMEOUT,
    dialogs: DialogPolicy = "dismiss",
    visuals: bool = False,
    rate_limits: Mapping[str, float] | None = None,
    limits: Limits | None = None,
    drain: float = 5.0,
) -> AsyncIterator[Runtime]:
    """Run a local runtime for an ``async with`` block. The browsers that it launches exit with the block.

    Args:
        browser: The binary to launch. By default ``WEBMCP_RUNTIME_BROWSER``, or an installed browser.
        headless: Launch the browsers without windows.
        browser_args: Additional command line flags for the launched browsers.
        connect: One or more running browsers, as ``ws://``, ``wss://`` or ``http://host:port``.
        connect_headers: HTTP headers for the connections to those browsers.
        adopt: Also control the tabs that those browsers have open, and any that their users open later.
        pool: The number of browsers, and when they are replaced.
        dispatch: ``"native"`` injects no script into pages, and uses only Chrome's ``WebMCP`` domain.
        ordering: ``"tab"`` puts all of a tab's calls in one queue, instead of one queue for each tool.
        settle_timeout: Maximum seconds that a call waits for the page to apply it. 0 disables settling.
        dialogs: How JavaScript dialogs are handled, unless a session overrides it.
        visuals: Show calls with a cursor.
        rate_limits: Calls per second for each origin. The limit of ``"*"`` applies to each other origin.
        limits: The maximum sizes and counts that pages and callers can use.
        drain: Seconds for the pending calls to end, if the block ends without an exception.

    Yields:
        The runtime, once its browsers are running.

    Raises:
        BrowserError: A browser could not be found, started or reached.
        ValueError: An argument is invalid.
    """
    validate_choice("dispatch", dispatch, "auto", "native")
    validate_choice("ordering", ordering, "tool", "tab")
    if not 0 <= settle_timeout < math.inf:
        raise ValueError(f"settle_timeout must be finite and at least 0 seconds, got {settle_timeout!r}.")
    pool, limits = pool or Pool(), limits or Limits()
    endpoints = [connect] if isinstance(connect, str) else list(connect or ())
    sources: list[LaunchOptions | ConnectOptions] = [
        ConnectOptions(endpoint, connect_headers or {}) for endpoint in endpoints
    ]
    if launch_count := int(not endpoints) if pool.browsers is None else pool.browsers:
        launch_options = LaunchOptions(find_browser(browser, headless=headless), headless, browser_args)
        sources += [launch_options] * launch_count
    if not sources or (adopt and not endpoints):
        raise ValueError("connect must name a running browser, to adopt from or in place of launching one.")
    timers, registry = TimerHeap(), DefinitionRegistry(limits)
    rates = {key if key == "*" else parse_origin(key): rate for key, rate in (rate_limits or {}).items()}
    rate_limiters = OriginRateLimiters(timers, rates)
    async with open_background_nursery() as nursery:
        nursery.start_soon(timers.run)
        scheduler = Scheduler(timers, limits.queued_calls, settle_timeout)
        services = RuntimeServices(
            nursery, timers, scheduler, registry, rate_limiters, limits, dispatch, ordering, visuals
        )
        runtime = LocalRuntime(services, pool, dialogs)
        try:
            await runtime.start(sources, adopt)
            yield runtime
            await runtime.drain(drain)
        finally:
            runtime.stop()
