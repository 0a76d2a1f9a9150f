"""Selects the browser binary to launch."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from webmcp_runtime.errors import BrowserError

BROWSER_VARIABLE = "WEBMCP_RUNTIME_BROWSER"

_SHELL_NAMES = ("chromium-headless-shell", "chrome-headless-shell")
_FULL_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")


def find_browser(setting: str | os.PathLike[str] | None = None, *, headless: bool = True) -> Path:
    """Return the absolute path of the browser to launch.

    The search order is ``setting`` (a path, or a name on PATH), ``WEBMCP_RUNTIME_BROWSER``, the downloads of
    ``install-browser``, PATH, and the platform's standard paths. Within each of the last three, the smaller
    headless shell has priority if ``headless`` is true, and is skipped otherwise.

    Raises:
        BrowserError: No browser was found, or the configured one is unusable, which never causes a fallback.
    """
    if setting:
        return _resolve_configured_browser(os.fspath(setting), "The browser setting", headless=headless)
    if variable := os.environ.get(BROWSER_VARIABLE):
        return _resolve_configured_browser(variable, BROWSER_VARIABLE, headless=headless)
    for candidate in (*_iter_downloaded_binaries(), *_SHELL_NAMES, *_FULL_NAMES, *_list_standard_paths()):
        path = _find_executable(candidate)
        if path and (headless or not _is_headless_shell(path)):
            return path
    kind, flag = ("Chromium or Chrome", "") if headless else ("browser that can show a window", " --full")
    raise BrowserError(
        f"Found no {kind}. Run `webmcp-runtime install-browser{flag}`, "
        f"or set {BROWSER_VARIABLE} to the path of one."
    )


def get_cache_directory() -> Path:
    """Return the directory of this user's downloaded browsers, each in ``<product>-<version>/``."""
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    # Path.expanduser raises for a container user without a home directory, who can still use PATH.
    return Path(os.path.expanduser(base), "webmcp-runtime", "browsers")  # noqa: PTH111


def get_product_name(*, full: bool) -> str:
    """Return the Chrome for Testing name of the full browser or the headless shell."""
    return "chrome" if full else "chrome-headless-shell"


def get_binary_path(directory: Path, *, full: bool) -> Path:
    """Return the path of the executable in an extracted Chrome for Testing download."""
    if full and sys.platform == "darwin":
        return directory / "Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing"
    return directory / (get_product_name(full=full) + (".exe" if sys.platform == "win32" else ""))


def _resolve_configured_browser(value: str, source: str, *, headless: bool) -> Path:
    path = _find_executable(value)
    if path is None:
        raise BrowserError(
            f"{source} is {value!r}, which is neither an executable file nor a program on PATH. "
            "Correct it, or remove it to use an installed browser."
        )
    if not headless and _is_headless_shell(path):
        raise BrowserError(
            f"{source} is {value!r}, a headless shell, which cannot show a window. "
            "Use a full Chromium or Chrome, or run headless."
        )
    return path


def _find_executable(candidate: str) -> Path | None:
    found = shutil.which(os.path.expanduser(candidate))  # noqa: PTH111
    # Do not resolve links: a launcher such as snap's selects the program by the name in argv[0].
    return Path(found).absolute() if found else None


def _is_headless_shell(path: Path) -> bool:
    return any("headless-shell" in name.replace("_", "-") for name in (path.name, path.resolve().name))


def _iter_downloaded_binaries() -> Iterator[str]:
    """Yield headless shells before full browsers, each in descending order of version."""
    for full in (False, True):
        # A service's user often cannot read the home directory that it inherited. glob then yields nothing.
        directories = get_cache_directory().glob(f"{get_product_name(full=full)}-[0-9]*")
        for directory in sorted(directories, key=_parse_version, reverse=True):
            yield str(get_binary_path(directory, full=full))


def _parse_version(directory: Path) -> list[int]:
    return [int(part) for part in directory.name.rpartition("-")[2].split(".") if part.isdecimal()]


def _list_standard_paths() -> list[str]:
    if sys.platform == "win32":
        return [
            rf"{root}\{vendor}\Application\chrome.exe"
            for vendor in (r"Google\Chrome", "Chromium", r"Google\Chrome SxS")
            for name in ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")
            if (root := os.environ.get(name))
        ]
    if sys.platform == "darwin":
        return [
            f"{root}/{app}.app/Contents/MacOS/{app}"
            for app in ("Google Chrome", "Chromium", "Google Chrome Canary")
            for root in ("/Applications", "~/Applications")
        ]
    return [
        *(f"/usr/bin/{name}" for name in (*_SHELL_NAMES, *_FULL_NAMES)),
        "/opt/google/chrome/chrome",
        "/snap/bin/chromium",
    ]
