"""Extracts a browser's zip archive. `ZipFile.extractall` would drop file modes and symbolic links."""

import os
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from webmcp_runtime.errors import BrowserError


def extract_archive(archive: BinaryIO, directory: Path) -> None:
    """Extract the content of the archive's top-level directory into ``directory``.

    Raises:
        BrowserError: The archive is corrupt, or an entry is outside ``directory``. The caller cleans up.
    """
    try:
        with zipfile.ZipFile(archive) as source:
            _extract_entries(source, directory.resolve())
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BrowserError(f"The download is corrupt or not a zip archive ({error}). Try again.") from error


def _extract_entries(source: zipfile.ZipFile, directory: Path) -> None:
    links = {}
    for entry in source.infolist():
        name = PurePosixPath(entry.filename)
        path = directory.joinpath(*name.parts[1:])
        if name.is_absolute() or ".." in name.parts or not path.resolve().is_relative_to(directory):
            raise _build_traversal_error(entry.filename)
        mode = entry.external_attr >> 16
        if entry.is_dir():
            path.mkdir(parents=True, exist_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(mode):
            path.symlink_to(os.fsdecode(source.read(entry)))
            links[entry.filename] = path
            continue
        with source.open(entry) as content, path.open("wb") as file:
            shutil.copyfileobj(content, file)
        if mode:  # An archive that was created on Windows has no modes.
            path.chmod(mode & 0o755)
    # Check links last, because a later link can change the target of an earlier one.
    for filename, path in links.items():
        if not path.resolve().is_relative_to(directory):
            raise _build_traversal_error(filename)


def _build_traversal_error(filename: str) -> BrowserError:
    return BrowserError(
        f"Nothing was installed: the entry {filename!r} points outside the archive. Use a trusted index."
    )
