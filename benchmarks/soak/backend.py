"""The site of the soak test, in its own process. It responds to each line of stdin with its request log."""

import json
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

_PAGE = Path(__file__).with_name("page.html").read_bytes()


class SoakServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), SoakRequestHandler)
        self.action_ids: list[int] = []
        self.wrong_cookie_ids: list[int] = []  # Actions whose cookie did not match their user.


class SoakRequestHandler(BaseHTTPRequestHandler):
    """Uses HTTP/1.0, because a browser automatically resends a request when a reused connection fails."""

    server: SoakServer

    def handle(self) -> None:
        with suppress(ConnectionError):  # Browsers are killed during requests.
            super().handle()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        user = self.headers.get("Cookie", "").removeprefix("user=")
        if url.path == "/action":
            self.server.action_ids.append(int(query["id"]))
            if user != query["user"]:
                self.server.wrong_cookie_ids.append(int(query["id"]))
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Cache-Control", "no-store")
        if url.path == "/login":
            self.send_header("Set-Cookie", f"user=u{int(query['user'][1:])}; HttpOnly")
        self.end_headers()
        self.wfile.write(user.encode() if url.path == "/user" or self.command == "POST" else _PAGE)

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    backend = SoakServer()
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    for _ in sys.stdin:
        request_log = {"action_ids": backend.action_ids, "wrong_cookie_ids": backend.wrong_cookie_ids}
        print(json.dumps({"port": backend.server_port, **request_log}), flush=True)
