"""Downloads Chrome for Testing into the user's cache directory."""

import http.client
import io
import json
import platform
import re
import shutil
import tempfile
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from webmcp_runtime.browser.archive import extract_archive
from webmcp_runtime.browser.find import (
    BROWSER_VARIABLE,
    get_binary_path,
    get_cache_directory,
    get_product_name,
)
from webmcp_runtime.errors import BrowserError

DEFAULT_INDEX_URL = (
    "https://googlechromelabs.github.io/chrome-for-testing/last-known-good-versions-with-downloads.json"
)

_READ_TIMEOUT_SECONDS = 60.0

# The index lists which of these platforms have a build.
_PLATFORMS = {
    ("Linux", "x86_64"): "linux64",
    ("Linux", "aarch64"): "linux-arm64",
    ("Darwin", "x86_64"): "mac-x64",
    ("Darwin", "arm64"): "mac-arm64",
    ("Windows", "x86"): "win32",
    ("Windows", "AMD64"): "win64",
    ("Windows", "ARM64"): "win64",  # Windows on Arm emulates x64.
}


def download_browser(index_url: str, *, full: bool, report: Callable[[str], None]) -> Path:
    """Install the index's stable version atomically, unless it is already installed. Return its binary."""
    product = get_product_name(full=full)
    version, url = _find_stable_download(index_url, product)
    directory = get_cache_directory() / f"{product}-{version}"
    binary = get_binary_path(directory, full=full)
    if binary.exists():
        return binary
    report(f"Downloading {product} {version}")
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        # Extract next to the destination, because a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as work_directory:
            extracted = Path(work_directory, "extracted")
            with Path(work_directory, "browser.zip").open("w+b") as archive:
                _download_to_file(url, archive)
                extract_archive(archive, extracted)
            if not get_binary_path(extracted, full=full).is_file():
                raise BrowserError(
                    f"The archive at {url} contains no {binary.name}. Check the index's links."
                )
            try:
                extracted.rename(directory)
            except OSError:
                if not binary.exists():  # Otherwise a concurrent installation finished first.
                    raise
    except OSError as error:
        raise BrowserError(
            f"Could not write {directory}: {error}. Check the free space and permissions, "
            "remove that directory if it exists, and try again."
        ) from error
    return binary


def _find_stable_download(index_url: str, product: str) -> tuple[str, str]:
    """Return the stable version of ``product`` and the URL of its archive for this platform."""
    body = io.BytesIO()
    _download_to_file(index_url, body)
    try:
        stable = json.loads(body.getvalue())["channels"]["Stable"]
        version = stable["version"]
        urls = {entry["platform"]: str(entry["url"]) for entry in stable["downloads"][product]}
        if not re.fullmatch(r"[0-9]+(\.[0-9]+)*", version):  # It becomes part of a path.
            raise ValueError(f"{version!r} is not a version")
    except (ValueError, KeyError, TypeError) as error:
        raise BrowserError(
            f"{index_url} is not a Chrome for Testing index with a stable {product} "
            f"({type(error).__name__}: {error}). Use a last-known-good-versions-with-downloads.json."
        ) from error
    system, machine = platform.system(), platform.machine()
    if (name := _PLATFORMS.get((system, machine))) not in urls:
        raise BrowserError(
            f"Chrome for Testing has no {product} for {system} on {machine}. Install Chromium with your "
            f"system's package manager, and set {BROWSER_VARIABLE} if it is not on PATH."
        )
    return version, urls[name]


def _download_to_file(url: str, file: BinaryIO) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_READ_TIMEOUT_SECONDS) as response:
            shutil.copyfileobj(response, file)
            expected_bytes = int(response.headers.get("Content-Length", 0))
    except (OSError, ValueError, http.client.HTTPException) as error:
        if isinstance(error, urllib.error.HTTPError):
            error.close()
        raise BrowserError(
            f"Could not download {url}: {error}. Check the address and the network, and try again."
        ) from error
    # A chunked read does not raise an exception if the body is truncated.
    if file.tell() < expected_bytes:
        raise BrowserError(f"{url} was truncated after {file.tell()} of {expected_bytes} bytes. Try again.")
