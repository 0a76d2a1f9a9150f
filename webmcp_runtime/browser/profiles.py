"""Temporary profile directories, each with a lock that the OS releases when its runtime exits.

All of these functions block.
"""

import os
import re
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# Strict enough that no directory of the user's is mistaken for a stale profile.
_PROFILE_NAME = re.compile(r"webmcp-profile-[0-9a-f]{12}")


@dataclass(frozen=True)
class Profile:
    """A directory that this process locks until it calls `remove` or exits."""

    path: Path
    _lock_descriptor: int

    def remove(self) -> None:
        """Delete the directory. `remove_stale_profiles` later retries any file that cannot be deleted."""
        _remove_singleton_socket(self.path)
        # Unlock last, or a runtime that has just created this directory could lock it during the removal.
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock_descriptor)
        if sys.platform == "win32":  # On Windows, the open lock file can prevent the removal.
            shutil.rmtree(self.path, ignore_errors=True)


def create_profile() -> Profile:
    """Create and lock an empty directory that only this user can open."""
    while True:
        path = Path(tempfile.gettempdir(), f"webmcp-profile-{os.urandom(6).hex()}")
        path.mkdir(mode=0o700)
        # Until it is locked, the directory looks stale. If another runtime removes it, create a new one.
        with suppress(BlockingIOError, FileExistsError, FileNotFoundError):
            return Profile(path, _acquire_lock(path))


def remove_stale_profiles() -> None:
    """Delete this user's profile directories that no running process has locked."""
    for path in Path(tempfile.gettempdir()).glob("webmcp-profile-*"):
        with suppress(OSError):  # It is locked, or another process has just removed it.
            if _PROFILE_NAME.fullmatch(path.name) and _is_owned_directory(path):
                Profile(path, _acquire_lock(path)).remove()


def _is_owned_directory(path: Path) -> bool:
    status = path.lstat()
    # On Windows each user has a separate temporary directory.
    return stat.S_ISDIR(status.st_mode) and (sys.platform == "win32" or status.st_uid == os.geteuid())


def _remove_singleton_socket(profile: Path) -> None:
    """Remove the separate temporary directory for a socket, which a killed full Chromium leaves behind."""
    with suppress(OSError):
        directory = (profile / "SingletonSocket").readlink().parent
        for name in ("SingletonSocket", "SingletonCookie"):
            (directory / name).unlink(missing_ok=True)
        directory.rmdir()


if sys.platform == "win32":

    def _acquire_lock(path: Path) -> int:
        # Windows deletes an O_TEMPORARY file when its process exits, so the file's existence is the lock.
        return os.open(path / "runtime.lock", os.O_CREAT | os.O_EXCL | os.O_RDWR | os.O_TEMPORARY)

else:
    import fcntl

    def _acquire_lock(path: Path) -> int:
        # Locking the directory itself also keeps systemd-tmpfiles from ageing out a long-lived profile.
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.lstat()  # It may have been removed between the two calls above.
        except OSError:
            os.close(descriptor)
            raise
        return descriptor
