"""Serves the pages of the stress test on loopback, and collects their logs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import override

import msgspec

from benchmarks.stress.records import TabLogs
from webmcp_runtime import CdpError, NavigationError, Tab

TOOL_NAMES = ("a", "b", "c", "d")

_HEAD = b"<!doctype html><meta charset=utf-8><link rel=icon href=data:,>"
_TOOLS_PAGE = b"%b<script>%b</script>" % (_HEAD, Path(__file__).with_name("page.js").read_bytes())
_LOGS_PAGE = b"""%b<script>function collectLogs() {
  const logKeys = Object.keys(sessionStorage).filter((key) => key.startsWith("log "));
  const documents = logKeys.map((key) => JSON.parse(sessionStorage[key]));
  const documentCount = Number(sessionStorage.documentCount ?? 0);
  sessionStorage.clear();
  return JSON.stringify({ document_count: documentCount, documents });
}</script>""" % (_HEAD,)
_MAX_COLLECT_ATTEMPTS = 5


class _PageHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with suppress(ConnectionError):  # A later navigation can abort this request.
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(_TOOLS_PAGE if self.path.startswith("/tools") else _LOGS_PAGE)

    @override
    def log_message(self, format: str, *args: object) -> None:
        pass


class _PageServer(ThreadingHTTPServer):
    request_queue_size = 512


@contextmanager
def serve_site() -> Iterator[str]:
    """Serve the pages, and yield their origin."""
    with _PageServer(("127.0.0.1", 0), _PageHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def collect_logs(tab: Tab, origin: str) -> TabLogs:
    """Navigate `tab` to a page without tools, which finalizes the logs, and remove them from its storage."""
    for _ in range(_MAX_COLLECT_ATTEMPTS):
        try:
            await tab.navigate(f"{origin}/logs")
            result = (await tab.cdp("Runtime.evaluate", {"expression": "collectLogs()"}))["result"]
        except (NavigationError, CdpError) as error:  # The page may have started its own navigation.
            last_error = str(error)
            continue
        if result["type"] == "string":
            return msgspec.json.decode(result["value"], type=TabLogs)
        last_error = f"The tab is at {tab.url}."
    raise NavigationError(f"Cannot load {origin}/logs in {_MAX_COLLECT_ATTEMPTS} attempts. {last_error}")
