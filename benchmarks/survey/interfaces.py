"""A minimal client for each interface of the runtime, and one for Puppeteer."""

import http.client
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec
import trio

from benchmarks.fixtures.browser import BROWSER_ARGS
from benchmarks.process import CLIENTS_DIRECTORY, NODE, WorkerError, WorkerProcess, start_worker
from benchmarks.survey.cases import SurveyCase
from tests.support.redis import DURABLE_FLAGS, RedisServer, wait_until_connected
from tests.support.service import OPERATOR_KEY, open_api_client, run_service_process
from webmcp_runtime import Runtime, WebToolError, connect_runtime, open_runtime
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.util.tasks import open_background_nursery

UNKNOWN_RESULT = object()
"""The result of a call through an interface that reports only whether the call succeeded."""

_CLI_COMMAND = [sys.executable, "-m", "webmcp_runtime"]


class UnsupportedOperationError(Exception):
    """The interface does not support the operation."""


@dataclass(frozen=True)
class ClientOptions:
    """The origin of the pages, and the WebSocket URL of a running browser, or None to launch one."""

    origin: str
    browser_endpoint: str | None

    @property
    def cli_flags(self) -> list[str]:
        if self.browser_endpoint:
            return [f"--connect={self.browser_endpoint}"]
        return [f"--browser-arg={arg}" for arg in BROWSER_ARGS]


class SurveyClient:
    """The operations that the survey measures. Each subclass has its own representation of `tab`."""

    def get_time(self) -> float:
        """Return the time in seconds on the clock that measures this client's operations."""
        return time.perf_counter()

    def supports_case(self, case: SurveyCase) -> bool:
        return True

    async def open_tab(self, url: str) -> Any:
        raise UnsupportedOperationError

    async def close_tab(self, tab: Any) -> None:
        raise UnsupportedOperationError

    async def count_tools(self, tab: Any) -> int:
        raise UnsupportedOperationError

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        raise UnsupportedOperationError

    async def start_call(self, tab: Any, tool: str) -> None:
        """Start a call without waiting for its result."""
        raise UnsupportedOperationError


class PythonClient(SurveyClient):
    def __init__(self, runtime: Runtime, nursery: trio.Nursery) -> None:
        self._runtime = runtime
        self._nursery = nursery

    async def open_tab(self, url: str) -> Any:
        return await self._runtime.open_tab(url)

    async def close_tab(self, tab: Any) -> None:
        await tab.aclose()

    async def count_tools(self, tab: Any) -> int:
        return len(tab.tools())

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        return (await tab.call(tool, input)).value

    async def start_call(self, tab: Any, tool: str) -> None:
        async def run_call() -> None:
            with suppress(WebToolError):  # Closing the tab interrupts the call.
                await tab.call(tool)

        self._nursery.start_soon(run_call)


class HttpClient(SurveyClient):
    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc)

    async def open_tab(self, url: str) -> Any:
        return self._send_request("POST", "/v1/sessions", {"url": url})["tabs"][0]

    async def close_tab(self, tab: Any) -> None:
        self._send_request("DELETE", f"/v1/sessions/{tab['session']}")

    async def count_tools(self, tab: Any) -> int:
        return len(self._send_request("GET", f"/v1/tabs/{tab['id']}/tools")["tools"])

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        return self._send_request("POST", f"/v1/tabs/{tab['id']}/calls", {"tool": tool, "input": input})[
            "value"
        ]

    async def start_call(self, tab: Any, tool: str) -> None:
        self._send_request("POST", f"/v1/tabs/{tab['id']}/calls", {"tool": tool, "detach": True})

    def _send_request(self, method: str, path: str, request: Any = None) -> Any:
        body = request and msgspec.json.encode(request)
        self._connection.request(method, path, body, {"Authorization": f"Bearer {OPERATOR_KEY}"})
        response = self._connection.getresponse()
        if response.status >= 400:
            raise WorkerError(response.read().decode())
        return msgspec.json.decode(response.read() or b"null")


