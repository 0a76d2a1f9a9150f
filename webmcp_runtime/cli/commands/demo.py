"""``webmcp-runtime demo``."""

import os
from typing import Annotated

import trio
from cyclopts import Parameter
from cyclopts.validators import Number
from rich.text import Text

from webmcp_runtime import Runtime, Tab, WebToolError
from webmcp_runtime.cli.check_list import CheckList
from webmcp_runtime.cli.errors import CommandError
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, RuntimeOptions
from webmcp_runtime.cli.output import JsonFlag, format_count, format_json, print_status
from webmcp_runtime.cli.tables import list_hint_labels, print_grid, render_text
from webmcp_runtime.demo import serve_demo
from webmcp_runtime.util.tasks import open_background_nursery

_WRITES_PER_TAB = 25
_READS_PER_TAB = 250
_TITLE_PREFIX = "Numbered idea"
_OPEN_CONCURRENCY = 8


async def run_command(
    *,
    tabs: Annotated[int, Parameter(help="The number of tabs to open.", validator=Number(gte=1, lte=500))] = 6,
    serve: Annotated[bool, Parameter(help="Only serve the site, and print its URL.")] = False,
    port: Annotated[
        int, Parameter(help="The site's port. 0 selects a free port.", validator=Number(gte=0, lte=65535))
    ] = 0,
    json: JsonFlag = False,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """Open a bundled idea board in several tabs, call its tools, and verify that calls run in order."""
    async with open_background_nursery() as nursery:
        try:
            url = await nursery.start(serve_demo, port)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise CommandError(f"Could not serve on port {port}: {reason}. Choose another --port.") from None
        if serve:
            print(format_json({"url": url}) if json else url, flush=True)
            print_status(f"Serving until Ctrl-C. In another terminal, try: webmcp-runtime tools {url}")
            await trio.sleep_forever()
        await _run_checks(url, tabs, options, json=json)


async def _run_checks(url: str, tab_count: int, options: RuntimeOptions, *, json: bool) -> None:
    checks = CheckList(json=json)
    async with options.open_runtime() as runtime:
        checks.print_heading(f"Opening an idea board in {format_count(tab_count, 'isolated tab')}")
        tabs = await _open_tabs(runtime, url, tab_count, options.timeout)
        tools, statistics = tabs[0].tools(), runtime.statistics()
        for tool in [] if json else tools:
            title, hints = render_text(tool.title or tool.description), ", ".join(list_hint_labels(tool))
            print_grid([[Text(), render_text(tool.name, "cyan"), title, Text(hints, "yellow")]], (4, 15, 30))
        checks.print_heading(f"Testing tools ({statistics.tools} live, {statistics.definitions} distinct)")
        await _check_single_calls(checks, tabs[0], options.timeout)
        checks.print_heading("Submitting concurrent calls in every tab")
        rates = await _check_concurrent_calls(checks, tabs, options.timeout)
    next_step = "Next: `webmcp-runtime demo --serve`, then `tools`, `call` or `watch` on its URL."
    json_fields = {"tabs": len(tabs), "tools": [tool.name for tool in tools], "calls_per_second": rates}
    checks.print_outcome(next_step, "Run `webmcp-runtime doctor`.", **json_fields)


async def _open_tabs(runtime: Runtime, url: str, tab_count: int, timeout: float) -> list[Tab]:
    limiter = trio.CapacityLimiter(_OPEN_CONCURRENCY)

    async def open_tab() -> None:
        async with limiter:
            tab = await runtime.open_tab(url, timeout=timeout)
            tab.tools()  # Raises immediately if the browser does not support WebMCP.
            await tab.wait_for_tool("pick_colour", timeout=timeout)

    async with trio.open_nursery() as nursery:
        for _ in range(tab_count):
            nursery.start_soon(open_tab)
    return list(runtime.tabs)


async def _check_single_calls(checks: CheckList, tab: Tab, timeout: float) -> None:
    async def check_call(name: str, tool: str, input: dict[str, object], **expected: object) -> object:
        """Record whether the result has the ``expected`` fields, and return its ``id``."""
        value = (await tab.call(tool, input, timeout=timeout)).value
        actual = {key: value.get(key) for key in expected}
        checks.add(name, f"{tool} returned {format_json(actual)}", ok=actual == expected)
        return value.get("id")

    idea_id = await check_call("Script tool", "add_idea", {"title": "Paint a mural"}, title="Paint a mural")
    comment = {"idea": idea_id, "text": "Count me in"}
    await check_call("Form tool", "add_comment", comment, text="Count me in", comments=1)
    await check_call("Cross-origin", "pick_colour", {"colour": "teal"}, colour="teal")

    try:
        await tab.call("vote", {"id": "first"}, timeout=timeout)
    except WebToolError as error:
        checks.add("Invalid input", error.message, ok=error.code == "invalid_input")
    else:
        checks.add("Invalid input", "vote accepted an id that is not a number", ok=False)

    with trio.move_on_after(0.2) as cancel_scope:
        await tab.call("brainstorm", {"topic": "murals", "seconds": 60}, timeout=timeout)
    next_result = await tab.call("brainstorm", {"topic": "murals", "seconds": 0}, timeout=timeout)
    is_unblocked = cancel_scope.cancelled_caught and bool(next_result.value["suggestions"])
    checks.add("Cancellation", "a 60 s brainstorm was cancelled, and the next call returned", ok=is_unblocked)

    was_absent = all(tool.name != "undo_clear" for tool in tab.tools())
    cleared = (await tab.call("clear_board", timeout=timeout)).value["cleared"]
    await tab.wait_for_tool("undo_clear", timeout=timeout)
    restored = (await tab.call("undo_clear", timeout=timeout)).value["restored"]
    is_removed = await _wait_until_removed(tab, "undo_clear", timeout)
    outcome = "was removed" if is_removed else "was not removed"
    detail = f"undo_clear was added, restored {restored} of {cleared} ideas, and {outcome}"
    checks.add("Dynamic tool", detail, ok=was_absent and restored == cleared and is_removed)


async def _wait_until_removed(tab: Tab, tool_name: str, timeout: float) -> bool:
    with trio.move_on_after(timeout):
        async with tab.events() as events:
            while any(tool.name == tool_name for tool in tab.tools()):
                await anext(events)
        return True
    return False


async def _check_concurrent_calls(checks: CheckList, tabs: list[Tab], timeout: float) -> dict[str, float]:
    """Check throughput and call order, and return the calls per second by tool name."""
    titles: dict[Tab, list[str]] = {tab: [] for tab in tabs}

    async def add_idea(tab: Tab) -> None:
        # trio starts tasks in arbitrary order, so number each call at the moment of its submission.
        titles[tab].append(title := f"{_TITLE_PREFIX} {len(titles[tab]) + 1}")
        await tab.call("add_idea", {"title": title}, timeout=timeout)

    async def read_summary(tab: Tab) -> None:
        await tab.call("board_summary", timeout=timeout)

    rates = {}
    for name, tool, call_tool, calls_per_tab, route in (
        ("Writes", "add_idea", add_idea, _WRITES_PER_TAB, "through the site's server"),
        ("Reads", "board_summary", read_summary, _READS_PER_TAB, "from the page's memory"),
    ):
        started_at = trio.current_time()
        async with trio.open_nursery() as nursery:
            for tab in tabs * calls_per_tab:
                nursery.start_soon(call_tool, tab)
        call_count = len(tabs) * calls_per_tab
        rates[tool] = call_count / (trio.current_time() - started_at)
        checks.add(name, f"{call_count:,} calls {route}, {rates[tool]:,.0f} per second")
    ordered_count = sum([await has_ideas_in_order(tab, titles[tab], timeout) for tab in tabs])
    detail = f"{ordered_count} of {len(tabs)} boards received {_WRITES_PER_TAB} ideas exactly once, in order"
    checks.add("Order", detail, ok=ordered_count == len(tabs))
    return rates


async def has_ideas_in_order(tab: Tab, titles: list[str], timeout: float) -> bool:
    """Return whether the numbered ideas on the board's server are exactly ``titles``, in that order."""
    result = await tab.call("list_ideas", {"query": _TITLE_PREFIX}, timeout=timeout)
    return [idea["title"] for idea in result.value["ideas"]] == titles
