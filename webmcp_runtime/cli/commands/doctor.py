"""``webmcp-runtime doctor``."""

import platform
import re
import sys
from dataclasses import replace

from webmcp_runtime import Runtime
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.cli.check_list import CheckList
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, RuntimeOptions
from webmcp_runtime.cli.output import JsonFlag
from webmcp_runtime.demo import serve_demo
from webmcp_runtime.errors import BrowserError, BrowserStartError, CdpError, NavigationError, WebToolError
from webmcp_runtime.util.tasks import open_background_nursery

_MIN_CHROMIUM_VERSION = 150
_INSTALL_FIX = "Run `webmcp-runtime install-browser`, or select another browser with --browser."

# Patterns in the stderr of a browser that failed to start, and their fixes. The first match applies.
_STARTUP_FIXES = {
    r"error while loading shared libraries": (
        "Install the system libraries that the browser needs: `ldd` on its binary marks each missing one "
        '"not found". Your distribution\'s chromium package depends on all of them.'
    ),
    r"Missing X server|\$DISPLAY": "No display is available. Omit --headed, or run under xvfb-run.",
    r"(?i)sandbox|namespace": (
        "The browser's sandbox cannot start. Install chromium-sandbox, or allow unprivileged user "
        "namespaces (in AppArmor, or the container's seccomp profile). For trusted pages only, "
        "--browser-arg=--no-sandbox disables the sandbox."
    ),
}


async def run_command(*, json: JsonFlag = False, options: RuntimeOptions = DEFAULT_OPTIONS) -> None:
    """Check Python, the browser, and WebMCP on a local page. Print a fix for each failed check."""
    checks = CheckList(json=json)
    # An unsupported Python version cannot import this package, so this check only reports the version.
    checks.add("Python", f"{platform.python_version()} at {sys.executable}")
    try:
        if not options.connect:
            checks.add("Browser", str(find_browser(options.browser, headless=not options.headed)))
    except BrowserError as error:
        checks.add("Browser", str(error), ok=False, fix=_INSTALL_FIX)
    else:
        await _check_browser(checks, options)
    checks.print_outcome("All checks passed. Try `webmcp-runtime demo`.")


async def _check_browser(checks: CheckList, options: RuntimeOptions) -> None:
    try:
        async with open_background_nursery() as nursery:
            url = await nursery.start(serve_demo)
            async with replace(options, dispatch="auto").open_runtime() as runtime:
                await _check_version(checks, runtime, options)
                await _check_lane(checks, runtime, "direct", url, options)
            async with replace(options, dispatch="native").open_runtime() as runtime:
                await _check_lane(checks, runtime, "native", url, options)
    except BrowserStartError as error:
        fixes = (fix for pattern, fix in _STARTUP_FIXES.items() if re.search(pattern, error.output))
        checks.add("Start", error.detail, ok=False, fix=next(fixes, _INSTALL_FIX))
    except (BrowserError, CdpError, NavigationError) as error:
        fix = "Check the --connect URL, and that the browser is running." if options.connect else _INSTALL_FIX
        checks.add("Start", str(error), ok=False, fix=fix)


async def _check_version(checks: CheckList, runtime: Runtime, options: RuntimeOptions) -> None:
    async with await runtime.open_tab(timeout=options.timeout) as tab:
        product = (await tab.cdp("Browser.getVersion"))["product"]
    checks.add("Start", "The browser responded and opened a tab.")
    major_version = re.search(r"/(\d+)", product)
    is_supported = major_version is not None and int(major_version[1]) >= _MIN_CHROMIUM_VERSION
    fix = f"WebMCP requires Chromium {_MIN_CHROMIUM_VERSION} or later. {_INSTALL_FIX}"
    checks.add("Version", product, ok=is_supported, fix=fix)


async def _check_lane(
    checks: CheckList, runtime: Runtime, lane: str, url: str, options: RuntimeOptions
) -> None:
    name = f"{lane.capitalize()} lane"
    fix = f"Remove any --browser-arg or policy that disables WebMCP or blocks 127.0.0.1. {_INSTALL_FIX}"
    if options.connect:
        fix = "The browser must run with --enable-features=WebMCP, and reach this machine's 127.0.0.1."
    try:
        tab = await runtime.open_tab(url, timeout=options.timeout)
        result = await tab.call("board_summary", timeout=options.timeout)
        tool = await tab.wait_for_tool("board_summary", timeout=options.timeout)
    except (WebToolError, NavigationError) as error:
        checks.add(name, str(error), ok=False, fix=fix)
    else:
        detail = f"A local page's tool returned {result.text} on the {tool.lane} lane."
        checks.add(name, detail, ok=tool.lane == lane, fix=fix)
