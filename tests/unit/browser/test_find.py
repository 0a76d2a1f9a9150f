"""The search order for a browser binary."""

import pytest

from tests.support.executables import write_executable
from webmcp_runtime.browser import find
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.errors import BrowserError


@pytest.fixture
def bin_directory(tmp_path, monkeypatch):
    """Return the only directory in which a browser can be found."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("WEBMCP_RUNTIME_BROWSER", raising=False)
    monkeypatch.setattr(find, "_list_standard_paths", list)
    return tmp_path / "bin"


def test_find_browser_prefers_setting_then_variable_then_path(bin_directory, monkeypatch):
    from_path, from_variable, from_setting = (
        write_executable(bin_directory / name) for name in ("chromium", "other", "custom")
    )
    assert find_browser() == from_path
    monkeypatch.setenv("WEBMCP_RUNTIME_BROWSER", str(from_variable))
    assert find_browser() == from_variable
    assert find_browser("custom") == find_browser(from_setting) == from_setting


def test_find_browser_selects_headless_shell_only_when_headless(bin_directory):
    shell = write_executable(bin_directory / "chromium-headless-shell")
    with pytest.raises(BrowserError, match="install-browser --full"):
        find_browser(headless=False)
    with pytest.raises(BrowserError, match="cannot show a window"):
        find_browser(shell, headless=False)
    full = write_executable(bin_directory / "chromium")
    assert (find_browser(), find_browser(headless=False)) == (shell, full)


def test_find_browser_invalid_setting_raises_without_fallback(bin_directory, monkeypatch):
    write_executable(bin_directory / "chromium")
    with pytest.raises(BrowserError, match="setting is 'chromuim'"):
        find_browser("chromuim")
    monkeypatch.setenv("WEBMCP_RUNTIME_BROWSER", str(bin_directory))
    with pytest.raises(BrowserError, match=r"WEBMCP_RUNTIME_BROWSER is '.*bin'"):
        find_browser()


def test_find_browser_without_browser_suggests_install_command(bin_directory):
    with pytest.raises(BrowserError, match=r"webmcp-runtime install-browser.*WEBMCP_RUNTIME_BROWSER"):
        find_browser()
