"""One connected browser, launched or remote."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import trio

from webmcp_runtime.browser.launch import launch_browser
from webmcp_runtime.browser.process import BrowserProcess
from webmcp_runtime.cdp.connection import CdpSession, Connection
from webmcp_runtime.cdp.messages import TargetInfo
from webmcp_runtime.cdp.pipe import PipeTransport
from webmcp_runtime.cdp.targets import enable_auto_attach, resume_and_detach
from webmcp_runtime.errors import BrowserError, BrowserStartError, CdpError
from webmcp_runtime.net.transport import Transport
from webmcp_runtime.util.tasks import open_background_nursery
lazy from webmcp_runtime.net.websocket import open_websocket

_RESPONSE_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class LaunchOptions:
    """How to launch a browser."""

    binary: Path
    headless: bool
    args: Sequence[str]


@dataclass(frozen=True)
class ConnectOptions:
    """How to connect to a remote browser."""

    endpoint: str
    headers: Mapping[str, str]


type BrowserSource = LaunchOptions | ConnectOptions
type PageHandler = Callable[[CdpSession, TargetInfo], None]
type PageHandlerFactory = Callable[[BrowserInstance], PageHandler]


class BrowserObserver(Protocol):
    """Receives the lifecycle events of the browser that hosts a session."""

    def on_browser_lost(self, reason: str) -> None: ...

    def on_browser_retiring(self, reason: str, *, force: bool) -> None: ...


class BrowserInstance:
    """A connected browser. It passes each new page to the handler of the page's browser context.

    Attributes:
        page_handlers: The handler for new pages, by browser context id.
        owned_context_ids: The contexts that the runtime created and has not disposed of.
        retirement_reason: Why the browser accepts no more sessions, or None if it is not retiring.
        is_migration_forced: Whether its sessions must migrate even if they are not ``movable``.
        ended: Set when the browser is lost, or is retiring and has no sessions.
    """

    def __init__(
        self, source: BrowserSource, cdp_session: CdpSession, process: BrowserProcess | None
    ) -> None:
        self.id = f"bro_{secrets.token_hex(4)}"
        self.source = source
        self.endpoint = source.endpoint if isinstance(source, ConnectOptions) else ""
        self.cdp_session = cdp_session
        self.process = process
        self.product = ""
        self.started_at = trio.current_time()
        self.memory_bytes: int | None = None
        self.page_handlers: dict[str, PageHandler] = {}
        self.owned_context_ids: set[str] = set()
        self.sessions: set[BrowserObserver] = set()
        self.retirement_reason: str | None = None
        self.is_migration_forced = False
        self.ended = trio.Event()
        self._default_page_handler: PageHandler | None = None
        cdp_session.on_close = self._on_close

    @property
    def is_connected(self) -> bool:
        return self.cdp_session.close_reason is None

    @property
    def is_accepting(self) -> bool:
        return self.retirement_reason is None and self.is_connected

    async def call_shielded(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """Call a command that creates a resource. It is shielded, because cancellation would leak the id."""
        with trio.move_on_after(_RESPONSE_TIMEOUT_SECONDS, shield=True):
            return await self.cdp_session.call(method, params)
        raise CdpError(f"{method} timed out after {_RESPONSE_TIMEOUT_SECONDS} s")

    async def fetch_context_ids(self) -> list[str]:
        """Return the id of every browser context except the default one."""
        return list((await self.cdp_session.call("Target.getBrowserContexts"))["browserContextIds"])

    async def initialize(
        self, create_handler: PageHandlerFactory | None, stale_context_ids: Sequence[str]
    ) -> None:
        """Dispose of stale contexts, start attaching to pages, and wait for the browser to respond."""
        for context_id in stale_context_ids:
            with suppress(CdpError):
                await self.cdp_session.call("Target.disposeBrowserContext", {"browserContextId": context_id})
        # Do not pause a remote browser's new pages. If the connection stalled, they would never resume,
        # and no client of that browser could open a page.
        enable_auto_attach(self.cdp_session, "page", self._on_page, pause=self.process is not None)
        if create_handler is not None and self.process is None:
            self._default_page_handler = create_handler(self)
        self.product = (await self.cdp_session.call("Browser.getVersion"))["product"]

    def _on_page(self, cdp_session: CdpSession, info: TargetInfo) -> None:
        handler = self.page_handlers.get(info.browser_context_id or "", self._default_page_handler)
        if handler is None:
            resume_and_detach(self.cdp_session, cdp_session)
        else:
            handler(cdp_session, info)

    def _on_close(self, reason: str) -> None:
        self.ended.set()
        for session in list(self.sessions):
            session.on_browser_lost(reason)


@asynccontextmanager
async def open_browser_instance(
    source: BrowserSource,
    has_single_pending_call: Callable[[], bool],
    create_handler: PageHandlerFactory | None,
    stale_context_ids: Sequence[str],
) -> AsyncIterator[BrowserInstance]:
    """Launch or connect to a browser, and stop a launched one on exit. Raises ``BrowserError``.

    ``create_handler`` creates the handler for the pages of a remote browser's other contexts.
    ``stale_context_ids`` are the runtime's contexts that a previous connection may have left open.
    """
    async with (
        _open_transport(source, has_single_pending_call) as (transport, process),
        open_background_nursery() as nursery,
    ):
        connection = Connection(transport)
        nursery.start_soon(connection.run)
        browser = BrowserInstance(source, connection.browser_session, process)
        try:
            with trio.fail_after(_RESPONSE_TIMEOUT_SECONDS):
                await browser.initialize(create_handler, stale_context_ids)
        except CdpError, trio.TooSlowError:
            raise await _build_startup_error(source, process) from None
        yield browser


@asynccontextmanager
async def _open_transport(
    source: BrowserSource, has_single_pending_call: Callable[[], bool]
) -> AsyncIterator[tuple[Transport, BrowserProcess | None]]:
    if isinstance(source, ConnectOptions):
        async with open_websocket(source.endpoint, source.headers) as transport:
            yield transport, None
        return
    async with launch_browser(source.binary, headless=source.headless, args=source.args) as process:
        if isinstance(process.endpoint, str):
            async with open_websocket(process.endpoint, {}) as transport:
                yield transport, process
        else:
            yield PipeTransport(process.endpoint, has_single_pending_call), process


async def _build_startup_error(source: BrowserSource, process: BrowserProcess | None) -> BrowserError:
    if process is None or isinstance(source, ConnectOptions):
        return BrowserError("The WebSocket opened, but no browser responded on it. Check the address.")
    problem = f"did not respond within {_RESPONSE_TIMEOUT_SECONDS} s"
    with trio.move_on_after(2):
        problem = f"exited with status {await process.wait()} while starting"
    return BrowserStartError(f"{source.binary} {problem}.", process.get_stderr_tail())
