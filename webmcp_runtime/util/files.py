"""Size-limited file reads and atomic file writes. Both block."""

import os
import tempfile
from pathlib import Path


class FileTooLargeError(ValueError):
    """A file exceeds its size limit. The message does not name the file."""


def read_limited_bytes(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    """Return the file's content. Raises ``FileTooLargeError`` if it exceeds ``max_bytes``, or ``OSError``."""
    if Path(path).stat().st_size > max_bytes:
        raise FileTooLargeError(f"it exceeds the limit of {max_bytes / 2**20:g} MiB")
    return Path(path).read_bytes()


def write_atomically(path: str | os.PathLike[str], content: bytes, *, mode: int = 0o666) -> None:
    """Replace the file at ``path``, or leave it unchanged and raise ``OSError``.

    Symbolic links are followed. The new file's permissions are ``mode`` without the bits of the umask.
    """
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as directory:
        temporary_path = Path(directory, "content")
        temporary_path.touch(mode)
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
