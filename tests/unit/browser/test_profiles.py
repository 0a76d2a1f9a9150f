"""Temporary profile directories, and the removal of stale ones."""

import fcntl
import os
import stat
import tempfile

import pytest

from webmcp_runtime.browser.profiles import create_profile, remove_stale_profiles


@pytest.fixture(autouse=True)
def temp_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_locked_profile_is_private_and_is_not_removed_as_stale():
    profile = create_profile()
    remove_stale_profiles()
    assert stat.S_IMODE(profile.path.stat().st_mode) == 0o700
    profile.remove()
    assert not profile.path.exists()


def test_create_profile_removed_before_lock_creates_another(temp_directory, monkeypatch):
    def remove_stale_then_lock(descriptor, operation):
        monkeypatch.setattr(fcntl, "flock", flock)
        remove_stale_profiles()
        assert not list(temp_directory.iterdir())
        flock(descriptor, operation)

    flock = fcntl.flock
    monkeypatch.setattr(fcntl, "flock", remove_stale_then_lock)
    profile = create_profile()
    assert list(temp_directory.iterdir()) == [profile.path]
    profile.remove()


def test_remove_stale_profiles_skips_other_names_links_and_owners(temp_directory, monkeypatch):
    similar_name, link, stale_profile = (
        temp_directory / f"webmcp-profile-{suffix}" for suffix in ("notes", "a" * 12, "b" * 12)
    )
    similar_name.mkdir()
    link.symlink_to(similar_name)
    stale_profile.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        remove_stale_profiles()
    assert stale_profile.exists()
    remove_stale_profiles()
    assert set(temp_directory.iterdir()) == {similar_name, link}
