"""Size-limited reads and atomic writes."""

import errno
import os

import pytest

from webmcp_runtime.util.files import FileTooLargeError, read_limited_bytes, write_atomically


def test_read_limited_bytes_rejects_only_file_above_limit(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"1234")
    assert read_limited_bytes(path, 4) == b"1234"
    with pytest.raises(FileTooLargeError):
        read_limited_bytes(path, 3)


def test_write_atomically_through_link_replaces_target_with_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    link.symlink_to(target)
    write_atomically(link, b"new", mode=0o600)
    assert (target.read_bytes(), target.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)


def test_write_atomically_failed_write_leaves_only_original_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(path, b"new")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
