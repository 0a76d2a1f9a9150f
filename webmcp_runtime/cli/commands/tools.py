"""``webmcp-runtime tools``."""

from webmcp_runtime.cli.options import DEFAULT_OPTIONS, CatalogPath, RuntimeOptions, read_catalog
from webmcp_runtime.cli.output import JsonFlag, print_json, print_status
from webmcp_runtime.cli.url import PageArgument, raise_for_http_status
lazy from webmcp_runtime.cli.tables import console, print_tools_heading, render_tool_table

# If a page's tools never stop changing, they are listed after this time.
_MAX_SETTLE_SECONDS = 10


async def run_command(
    url: PageArgument,
    /,
    *,
    json: JsonFlag = False,
    catalog: CatalogPath = None,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """List a page's tools, once they have stopped changing."""
    async with options.open_tab(url, read_catalog(catalog)) as tab:
        tools = await tab.wait_until_settled(timeout=min(options.timeout, _MAX_SETTLE_SECONDS))
        url = tab.url
        if not tools:
            await raise_for_http_status(tab)
            print_status(f"{url} has no tools. To see late registrations, use `webmcp-runtime watch`.")
    if json:
        print_json(tools)
    elif tools:
        print_tools_heading(len(tools), url)
        console.print()
        console.print(render_tool_table(tools))
