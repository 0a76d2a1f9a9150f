"""A loopback web server for test pages, and the helpers that those pages share."""

import itertools
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trio

# Nothing but loopback resolves. The .test names give tests more sites, and insecure ones.
BROWSER_ARGS = [
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
]

PRELUDE = """<!doctype html><meta charset=utf-8><script>
const register = (name, execute, more, options) =>
  document.modelContext.registerTool({name, description: name, execute, ...more}, options);
const log = [], barriers = {};
const getBarrier = name => barriers[name] ??= Promise.withResolvers();
const releaseBarrier = name => getBarrier(name).resolve();
const waitForBarrier = name => getBarrier(name).promise;
const waitForever = () => new Promise(() => {});
const sleep = ms => new Promise(resolve => setTimeout(resolve, ms));
const hang = () => (releaseBarrier("started"), waitForever());
</script>"""


class Site:
    """Serves what tests add. `requests` lists each request's method and path."""

    def __init__(self):
        self.requests = []
        self.routes = {}
        self._barriers = defaultdict(threading.Event)
        self._numbers = itertools.count()
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                site.requests.append((self.command, self.path))
                route = site.routes.get(self.path.partition("?")[0]) or site.routes.get("*")
                status, headers, body = route(self) if route else (404, {}, "not found")
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for name, value in {"Content-Type": "text/html; charset=utf-8", **headers}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

        self._server = Server(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.origin = f"http://127.0.0.1:{self.port}"
        self.other_origin = f"http://localhost:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def page(self, script="", body="", *, path=None, origin=None, headers=None, status=200, blocked_by=None):
        """Add a page and return its URL. With `blocked_by`, it is not served until that barrier is released."""
        path = path or f"/page{next(self._numbers)}"

        def route(_):
            if blocked_by:
                self._barriers[f"reached {blocked_by}"].set()
                self._barriers[blocked_by].wait()
            return status, headers or {}, "" if status == 204 else f"{PRELUDE}{body}<script>{script}</script>"

        if blocked_by:
            self._barriers[blocked_by], self._barriers[f"reached {blocked_by}"]
        self.routes[path] = route
        return (origin or self.origin) + path

    async def wait_for_request(self, barrier):
        await trio.to_thread.run_sync(self._barriers[f"reached {barrier}"].wait, abandon_on_cancel=True)

    def release(self, barrier):
        self._barriers[barrier].set()

    def close(self):
        for barrier in self._barriers.values():
            barrier.set()
        self._server.shutdown()
        self._server.server_close()
