"""``webmcp-runtime watch``."""

import time
from functools import partial
from typing import Annotated

from cyclopts import Parameter
from rich.text import Text

from webmcp_runtime import CatalogError, Changes, Event, follow_catalog_file
from webmcp_runtime.cli.errors import CommandError
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, CatalogPath, RuntimeOptions, read_catalog
from webmcp_runtime.cli.output import format_json, print_json, print_status
from webmcp_runtime.cli.tables import console, render_text
from webmcp_runtime.cli.url import PageArgument
from webmcp_runtime.util.tasks import open_background_nursery

_EVENT_COLORS = {"tool.added": "green", "tool.removed": "red", "tool.refused": "red", "tool.present": "cyan"}
_DIGEST_PREFIX_LENGTH = 12


async def run_command(
    url: PageArgument,
    /,
    *,
    json: Annotated[bool, Parameter(help="Print JSON Lines, one event per line.")] = False,
    catalog: CatalogPath = None,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """Print a page's tools, then its events until Ctrl-C. A catalog file is reloaded when it changes."""
    print_event = partial(print_json, single_line=True) if json else _print_event_text
    loaded_catalog = read_catalog(catalog)
    async with options.open_tab(url, loaded_catalog) as tab, tab.events() as events:
        # There is no checkpoint between subscribing and listing, so no change is lost or duplicated.
        for tool in tab.tools():
            data = {"digest": tool.digest}
            event = Event(
                "tool.present", time.time(), tab=tab.id, tool=tool.name, frame=tool.frame, data=data
            )
            print_event(event)
        async with open_background_nursery() as nursery:
            if catalog is not None and loaded_catalog is not None:
                await nursery.start(follow_catalog_file, loaded_catalog, catalog, _print_reload_outcome)
            print_status(f"Watching {tab.url}. Press Ctrl-C to stop.")
            async for event in events:
                print_event(event)
                if event.type == "tab.closed":
                    raise CommandError(f"The tab was closed: {event.data['reason']}.")


def _print_reload_outcome(outcome: Changes | CatalogError) -> None:
    if isinstance(outcome, CatalogError):
        print_status(f"{outcome} The last valid catalog stays in use.")
    else:
        counts = ", ".join(f"{len(ids)} {change}" for change, ids in vars(outcome).items())
        print_status(f"Reloaded the catalog: {counts}.")


def _print_event_text(event: Event) -> None:
    details = [
        f"{key}={value[:_DIGEST_PREFIX_LENGTH] if key == 'digest' else format_json(value)}"
        for key, value in event.data.items()
    ]
    parts = [
        Text(time.strftime("%H:%M:%S", time.localtime(event.time)), "dim"),
        Text(event.type.ljust(13), _EVENT_COLORS.get(event.type, "yellow")),
        render_text(event.tool or "", "bold"),
        render_text(" ".join(details), "dim"),
    ]
    console.print(Text(" ").join(filter(None, parts)), soft_wrap=True)
