"""Installing a browser from a loopback server and with a fake apt-get."""

import io
import json
import os
import platform
import stat
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.executables import write_executable
from webmcp_runtime.browser.find import find_browser, get_binary_path, get_cache_directory
from webmcp_runtime.browser.install import install_browser
from webmcp_runtime.errors import BrowserError

EXECUTABLE_MODE = stat.S_IFREG | 0o755
FILE_MODE = stat.S_IFREG | 0o644
SYMLINK_MODE = stat.S_IFLNK | 0o777
SHELL_ENTRY = ("top/chrome-headless-shell", EXECUTABLE_MODE, "#!/bin/sh\n")


def build_zip(*entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, mode, content in entries:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, content)
    return buffer.getvalue()


class MirrorServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MirrorHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.requests = []
        self.omitted_bytes = 0

    def publish(self, archive, *, version="156.0.1.2", product="chrome-headless-shell"):
        downloads = [
            {"platform": "win64", "url": f"{self.url}/other.zip"},
            {"platform": "linux64", "url": f"{self.url}/browser.zip"},
        ]
        index = {"channels": {"Stable": {"version": version, "downloads": {product: downloads}}}}
        self.files = {"/index.json": json.dumps(index).encode(), "/browser.zip": archive}


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        omitted_bytes = self.server.omitted_bytes if self.path.endswith(".zip") else 0
        self.wfile.write(body[: len(body) - omitted_bytes])


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """Use an empty home directory, and return a server that also replaces the default index."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.delenv("WEBMCP_RUNTIME_BROWSER", raising=False)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with MirrorServer() as server:
        monkeypatch.setenv("WEBMCP_RUNTIME_BROWSER_INDEX", f"{server.url}/index.json")
        monkeypatch.setattr("webmcp_runtime.browser.install.DEFAULT_INDEX_URL", f"{server.url}/index.json")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def add_program(tmp_path, monkeypatch):
    """Simulate Debian with only `env` on PATH, and return a function that adds a script to PATH."""
    directory = tmp_path / "bin"
    directory.mkdir()
    (directory / "env").symlink_to("/usr/bin/env")
    monkeypatch.setenv("PATH", str(directory))
    monkeypatch.delenv("WEBMCP_RUNTIME_BROWSER_INDEX")
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "debian"})

    return lambda name, script="": write_executable(directory / name, script)


def test_download_preserves_modes_and_links_and_is_found(mirror):
    mirror.publish(
        build_zip(SHELL_ENTRY, ("top/v1/data.pak", FILE_MODE, "data"), ("top/current", SYMLINK_MODE, "v1"))
    )
    binary = install_browser()
    assert binary.stat().st_mode == EXECUTABLE_MODE
    assert (binary.parent / "current").is_symlink()
    assert (binary.parent / "current/data.pak").stat().st_mode == FILE_MODE
    assert list(get_cache_directory().iterdir()) == [binary.parent]
    assert find_browser() == binary


def test_full_download_is_selected_when_not_headless(mirror):
    mirror.publish(build_zip(SHELL_ENTRY))
    shell = install_browser()
    name = get_binary_path(get_cache_directory(), full=True).relative_to(get_cache_directory())
    mirror.publish(build_zip((f"top/{name}", EXECUTABLE_MODE, "")), product="chrome")
    full = install_browser(full=True)
    assert (find_browser(), find_browser(headless=False)) == (shell, full)


def test_installed_version_is_not_downloaded_again(mirror):
    mirror.publish(build_zip(SHELL_ENTRY))
    assert install_browser() == install_browser()
    assert mirror.requests.count("/browser.zip") == 1


def test_find_browser_with_several_downloads_selects_newest(mirror):
    for version in ("99.0.0.1", "156.0.10.1", "156.0.9.1"):
        mirror.publish(build_zip(SHELL_ENTRY), version=version)
        install_browser()
    assert find_browser().parent.name == "chrome-headless-shell-156.0.10.1"


def test_concurrent_installs_return_same_binary(mirror):
    mirror.publish(build_zip(SHELL_ENTRY))
    concurrent_results = []
    assert [
        install_browser(report=lambda line: concurrent_results.append(install_browser()))
    ] == concurrent_results
    assert mirror.requests.count("/browser.zip") == 2


@pytest.mark.parametrize(
    "entries",
    [
        [("top/../../../escaped", FILE_MODE, "x")],
        [("{home}/escaped", FILE_MODE, "x")],
        [("top/link", SYMLINK_MODE, "../../escaped")],
        [("top/link", SYMLINK_MODE, "{home}"), ("top/link/escaped", FILE_MODE, "x")],
        [("top/link", SYMLINK_MODE, "{home}/escaped"), ("top/./link", FILE_MODE, "x")],
        [("top/first", SYMLINK_MODE, "second/.."), ("top/second", SYMLINK_MODE, ".")],
    ],
)
def test_archive_with_path_traversal_is_rejected(mirror, tmp_path, entries):
    entries = [(name.format(home=tmp_path), mode, text.format(home=tmp_path)) for name, mode, text in entries]
    mirror.publish(build_zip(SHELL_ENTRY, *entries))
    with pytest.raises(BrowserError, match="points outside"):
        install_browser()
    assert not list(tmp_path.rglob("escaped"))
    assert not list(get_cache_directory().iterdir())


@pytest.mark.parametrize(
    ("archive", "omitted_bytes", "message"),
    [
        (build_zip(SHELL_ENTRY), 10, "truncated after"),
        (b"<html>Sign in</html>", 0, "not a zip archive"),
        (build_zip(SHELL_ENTRY).replace(b"/bin/sh", b"/bin/xx"), 0, "corrupt"),
        (build_zip(("top/README", FILE_MODE, "")), 0, "contains no chrome-headless-shell"),
        (None, 0, "404"),
    ],
    ids=["truncated", "not-zip", "corrupt", "no-binary", "missing"],
)
def test_invalid_download_installs_nothing(mirror, archive, omitted_bytes, message):
    mirror.publish(archive)
    mirror.omitted_bytes = omitted_bytes
    with pytest.raises(BrowserError, match=message):
        install_browser()
    assert not list(get_cache_directory().iterdir())


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"channels": {}}'])
def test_invalid_index_error_includes_url(mirror, body):
    mirror.files["/custom.json"] = body
    with pytest.raises(BrowserError, match=r"custom\.json is not a Chrome for Testing index"):
        install_browser(index_url=f"{mirror.url}/custom.json")


def test_index_version_with_path_separator_is_rejected(mirror):
    mirror.publish(build_zip(SHELL_ENTRY), version="1/../../elsewhere")
    with pytest.raises(BrowserError, match="is not a version"):
        install_browser()


@pytest.mark.parametrize("machine", ["riscv64", "aarch64"])
def test_unsupported_platform_error_includes_platform(mirror, monkeypatch, machine):
    mirror.publish(build_zip(SHELL_ENTRY))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(BrowserError, match=f"for Linux on {machine}"):
        install_browser()


@pytest.mark.parametrize(
    ("user_id", "full", "prefix", "package"),
    [(0, False, "", "chromium-headless-shell"), (1000, True, "sudo ", "chromium")],
)
def test_install_on_debian_updates_then_installs_package(
    add_program, monkeypatch, capfd, user_id, full, prefix, package
):
    add_program("apt-get", 'echo apt-get "$@"')
    add_program("sudo", 'printf "sudo "; exec "$@"')
    binary = add_program(package)
    monkeypatch.setattr(os, "geteuid", lambda: user_id)
    assert install_browser(full=full) == binary
    assert capfd.readouterr() == (
        "",
        f"{prefix}apt-get update\n{prefix}apt-get install --yes --no-install-recommends {package}\n",
    )


def test_apt_failure_without_sudo_suggests_root(add_program, monkeypatch):
    add_program("apt-get", "exit 100")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(
        BrowserError, match=r"`apt-get update` failed with status 100\. Run this again as root"
    ):
        install_browser()


def test_install_on_ubuntu_downloads_archive(add_program, mirror, monkeypatch):
    monkeypatch.setattr(platform, "freedesktop_os_release", lambda: {"ID": "ubuntu", "ID_LIKE": "debian"})
    mirror.publish(build_zip(SHELL_ENTRY))
    assert install_browser().is_relative_to(get_cache_directory())
