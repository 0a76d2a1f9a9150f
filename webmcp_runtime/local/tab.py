"""A tab whose page this process controls."""

import base64
import math
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, NamedTuple, final

import trio

from webmcp_runtime.api.base_tab import HistoryAction, ImageFormat, Source, list_inputs
from webmcp_runtime.api.catalog import Catalog
from webmcp_runtime.api.deadline import compute_remaining_timeout
from webmcp_runtime.api.session import Session, Tab
from webmcp_runtime.errors import CdpError, WebToolError
from webmcp_runtime.events import EventStream
from webmcp_runtime.injection.manager import CatalogManager
from webmcp_runtime.model.definition import Tool, filter_visible_tools
from webmcp_runtime.model.locator import Control, Locator
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.result import CallResult, Outcome
from webmcp_runtime.model.status import PageError, TabStatus
from webmcp_runtime.page.resolver import QUIET_SECONDS
from webmcp_runtime.scheduler.call import Authorizer, CallOptions
from webmcp_runtime.scheduler.core import Job
from webmcp_runtime.sessions.tab_supervisor import TabSupervisor
from webmcp_runtime.util.origins import get_origin_or_opaque
from webmcp_runtime.util.tasks import compute_backoff

_MAX_RETRY_DELAY_SECONDS = 2.0


class TabRevision(NamedTuple):
    """Compares unequal to an earlier revision if the tab's URL, status or tools have changed."""

    url: str
    safe_url: str | None
    status: TabStatus
    tools_version: int
    has_tools: bool
    no_tools_reason: str | None
    top_origin: str | None
    top_frame: str | None


class UserWait(NamedTuple):
    """A call that waits for the user's ``confirmation`` or ``submit``."""

    job_id: int
    tool_name: str
    waiting_for: str