class McpClient(SurveyClient):
    def __init__(self, server: WorkerProcess) -> None:
        self._server = server
        self._last_id = 0
        client_info = {"name": "survey", "version": "1"}
        self._send_request(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info
        )
        self._send_message(method="notifications/initialized")

    async def open_tab(self, url: str) -> Any:
        return self._call_server_tool("webmcp_open", url=url)["tabs"][0]["id"]

    async def close_tab(self, tab: Any) -> None:
        self._call_server_tool("webmcp_close", tab=tab)

    async def count_tools(self, tab: Any) -> int:
        return sum(
            not tool["name"].startswith("webmcp_") for tool in self._send_request("tools/list")["tools"]
        )

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        return self._call_server_tool("webmcp_call", tab=tab, tool=tool, input=input)

    async def start_call(self, tab: Any, tool: str) -> None:
        params = {"name": "webmcp_call", "arguments": {"tab": tab, "tool": tool}}
        self._send_message(id=tab, method="tools/call", params=params)

    def _call_server_tool(self, name: str, **arguments: Any) -> Any:
        result = self._send_request("tools/call", name=name, arguments=arguments)
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise WorkerError(text)
        return result.get("structuredContent") or (text if text[0].isalpha() else msgspec.json.decode(text))

    def _send_request(self, method: str, **params: Any) -> Any:
        self._last_id += 1
        self._send_message(id=self._last_id, method=method, params=params)
        while (message := msgspec.json.decode(self._server.stdout.readline())).get("id") != self._last_id:
            pass
        return message["result"]

    def _send_message(self, **message: Any) -> None:
        self._server.stdin.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
        self._server.stdin.flush()


class CliClient(SurveyClient):
    """Runs one command per operation, which launches a browser and opens the page. A `tab` is a URL."""

    def __init__(self, options: ClientOptions) -> None:
        self._flags = options.cli_flags

    def supports_case(self, case: SurveyCase) -> bool:
        return case.tab_count == 1

    async def open_tab(self, url: str) -> Any:
        return url

    async def close_tab(self, tab: Any) -> None:
        pass

    async def count_tools(self, tab: Any) -> int:
        return len(msgspec.json.decode(await self._run_command("tools", tab, "--json")))

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        return msgspec.json.decode(await self._run_command("call", tab, tool, "-", input=input))

    async def _run_command(self, *arguments: str, input: Any = None) -> bytes:
        command = [*_CLI_COMMAND, *arguments, *self._flags]
        process = await trio.run_process(
            command, stdin=msgspec.json.encode(input), capture_stdout=True, stderr=subprocess.DEVNULL
        )
        return process.stdout


class LoadCommandClient(CliClient):
    """Runs `load` for one second per call, and advances its clock by the reported median latency."""

    def __init__(self, options: ClientOptions) -> None:
        super().__init__(options)
        self._time = 0.0

    def get_time(self) -> float:
        return self._time

    def supports_case(self, case: SurveyCase) -> bool:
        # The command measures only calls, in a tab that is already open.
        return case.operation == "call" and super().supports_case(case)

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        with tempfile.TemporaryDirectory() as directory:
            report_path = trio.Path(directory, "report.json")
            flags = [f"--tool={tool}", "--input=-", "--tabs=1", "--duration=1s", f"--json={report_path}"]
            await self._run_command("load", tab, *flags, input=input)
            report = json.loads(await report_path.read_bytes())
        if report["errors"] or not report["ok"]:
            raise WorkerError(f"The load test failed: {report['errors']}")
        self._time += report["latency_ms"]["p50"] / 1000
        return UNKNOWN_RESULT


