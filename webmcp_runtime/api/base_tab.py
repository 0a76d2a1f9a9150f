"""The part of a tab's interface that does not refer to sessions or catalogs."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Self, overload

from webmcp_runtime.events import EventStream
from webmcp_runtime.model.definition import Tool
from webmcp_runtime.model.locator import Control, Locator
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.result import CallResult, Outcome
from webmcp_runtime.model.status import PageError, TabStatus

Source = Literal["webmcp", "chat", "devtools", "test"]
type HistoryAction = Literal["reload", "back", "forward"]
type ImageFormat = Literal["png", "jpeg", "webp"]


class BaseTab(ABC):
    """One page and its frames. A defined tool's ``ctx.tab`` has this type, and `Tab` extends it.

    A tab is an async context manager that closes it on exit. All times are in seconds.

    Attributes:
        id: Identifies the tab in events and over HTTP. It stays the same after a recovery.
    """

    id: str

    def __repr__(self) -> str:
        return f"<Tab {self.id} {self.url!r}>"

    @property
    @abstractmethod
    def url(self) -> str:
        """The URL of the top document."""

    @property
    @abstractmethod
    def safe_url(self) -> str | None:
        """The URL that a recovery would load: the last one whose loading repeats no action, if any."""

    @property
    @abstractmethod
    def state(self) -> TabStatus:
        """The tab's status, which is a string. Navigating a ``failed`` tab makes it usable again."""

    @property
    def closed(self) -> bool:
        """Whether the tab is closed."""
        return self.state is TabStatus.CLOSED

    @abstractmethod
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
    ) -> CallResult:
        """Call a tool once, after the calls to it that were submitted earlier.

        Cancelling the calling task aborts the ``signal`` that the tool received.

        Args:
            name: The tool's name.
            input: A JSON object, as a dict, dataclass, msgspec struct or pydantic model. None means ``{}``.
            timeout: The limit for the whole call, including its time in the queue and any retries.
            frame: A tool's ``frame``, an origin or ``"main"``. Required if several frames have the tool.
            retries: How many times to repeat the call after an error that is ``retryable``.
            digest: Call the tool only if its signature has this digest.
            source: Passed to a defined tool as ``ctx.source``.
            call_id: Passed to a defined tool as ``ctx.tool_call_id``.
            settle: Unless the tool is read-only, return only once the page has applied the call.
            submit: Submit a form that lacks ``toolautosubmit``, instead of waiting for the user.

        Returns:
            The tool's value, with the call's timing and its effects on the tab's URL and tools.

        Raises:
            WebToolError: The call has no result. Its ``may_have_run`` says whether the tool could have run.
        """

    @abstractmethod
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
    ) -> list[Outcome]:
        """Call a tool once for each input, in order.

        Args:
            name: The tool's name.
            inputs: One input for each call, as for `call`.
            timeout: The limit for each input, counted from when the previous one ends.
            frame: As for `call`.
            stop_on_error: After the first error, end the remaining inputs as ``cancelled`` without a call.
            settle: As for `call`.
            submit: As for `call`.

        Returns:
            A `CallResult` or a `WebToolError` for each input.

        Raises:
            TypeError: ``inputs`` is a single dict or string.
        """

    @abstractmethod
    def tools(self, *, from_origins: Iterable[str] | None = None) -> list[Tool]:
        """Return the current tools: the top frame's first, and each frame's sorted by name.

        Args:
            from_origins: Return only what the top document would get from ``getTools({fromOrigins})``: the
                tools of its own origin, and those that one of these origins exposes to it.

        Raises:
            WebToolError: The tab is closed, or its page cannot have tools. The message gives the cause.
        """

    @abstractmethod
    async def wait_for_tool(
        self, name: str, *, timeout: float = DEFAULT_TIMEOUT, frame: str | None = None
    ) -> Tool:
        """Return the tool named ``name`` as soon as it can be called.

        Args:
            name: The tool's name.
            timeout: The limit for the wait.
            frame: As for `call`.

        Raises:
            WebToolError: ``unavailable`` if ``timeout`` expires, or ``interrupted`` if the tab closes.
        """

    @abstractmethod
    async def wait_until_settled(self, *, quiet: float = 0.5, timeout: float = 10) -> list[Tool]:
        """Return `tools` once the page has loaded and its tools have stopped changing.

        Args:
            quiet: How long the tools must stay unchanged, counted from no earlier than this call.
            timeout: When this expires, the tools are returned as they are.

        Raises:
            WebToolError: As for `tools`.
        """

    @abstractmethod
    async def navigate(self, url: str, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Load ``url``, and return once its tools are known. Calls in the old document end ``interrupted``.

        Args:
            url: An absolute URL.
            timeout: The limit for the navigation.

        Raises:
            NavigationError: The page did not load.
        """

    async def reload(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Reload the page. ``timeout`` and the errors are those of `navigate`."""
        await self._traverse_history("reload", timeout)

    async def back(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Go to the previous history entry. ``timeout`` and the errors are those of `navigate`."""
        await self._traverse_history("back", timeout)

    async def forward(self, *, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Go to the next history entry. ``timeout`` and the errors are those of `navigate`."""
        await self._traverse_history("forward", timeout)

    @abstractmethod
    async def locate(self, target: Locator | str) -> list[Control]:
        """Return the visible, enabled controls of the top frame that match ``target``.

        Args:
            target: A `Locator` or a CSS selector.

        Raises:
            WebToolError: The tab has no document.
        """

    @abstractmethod
    def decline(self, call: int | None = None) -> int:
        """End the calls that wait for the user's confirmation or submission as ``cancelled``.

        Args:
            call: Decline only the call with this id, from its ``call.waiting`` event.

        Returns:
            The number of calls that were declined.
        """

    @abstractmethod
    async def screenshot(self, *, format: ImageFormat = "png", full_page: bool = False) -> bytes:
        """Return an image of the page.

        Args:
            format: ``png``, ``jpeg`` or ``webp``.
            full_page: Capture the whole page instead of the viewport.

        Raises:
            CdpError: The page could not be captured.
        """

    @abstractmethod
    def errors(self) -> list[PageError]:
        """Return the page's last 50 uncaught exceptions and console errors, oldest first."""

    @abstractmethod
    def events(self) -> AbstractAsyncContextManager[EventStream]:
        """Return a context manager that yields this tab's events from its entry until its exit."""

    @overload
    async def cdp(self, method: str, params: dict[str, Any] | None = None) -> dict[str, Any]: ...

    @overload
    async def cdp[T](self, method: Generator[Any, Any, T]) -> T: ...

    async def cdp(self, method: str | Generator[Any, Any, Any], params: dict[str, Any] | None = None) -> Any:
        """Send a CDP command to the page. Through a service, this requires the operator's key.

        Args:
            method: The command's name, or a PyCDP-style generator.
            params: The parameters of a named command.

        Returns:
            The command's result, or the generator's return value.

        Raises:
            CdpError: The browser rejected the command.
        """
        if isinstance(method, str):
            return await self._send_cdp_command(method, params)
        result = None
        while True:
            try:
                request = method.send(result)
            except StopIteration as stop:
                return stop.value
            result = await self._send_cdp_command(request["method"], request.get("params"))

    @abstractmethod
    async def aclose(self) -> None:
        """Close the tab. Its calls end ``interrupted``."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @abstractmethod
    async def _traverse_history(self, action: HistoryAction, timeout: float) -> None: ...

    @abstractmethod
    async def _send_cdp_command(self, method: str, params: dict[str, Any] | None) -> dict[str, Any]: ...


def list_inputs(inputs: Iterable[object]) -> list[object]:
    """Return the ``inputs`` of ``call_many`` as a list."""
    if isinstance(inputs, dict | str):
        raise TypeError(f"call_many takes a list of inputs, not a {type(inputs).__name__}.")
    return list(inputs)