@final
class LocalTab(Tab):
    """Implements `Tab`. The members that `Tab` lacks are for the service.

    Attributes:
        event_hub: Publishes the tab's events.
    """

    def __init__(self, supervisor: TabSupervisor, session: Session, opener: LocalTab | None) -> None:
        self._supervisor = supervisor
        self._page = page = supervisor.page
        self.id = page.id
        self.session = session
        self.opener = opener
        self.event_hub = page.events
        self._scheduler = page.services.scheduler
        self._state = page.state
        self._frames = page.frames
        self._resolver = page.resolver
        self._catalogs = CatalogManager(page, self)
        if opener is not None:
            for catalog, origin in opener._catalogs.default_origins.items():
                self.attach_catalog(catalog, origin)

    @property
    def url(self) -> str:
        return self._frames.url

    @property
    def safe_url(self) -> str | None:
        return self._frames.safe_url

    @property
    def state(self) -> TabStatus:
        return self._page.status

    async def call(
        self,
        name: str,
        input: object = None,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        frame: str | None = None,
        retries: int = 0,
        digest: str | None = None,
        source: Source = "webmcp",
        call_id: str | None = None,
        settle: bool = True,
        submit: bool = False,
        authorize: Authorizer | None = None,
    ) -> CallResult:
        """As `Tab.call`. ``authorize`` can reject the call once its tool is resolved."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self._page.use_count += 1
        deadline = trio.current_time() + timeout if retries else 0.0
        attempt_count, may_have_run = 0, False
        while True:
            job = Job.for_call(self._scheduler, self._page.call_observer, name, input, timeout)
            if authorize or digest or call_id or source != "webmcp" or submit or not settle:
                job.options = CallOptions(source, call_id, digest, authorize, settle, submit)
            self._resolver.submit(job, frame)
            outcome = (await job.wait())[0]
            if not isinstance(outcome, WebToolError):
                return outcome
            attempt_count += 1
            may_have_run = outcome.may_have_run = may_have_run or outcome.may_have_run
            delay = compute_backoff(attempt_count, _MAX_RETRY_DELAY_SECONDS)
            can_retry = attempt_count <= retries and outcome.retryable and not self.closed
            if not can_retry or trio.current_time() + delay >= deadline:
                raise outcome
            await trio.sleep(delay)
            timeout = max(0.0, deadline - trio.current_time())

    async def call_many(
        self,
        name: str,
        inputs: Iterable[object],
        *,
        timeout: float = DEFAULT_TIMEOUT,
        frame: str | None = None,
        stop_on_error: bool = True,
        settle: bool = True,
        submit: bool = False,
        authorize: Authorizer | None = None,
    ) -> list[Outcome]:
        """As `Tab.call_many`. ``authorize`` can reject the calls once their tool is resolved."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self._page.use_count += 1
        if not (rows := list_inputs(inputs)):
            return []
        observer = self._page.call_observer
        job = Job.for_rows(self._scheduler, observer, name, rows, timeout, stop_on_error=stop_on_error)
        job.options = CallOptions(authorize=authorize, settle=settle, submit=submit)
        self._resolver.submit(job, frame)
        return await job.wait()

    def tools(self, *, from_origins: Iterable[str] | None = None) -> list[Tool]:
        self._raise_if_closed()
        if self._state.failure_reason is not None:
            raise WebToolError("unavailable", f"There are no tools, because {self._state.failure_reason}.")
        tools = [
            tool.to_tool(document.origin)
            for document in self._frames.documents.values()
            for tool in sorted(document.toolset.list_live_tools(), key=lambda tool: tool.definition.name)
        ]
        main = self._frames.main
        if not tools and main is not None and main.no_tools_reason is not None:
            raise WebToolError("unavailable", f"{self.url} has no tools: {main.no_tools_reason}.")
        if from_origins is None:
            return tools
        return filter_visible_tools(main.origin if main else None, tools, from_origins)

    async def wait_for_tool(
        self, name: str, *, timeout: float = DEFAULT_TIMEOUT, frame: str | None = None
    ) -> Tool:
        with trio.move_on_after(timeout):
            await self._state.wait_until(
                lambda: self.closed or self._state.failure_reason or self._resolver.find_tools(name, frame)
            )
        self._raise_if_closed()
        if matches := self._resolver.find_tools(name, frame):
            return matches[0].to_tool(self._frames.documents[matches[0].frame].origin)
        reason = self._resolver.explain_missing_tool(name, frame)
        raise WebToolError("unavailable", f"{name} did not appear within {timeout:g} s: {reason}.")

    async def wait_until_settled(self, *, quiet: float = QUIET_SECONDS, timeout: float = 10) -> list[Tool]:
        called_at = trio.current_time()
        with trio.move_on_after(timeout):
            while not self.closed:
                await self._state.wait_until(lambda: self.closed or self.get_toolset_stable_at() < math.inf)
                await trio.sleep_until(max(called_at, self._state.last_activity_at) + quiet)
                is_loading = self.get_toolset_stable_at() == math.inf
                if not is_loading and trio.current_time() >= self._state.last_activity_at + quiet:
                    break
        return self.tools()

    async def navigate(self, url: str, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        started_at, page, main = trio.current_time(), self._page, self._frames.main
        self._state.clear_failure()
        for callback in page.before_navigation:
            callback(url)
        if main is not None and main.origin != get_origin_or_opaque(url):
            with trio.move_on_after(timeout):
                await page.before_origin_change(main)
        target = await page.wait_for_target(compute_remaining_timeout(timeout, started_at))
        await page.navigator.navigate(target, url, compute_remaining_timeout(timeout, started_at))
        self._state.resets.clear()

    async def add_catalog(self, catalog: Catalog) -> None:
        await self._catalogs.add_catalog(catalog)

    async def locate(self, target: Locator | str) -> list[Control]:
        return await self._catalogs.locate(target)

    def decline(self, call: int | None = None) -> int:
        batches = [batch for batch in self._state.list_waiting_batches() if call in (None, batch.job.id)]
        for batch in batches:
            batch.decline()
        return len(batches)

    async def screenshot(
        self, *, format: ImageFormat = "png", full_page: bool = False, max_pixels: float = math.inf
    ) -> bytes:
        """As `Tab.screenshot`. A full page of more than ``max_pixels`` raises ``too_large``."""
        params: dict[str, Any] = {"format": format, "captureBeyondViewport": full_page}
        with trio.move_on_after(DEFAULT_TIMEOUT):
            if full_page:
                size = (await self.cdp("Page.getLayoutMetrics"))["cssContentSize"]
                if (pixel_count := size["width"] * size["height"]) > max_pixels:
                    problem = f"The page has {pixel_count:,.0f} pixels, and the limit is {max_pixels:,}"
                    raise WebToolError("too_large", f"{problem}. Omit full_page.")
                params["clip"] = size | {"scale": 1}
            return base64.b64decode((await self.cdp("Page.captureScreenshot", params))["data"])
        raise CdpError(f"The page did not render a screenshot within {DEFAULT_TIMEOUT:g} s")

    def errors(self) -> list[PageError]:
        return list(self._state.errors)

    def events(self) -> AbstractAsyncContextManager[EventStream]:
        return self.event_hub.subscribe()

    async def aclose(self) -> None:
        await self._supervisor.aclose()

    def attach_catalog(self, catalog: Catalog, default_origin: str | None) -> None:
        """Add a catalog without waiting. With no ``default_origin``, the next origin that loads is used."""
        self._catalogs.attach_catalog(catalog, default_origin)

    def detach_catalog(self, catalog: Catalog) -> None:
        """Stop following a catalog that has no tools left."""
        self._catalogs.detach_catalog(catalog)

    def restore(self, url: str, *, is_reset: bool) -> None:
        """Load a saved URL as a recovery does: in the background, and again until it succeeds."""
        self._supervisor.restore_url(url, is_reset=is_reset)

    def observe_changes(self, observer: Callable[[], None]) -> Callable[[], None]:
        """Call ``observer`` whenever `get_revision` may have changed. Returns a function that stops this."""
        self._state.observers.append(observer)
        return partial(self._state.observers.remove, observer)

    def get_revision(self) -> TabRevision:
        """Return the values that a client's copy of the tab is built from."""
        main, state = self._frames.main, self._state
        top = (None, None, None) if main is None else (main.no_tools_reason, main.origin, main.frame)
        return TabRevision(self.url, self.safe_url, self.state, state.version, bool(state.tools), *top)

    def get_toolset_stable_at(self) -> float:
        """Return the trio time at which the tool set counts as settled, or infinity while it loads."""
        return self._resolver.get_toolset_stable_at()

    def list_waiting_calls(self) -> list[UserWait]:
        """Return the calls that `decline` would end."""
        return [
            UserWait(batch.job.id, batch.job.name, batch.waiting_for)
            for batch in self._state.list_waiting_batches()
            if batch.waiting_for
        ]

    def has_pending_calls(self) -> bool:
        """Return whether any call is queued or running."""
        return any(self._state.iter_jobs())

    def would_reset(self) -> bool:
        """Return whether restoring the tab at its `safe_url` would be a page reset."""
        return self._state.resets.would_reset(self.safe_url)

    async def wait_until_closed(self) -> None:
        """Return once the tab is closed."""
        await self._state.wait_until(lambda: self.closed)

    async def _traverse_history(self, action: HistoryAction, timeout: float) -> None:
        started_at = trio.current_time()
        target = await self._page.wait_for_target(timeout)
        timeout = compute_remaining_timeout(timeout, started_at)
        if action == "reload":
            await self._page.navigator.reload(target, timeout)
        else:
            await self._page.navigator.traverse_history(target, -1 if action == "back" else 1, timeout)
        self._state.resets.clear()

    async def _send_cdp_command(self, method: str, params: dict[str, Any] | None) -> dict[str, Any]:
        target = await self._page.wait_for_target(DEFAULT_TIMEOUT)
        target.requests.is_shared |= method.startswith("Network.")
        return await target.cdp_session.call(method, params)

    def _list_catalogs(self) -> Iterable[Catalog]:
        return self._catalogs.default_origins

    def _detach_catalog(self, catalog: Catalog) -> None:
        self.detach_catalog(catalog)

    def _raise_if_closed(self) -> None:
        if (reason := self._resolver.close_reason) is not None:
            raise WebToolError("interrupted", f"The tab has no page: {reason}. Open another.")
