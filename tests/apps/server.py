"""Runs backend.mjs for one app, and reads the state that it keeps for each session."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.request import ProxyHandler, build_opener

import trio

from tests.apps.build import APPS_DIRECTORY, build_app

PRODUCTS = {product["id"]: product for product in json.loads((APPS_DIRECTORY / "products.json").read_bytes())}

_OPENER = build_opener(ProxyHandler({}))


@dataclass(frozen=True)
class AppServer:
    origin: str

    def get_url(self, session: str = "default", path: str = "/") -> str:
        """Return a URL that loads `path` and sets the cookie of the backend session named `session`."""
        return f"{self.origin}{path}?session={session}"

    async def fetch_state(self, session: str = "default") -> dict[str, Any]:
        """Return the session's `cart` (a list of lines) and `orders`, without the configured latency."""

        def fetch() -> dict[str, Any]:
            with _OPENER.open(f"{self.origin}/state/{session}") as response:
                return json.load(response)

        return await trio.to_thread.run_sync(fetch)


@contextmanager
def serve_app(
    name: str, *, latency: float = 0, jitter: float = 0, seed: int = 0, production: bool = False
) -> Iterator[AppServer]:
    """Build the app and serve it on a loopback port.

    Each API request and script is delayed by `latency` seconds plus up to `jitter` seconds. The jitter
    depends only on `seed`, the session and the request's index in that session.
    """
    assets = str(build_app(name, production=production))
    settings = json.dumps({"assets": assets, "latency": latency, "jitter": jitter, "seed": seed})
    command = ["node", APPS_DIRECTORY / "backend.mjs", settings]
    # The backend exits when its stdin closes, so it cannot outlive this process.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if not (port := process.stdout.readline()):
            raise RuntimeError(f"The backend of {name} exited with status {process.wait()}.")
        yield AppServer(f"http://127.0.0.1:{int(port)}")
