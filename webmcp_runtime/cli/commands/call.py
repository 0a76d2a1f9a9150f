"""``webmcp-runtime call``."""

from typing import Annotated

import trio
from cyclopts import Parameter

from webmcp_runtime import WebToolError
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, CatalogPath, RuntimeOptions, read_catalog
from webmcp_runtime.cli.output import format_json, print_json, print_status
from webmcp_runtime.cli.tool_input import read_input
from webmcp_runtime.cli.url import PageArgument
from webmcp_runtime.events import EventStream
from webmcp_runtime.util.tasks import open_background_nursery

_TOOL_WAIT_SECONDS = 3


async def run_command(
    url: PageArgument,
    tool: Annotated[str, Parameter(help="The tool's name.")],
    input: Annotated[str, Parameter(help="A JSON object, @file to read a file, or - to read stdin.")] = "{}",
    /,
    *,
    frame: Annotated[str | None, Parameter(help="The tool's frame: main or an origin.")] = None,
    submit: Annotated[bool, Parameter(help="Submit a form that would otherwise wait for the user.")] = False,
    settle: Annotated[
        bool, Parameter(help="Wait until the page has applied the call.", negative="--no-settle")
    ] = True,
    json: Annotated[bool, Parameter(help="Print every field of the result, or of the error.")] = False,
    catalog: CatalogPath = None,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """Call a tool once, and print its result as JSON."""
    input_value = read_input(input)
    try:
        async with options.open_tab(url, read_catalog(catalog)) as tab, open_background_nursery() as nursery:
            await tab.wait_for_tool(tool, timeout=min(options.timeout, _TOOL_WAIT_SECONDS), frame=frame)
            async with tab.events() as events:
                events_printed = trio.Event()
                nursery.start_soon(_print_events, events, options, events_printed)
                try:
                    result = await tab.call(
                        tool, input_value, timeout=options.timeout, frame=frame, settle=settle, submit=submit
                    )
                finally:
                    # A dialog event can arrive together with the result, so drain the stream.
                    events.close()
                    await events_printed.wait()
    except WebToolError as error:
        if json:
            print_json({"error": error.to_json()})
        raise
    if result.navigated:
        print_status(f"{result.text} The result is the new page's JSON-LD.")
    if result.edited_input:
        print_status(f"The user changed the input in the page: {format_json(result.edited_input)}")
    if settle and options.settle_timeout and not result.settled:
        print_status("The page had not finished applying the call when --settle-timeout expired.")
    print_json(result.to_json() if json else result.value)


async def _print_events(events: EventStream, options: RuntimeOptions, finished: trio.Event) -> None:
    async for event in events:
        if event.type == "call.waiting":
            advice = "" if options.headed or options.connect else " Use --headed to see the page."
            if event.data["waiting_for"] == "submit":
                advice += " Use --submit to submit the form unattended."
            print_status(f"{event.tool} waits up to {options.timeout:g} s for user action.{advice}")
        elif event.type == "dialog":
            action = "Accepted" if event.data["accepted"] else "Dismissed"
            message = format_json(event.data["message"])
            print_status(f"{action} the page's {event.data['kind']} dialog: {message}")
    finished.set()
