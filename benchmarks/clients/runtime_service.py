"""The runtime's service, in its own process and with its audit log enabled.

Run as a module, this file serves a bare echo route, which is the baseline of the `http` case.
"""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from benchmarks.clients.worker import JobConfig, Workload, delegate_job
from benchmarks.process import CLIENTS_DIRECTORY, NODE, start_worker
from webmcp_runtime import Runtime, connect_runtime
from webmcp_runtime.net.asgi_server import serve_asgi
from webmcp_runtime.service.app import build_server_config
from webmcp_runtime.service.config import Config

_OPERATOR_KEY = secrets.token_hex(16)


@contextmanager
def _start_server(job: JobConfig) -> Iterator[str]:
    """Start the service or the echo server, and yield its URL."""
    flags = [f"--browser={job['browser']}", *(f"--browser-arg={arg}" for arg in job["browser_args"])]
    arguments = [__name__] if job["interface"] == "echo" else ["webmcp_runtime", "serve", "--port=0", *flags]
    environment = os.environ | {"WEBMCP_RUNTIME_KEY": _OPERATOR_KEY}
    with subprocess.Popen(
        [sys.executable, "-m", *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as process:
        assert process.stdout is not None
        try:
            yield process.stdout.readline().split()[-1].decode()
        finally:
            process.terminate()


@asynccontextmanager
async def connect_job_runtime(job: JobConfig) -> AsyncIterator[Runtime]:
    with _start_server(job) as url:
        async with connect_runtime(url, _OPERATOR_KEY) as runtime:
            yield runtime


@asynccontextmanager
async def open_http_workload(job: JobConfig) -> AsyncIterator[Workload]:
    command = [NODE, CLIENTS_DIRECTORY / "http.js"]
    with _start_server(job) as url, start_worker("The HTTP client", command) as worker:
        yield delegate_job(worker, job | {"service_url": url, "key": _OPERATOR_KEY})


async def _serve_echo() -> None:
    async def echo_body(request: Request) -> Response:
        return Response(await request.body(), media_type="application/json")

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    app: Any = Router([Route("/v1/tabs/{tab}/calls", echo_body, methods=["POST"])])
    await serve_asgi(app, build_server_config(Config()), listener)


if __name__ == "__main__":
    trio.run(_serve_echo)
