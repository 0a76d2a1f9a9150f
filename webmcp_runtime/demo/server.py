"""Serves the demo site on a loopback port."""

import socket

import trio
from hypercorn.config import Config

from webmcp_runtime.net.asgi_server import serve_asgi

from .app import create_app


async def serve_demo(port: int = 0, *, task_status: trio.TaskStatus[str] = trio.TASK_STATUS_IGNORED) -> None:
    """Serve the idea board on 127.0.0.1 until cancelled, and report its URL through `task_status`.

    If `port` is 0, a free port is selected. A port that is in use raises `OSError`. Boards are not persisted.
    """
    config = Config()
    config.errorlog = None
    config.keep_alive_max_requests = 1_000_000
    with socket.create_server(("127.0.0.1", port), backlog=1024) as listener:
        task_status.started(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        await serve_asgi(create_app(), config, listener)
