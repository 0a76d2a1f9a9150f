"""``webmcp-runtime install-browser``."""

from typing import Annotated

from cyclopts import Parameter

from webmcp_runtime.browser.install import install_browser
from webmcp_runtime.cli.output import JsonFlag, escape_control_characters, print_json, print_status


def run_command(
    *,
    full: Annotated[bool, Parameter(help="Install a browser that can show a window, for --headed.")] = False,
    index_url: Annotated[str | None, Parameter(help="Download from this Chrome for Testing index.")] = None,
    json: JsonFlag = False,
) -> None:
    """Install a browser and print its path: Debian's package on Debian, Chrome for Testing elsewhere."""
    path = str(install_browser(full=full, index_url=index_url, report=print_status))
    print_status("Installed. Run `webmcp-runtime doctor` to check it.")
    if json:
        print_json({"path": path})
    else:
        print(escape_control_characters(path), flush=True)