class PuppeteerClient(SurveyClient):
    """Advances its clock by the duration of each operation inside ``puppeteer.js``."""

    def __init__(self, worker: WorkerProcess, options: ClientOptions) -> None:
        self._worker = worker
        self._time = 0.0
        job = {
            "browser": str(find_browser()),
            "browser_args": BROWSER_ARGS,
            "connect": options.browser_endpoint,
        }
        worker.send_request({"workload": "survey", **job})

    def get_time(self) -> float:
        return self._time

    async def open_tab(self, url: str) -> Any:
        return self._run_operation("openTab", url)

    async def close_tab(self, tab: Any) -> None:
        self._run_operation("closeTab", tab)

    async def count_tools(self, tab: Any) -> int:
        return int(self._run_operation("countTools", tab))

    async def call_tool(self, tab: Any, tool: str, input: Any) -> Any:
        return self._run_operation("callTool", tab, tool, input)

    async def start_call(self, tab: Any, tool: str) -> None:
        self._run_operation("startCall", tab, tool)

    def _run_operation(self, name: str, *arguments: Any) -> Any:
        response = self._worker.send_request([name, *arguments])
        self._time += response["seconds"]
        return response.get("result")


def _run_service(options: ClientOptions, *flags: str, **environment: str) -> Any:
    if options.browser_endpoint:
        environment["WEBMCP_RUNTIME_CONNECT"] = json.dumps([options.browser_endpoint])
    return run_service_process(*flags, stderr=subprocess.DEVNULL, **environment)


@asynccontextmanager
async def _open_python_client(
    runtime_manager: AbstractAsyncContextManager[Runtime],
) -> AsyncIterator[SurveyClient]:
    async with runtime_manager as runtime, open_background_nursery() as nursery:
        yield PythonClient(runtime, nursery)


def _open_library_client(options: ClientOptions) -> AbstractAsyncContextManager[SurveyClient]:
    return _open_python_client(open_runtime(connect=options.browser_endpoint, browser_args=BROWSER_ARGS))


@asynccontextmanager
async def _open_websocket_client(options: ClientOptions) -> AsyncIterator[SurveyClient]:
    with _run_service(options) as service:
        async with _open_python_client(connect_runtime(service.url, OPERATOR_KEY)) as client:
            yield client


@asynccontextmanager
async def _open_cluster_client(options: ClientOptions) -> AsyncIterator[SurveyClient]:
    """Connect to a node that is at capacity, so that it forwards every request to the other node."""
    with ExitStack() as stack:
        redis = RedisServer(stack.enter_context(tempfile.TemporaryDirectory()), *DURABLE_FLAGS)
        stack.callback(redis.kill)
        flag = f"--cluster={redis.url}"
        entry_node = stack.enter_context(
            _run_service(options, flag, WEBMCP_RUNTIME_POOL__SESSIONS_PER_BROWSER="1")
        )
        async with open_api_client(entry_node) as entry_node.api:
            await entry_node.api.fetch_json("POST", "/v1/sessions", {})
            owner_node = stack.enter_context(_run_service(options, flag))
            async with open_api_client(owner_node) as owner_node.api:
                await wait_until_connected([entry_node, owner_node])
        async with _open_python_client(connect_runtime(entry_node.url, OPERATOR_KEY)) as client:
            yield client


@asynccontextmanager
async def _open_http_client(options: ClientOptions) -> AsyncIterator[SurveyClient]:
    with _run_service(options) as service:
        yield HttpClient(service.url)


@asynccontextmanager
async def _open_mcp_client(options: ClientOptions) -> AsyncIterator[SurveyClient]:
    if options.browser_endpoint:
        raise UnsupportedOperationError
    with start_worker(
        "mcp", [*_CLI_COMMAND, "mcp", f"--allow={options.origin}", *options.cli_flags]
    ) as server:
        yield McpClient(server)


@asynccontextmanager
async def _open_puppeteer_client(options: ClientOptions) -> AsyncIterator[SurveyClient]:
    with start_worker("puppeteer", [NODE, CLIENTS_DIRECTORY / "puppeteer.js"]) as worker:
        yield PuppeteerClient(worker, options)


type ClientOpener = Callable[[ClientOptions], AbstractAsyncContextManager[SurveyClient]]

INTERFACES: dict[str, ClientOpener] = {
    "puppeteer": _open_puppeteer_client,
    "library": _open_library_client,
    "websocket": _open_websocket_client,
    "cluster": _open_cluster_client,
    "http": _open_http_client,
    "mcp": _open_mcp_client,
    "load": lambda options: nullcontext(LoadCommandClient(options)),
    "cli": lambda options: nullcontext(CliClient(options)),
}
