"""The options that all commands with a local runtime share."""

import math
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from webmcp_runtime import Catalog, CatalogError, Runtime, Tab, load_catalog, open_runtime
from webmcp_runtime.cli.errors import UsageError, convert_errors
from webmcp_runtime.cli.url import resolve_page_url
from webmcp_runtime.model.options import DEFAULT_SETTLE_TIMEOUT, DEFAULT_TIMEOUT, Dispatch, Ordering
from webmcp_runtime.util.tasks import open_background_nursery
lazy from webmcp_runtime.cli.verbose import configure_logging, log_events

_HEADER_LINE = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([ -~]*)", re.ASCII)

BrowserArguments = Annotated[
    list[str] | None, Parameter(help="A flag for the browser. Can be repeated.", allow_leading_hyphen=True)
]
CatalogPath = Annotated[Path | None, Parameter(help="A TOML or JSON file of tools to add to the page.")]


@Parameter(name="*", group=Group("Runtime options", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """A command declares these flags with the parameter ``options: RuntimeOptions = DEFAULT_OPTIONS``."""

    browser: Annotated[
        str | None,
        Parameter(help="The browser to start. By default WEBMCP_RUNTIME_BROWSER, or an installed one."),
    ] = None
    connect: Annotated[str | None, Parameter(help="Use the running browser at this DevTools URL.")] = None
    connect_header: Annotated[
        list[str] | None, Parameter(help="A header for --connect, as 'Name: value'. Can be repeated.")
    ] = None
    dispatch: Annotated[Dispatch, Parameter(help="With native, use only CDP's WebMCP domain.")] = "auto"
    ordering: Annotated[Ordering, Parameter(help="Keep calls in order for each tool or each tab.")] = "tool"
    headed: Annotated[bool, Parameter(help="Show the browser's window.")] = False
    visuals: Annotated[bool, Parameter(help="Show each call with a cursor, for use with --headed.")] = False
    browser_arg: BrowserArguments = None
    # None means that the flag is absent, in which case `load` uses the scenario's timeout.
    explicit_timeout: Annotated[
        float | None, Parameter(name="--timeout", help="Seconds for a page load or a call. By default 30.")
    ] = None
    settle_timeout: Annotated[
        float, Parameter(help="Maximum seconds that a call waits for the page to apply it.")
    ] = DEFAULT_SETTLE_TIMEOUT
    verbose: Annotated[bool, Parameter(help="Log the runtime's events on stderr.", alias="-v")] = False

    def __post_init__(self) -> None:
        if not 0 < self.timeout < math.inf:
            raise UsageError(f"--timeout must be finite and greater than 0 seconds, got {self.timeout:g}.")
        if not 0 <= self.settle_timeout < math.inf:
            raise UsageError(f"--settle-timeout must be at least 0 seconds, got {self.settle_timeout:g}.")
        if self.connect and (self.browser or self.headed or self.browser_arg):
            raise UsageError("--connect cannot be combined with --browser, --headed or --browser-arg.")
        if self.connect_header and not self.connect:
            raise UsageError("--connect-header requires --connect.")

    @property
    def timeout(self) -> float:
        return DEFAULT_TIMEOUT if self.explicit_timeout is None else self.explicit_timeout

    def build_runtime_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that `open_runtime` and the service's `Config` share."""
        return {
            "browser": self.browser,
            "browser_args": self.browser_arg or [],
            "headless": not self.headed,
            "dispatch": self.dispatch,
            "ordering": self.ordering,
            "settle_timeout": self.settle_timeout,
            "visuals": self.visuals,
        }

    @asynccontextmanager
    async def open_runtime(self) -> AsyncIterator[Runtime]:
        if self.verbose:
            configure_logging()
        headers = dict(map(_parse_header, self.connect_header or ()))
        async with (
            open_runtime(
                **self.build_runtime_arguments(), connect=self.connect, connect_headers=headers
            ) as runtime,
            open_background_nursery() as nursery,
        ):
            if self.verbose:
                await nursery.start(log_events, runtime)
            yield runtime

    @asynccontextmanager
    async def open_tab(self, page: str, catalog: Catalog | None = None) -> AsyncIterator[Tab]:
        """Open a runtime, and one tab with ``page``, which is a `PageArgument`."""
        url = resolve_page_url(page)
        async with self.open_runtime() as runtime:
            yield await runtime.open_tab(url, catalog=catalog, timeout=self.timeout)


DEFAULT_OPTIONS = RuntimeOptions()


def read_catalog(path: Path | None) -> Catalog | None:
    with convert_errors(CatalogError):
        return None if path is None else load_catalog(path)


def _parse_header(text: str) -> tuple[str, str]:
    if (match := _HEADER_LINE.fullmatch(text)) is None:
        # The message omits the value, because it usually contains a credential.
        raise UsageError("--connect-header must have the form 'Name: value', in ASCII and on one line.")
    return match[1], match[2].rstrip()
