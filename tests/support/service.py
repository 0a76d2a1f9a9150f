"""The service, in the test's process or as a subprocess, and an HTTP client for it."""

import json
import os
import random
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
import trio
import trio_websocket

from tests.site import BROWSER_ARGS
from webmcp_runtime import Pool
from webmcp_runtime.service.app import serve
from webmcp_runtime.service.config import Config

OPERATOR_KEY = "the-operators-key"
CATALOG = {"tools": [{"id": "get_path", "description": "d", "execute": "() => location.pathname"}]}
APPEND_SCRIPT = 'register("append", ({index}) => index === undefined ? log : void log.push(index))'


def start_service(**settings):
    """Return an async context manager that yields a listening `Service`."""
    defaults = {"port": 0, "browser_args": BROWSER_ARGS, "pool": Pool(warm=0), "drain": 0}
    return serve(Config(**defaults | settings), OPERATOR_KEY)


@contextmanager
def run_service_process(
    *args, port=0, stderr=None, module="webmcp_runtime", process_group=None, **environment
):
    """Run the `serve` command, and yield its process with an added `url` attribute."""
    flags = [f"--browser-arg={arg}" for arg in BROWSER_ARGS]
    command = [sys.executable, "-m", module, "serve", f"--port={port}", *flags, *args]
    environment = os.environ | {"WEBMCP_RUNTIME_KEY": OPERATOR_KEY} | environment
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        env=environment,
        process_group=process_group,
    ) as process:
        try:
            process.url = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.kill()


class ApiClient:
    """Sends HTTP requests with one credential."""

    def __init__(self, client, credential):
        self.client = client
        self.credential = credential

    def with_credential(self, credential):
        return ApiClient(self.client, credential)

    async def send_request(self, method, path, json=None, headers=None, **options):
        authorization = {"Authorization": f"Bearer {self.credential}"} if self.credential else {}
        headers = authorization | (headers or {})
        return await self.client.request(method, path, json=json, headers=headers, **options)

    async def fetch_json(self, method, path, json=None, **options):
        """Send a request that must succeed, and return the decoded body."""
        response = await self.send_request(method, path, json, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def fetch_error(self, method, path, json=None, **options):
        """Send a request that must fail, and return the error's fields with the HTTP `status`."""
        response = await self.send_request(method, path, json, **options)
        assert not response.is_success, response.text
        return {"status": response.status_code, **response.json()["error"]}

    async def open_session(self, url, **options):
        """Return a new session and the URL path of its tab."""
        session = await self.fetch_json("POST", "/v1/sessions", {"url": url, **options})
        return session, f"/v1/tabs/{session['tabs'][0]['id']}"

    async def create_tenant(self, site, **options):
        """Return a client for a new tenant whose pages can reach `site`."""
        key = await self.fetch_json("POST", "/v1/keys", {"name": "t", "egress": [site.origin], **options})
        return self.with_credential(key["secret"])


@asynccontextmanager
async def open_api_client(service):
    async with httpx2.AsyncClient(base_url=service.url, timeout=60, trust_env=False, verify=False) as client:
        yield ApiClient(client, OPERATOR_KEY)


async def wait_for_readiness(api, status):
    """Poll /readyz until it responds with `status`, and return the body."""
    while (response := await api.send_request("GET", "/readyz")).status_code != status:
        await trio.sleep(0.05)
    return response.json()


def get_viewer_token(session):
    return session["viewer_url"].partition("#")[2]


def build_call(tool, input=None, **options):
    return {"tool": tool, "input": input, **options}


@asynccontextmanager
async def open_sse_stream(api, query=""):
    """Subscribe to /v1/events, and yield a function that reads events through the first of the given types."""
    async with await trio.open_tcp_stream("127.0.0.1", api.client.base_url.port) as stream:
        headers = f"Host: localhost\r\nAuthorization: Bearer {api.credential}\r\n"
        await stream.send_all(f"GET /v1/events{query} HTTP/1.0\r\n{headers}\r\n".encode())
        buffer = b""

        async def read_message():
            nonlocal buffer
            while b"\n\n" not in buffer:
                buffer += await stream.receive_some() or pytest.fail("the stream ended")
            message, buffer = buffer.split(b"\n\n", 1)
            return message

        async def read_until(*event_types):
            events = []
            while not events or events[-1]["type"] not in event_types:
                events.append(json.loads((await read_message()).removeprefix(b"data: ")))
            return events

        assert b"text/event-stream" in await read_message()
        yield read_until


async def run_pipelined_calls(url, tab_id, call_count):
    """Send a mix of plain, keyed and detached calls in one frame, and return the page's log of their indexes."""
    generator, requests = random.Random(1), []
    for index in range(call_count):
        params = {
            "tab": tab_id,
            "tool": "append",
            "input": {"index": index},
            "detach": generator.random() < 0.3,
        }
        key = f"{url}/{index}" if generator.random() < 0.3 else None
        requests.append({"id": index, "method": "tabs.call", "params": params, "idempotency_key": key})
    requests.append({"id": "log", "method": "tabs.call", "params": {"tab": tab_id, "tool": "append"}})
    subprotocols = ["webmcp.lines", f"bearer.{OPERATOR_KEY}"]
    endpoint, results = url.replace("http", "ws") + "/v1/ws", {}
    async with trio_websocket.open_websocket_url(endpoint, subprotocols=subprotocols) as socket:
        await socket.send_message("\n".join(map(json.dumps, requests)))
        while len(results) < len(requests):
            for response in map(json.loads, (await socket.get_message()).splitlines()):
                results[response["id"]] = response["result"]
    return results["log"]["value"]


async def check_polls_after_session_closes(api, polling_api, site):
    """Assert who can poll a large detached result through ``polling_api`` once its session is deleted."""
    tenant, other_tenant = await api.create_tenant(site), await api.create_tenant(site)
    url = site.page('register("export", () => "x".repeat(600_000))')
    (session, tab_path), (other_session, _) = await tenant.open_session(url), await tenant.open_session(url)
    call = await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("export", detach=True))
    path = f"/v1/calls/{call['id']}?wait=30"
    assert (await tenant.fetch_json("GET", path))["state"] == "done"
    await tenant.fetch_json("DELETE", f"/v1/sessions/{session['id']}")
    for credential in (tenant.credential, session["agent_token"], OPERATOR_KEY):
        body = await polling_api.with_credential(credential).fetch_json("GET", path)
        assert body["result"]["value"] == "x" * 600_000
    for credential in (other_tenant.credential, other_session["agent_token"]):
        assert (await polling_api.with_credential(credential).fetch_error("GET", path))["status"] == 404
