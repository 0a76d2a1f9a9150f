"""Installs a browser: Debian's package on Debian, and Chrome for Testing elsewhere."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from webmcp_runtime.browser.download import DEFAULT_INDEX_URL, download_browser
from webmcp_runtime.errors import BrowserError

INDEX_VARIABLE = "WEBMCP_RUNTIME_BROWSER_INDEX"

_STDERR = 2


def install_browser(
    *, full: bool = False, index_url: str | None = None, report: Callable[[str], None] = lambda line: None
) -> Path:
    """Install the current stable browser, and return its executable. Blocks.

    Args:
        full: Install a browser that can show a window, not the smaller headless shell.
        index_url: A Chrome for Testing index, by default ``WEBMCP_RUNTIME_BROWSER_INDEX``. Setting it
            selects the download on Debian too.
        report: Called with a line of text before each slow step. apt's own output goes to stderr.

    Raises:
        BrowserError: The browser could not be installed.
    """
    index_url = index_url or os.environ.get(INDEX_VARIABLE)
    if not index_url and _is_debian():
        return _install_package("chromium" if full else "chromium-headless-shell", report)
    return download_browser(index_url or DEFAULT_INDEX_URL, full=full, report=report)


def _is_debian() -> bool:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return False
    family = [release["ID"], *release.get("ID_LIKE", "").split()]
    # Ubuntu has no headless shell, and its chromium package only installs a snap.
    return "debian" in family and "ubuntu" not in family


def _install_package(package: str, report: Callable[[str], None]) -> Path:
    is_root = sys.platform != "win32" and os.geteuid() == 0
    sudo = ["sudo"] if not is_root and shutil.which("sudo") else []
    # sudo resets the environment, so the variable that disables prompts must follow it.
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get"]
    for step in (["update"], ["install", "--yes", "--no-install-recommends", package]):
        command_line = shlex.join([*sudo, "apt-get", *step])
        report(f"Running {command_line}")
        if status := subprocess.run([*apt, *step], stdout=_STDERR, check=False).returncode:
            advice = "Fix the reported error" if is_root or sudo else "Run this again as root"
            raise BrowserError(
                f"`{command_line}` failed with status {status}. {advice}, or download Chrome for Testing "
                f"by setting {INDEX_VARIABLE}={DEFAULT_INDEX_URL}"
            )
    return Path(shutil.which(package) or f"/usr/bin/{package}")
