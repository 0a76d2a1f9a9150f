"""Sends malformed messages to a service process, while a second tenant checks that it still works."""

import json
import re
import tempfile
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from random import Random
from typing import Any
from urllib.parse import urlsplit

import psutil
import trio
import trio_websocket

from benchmarks.fuzz.messages import MessageGenerator
from tests.site import Site
from tests.support.service import open_api_client, run_service_process
from webmcp_runtime import wire

MAX_RSS_BYTES = 512 * 2**20
_HANG_SECONDS = 60
_MESSAGES_PER_PROTOCOL = 20
_QUOTAS = {"sessions": 2, "tabs": 3, "request_rate": 10**6, "pending_requests": 1000}


@dataclass
class FuzzResults:
    """``failures`` has an example for each kind of failure."""

    message_counts: Counter[str] = field(default_factory=Counter)
    status_counts: Counter[str] = field(default_factory=Counter)
    failures: dict[str, str] = field(default_factory=dict)
    peak_rss_bytes: int = 0


@dataclass
class _Fuzzer:
    url: str
    process: psutil.Process
    generator: MessageGenerator
    results: FuzzResults

    async def send_round(self) -> None:
        """Send the same number of messages in each protocol, concurrently."""
        generator, port = self.generator, urlsplit(self.url).port
        listeners = {one.laddr.port for one in self.process.net_connections() if one.status == "LISTEN"}
        proxy_ports = sorted(listeners - {port})
        async with trio.open_nursery() as nursery:
            for _ in range(_MESSAGES_PER_PROTOCOL):
                nursery.start_soon(self._send, "http", port, generator.generate_http_request())
                nursery.start_soon(self._send, "mcp", port, generator.generate_mcp_request())
                nursery.start_soon(self._send, "http-bytes", port, generator.generate_http_bytes(), b"")
                nursery.start_soon(self._send, "websocket", port, *generator.generate_websocket_bytes())
                proxy_port = proxy_ports[generator.random.getrandbits(8) % len(proxy_ports)]
                nursery.start_soon(self._send, "socks", proxy_port, generator.generate_socks_bytes(), b"")
            messages = [generator.generate_rpc_message() for _ in range(_MESSAGES_PER_PROTOCOL)]
            nursery.start_soon(self._send_rpc_messages, messages)

    async def _send(self, protocol: str, port: int, data: bytes, last_data: bytes | None = None) -> None:
        """Read one response. With ``last_data``, send it and an EOF, and read until the service closes."""
        self.results.message_counts[protocol] += 1
        response = b""
        with trio.move_on_after(_HANG_SECONDS) as scope, suppress(OSError, trio.BrokenResourceError):
            async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
                await stream.send_all(data)
                if last_data is not None:
                    with trio.move_on_after(
                        0.2
                    ):  # The service rightly waits for the rest of a truncated message.
                        response = await stream.receive_some()
                    await stream.send_all(last_data)
                    await stream.send_eof()
                async for chunk in stream:
                    response += chunk
                    if last_data is None and _is_response_complete(response):
                        break
        status = response[9:12].decode() if response.startswith(b"HTTP/1.1 ") else "no status"
        self.results.status_counts[f"{protocol} {status}"] += 1
        if scope.cancelled_caught or status == "500":
            kind = "hang" if scope.cancelled_caught else "status 500"
            self.results.failures.setdefault(f"{protocol}: {kind}", repr(data[:1000]))

    async def _send_rpc_messages(self, messages: list[bytes]) -> None:
        self.results.message_counts["json-rpc"] += len(messages)
        subprotocols = [wire.LINES_PROTOCOL, f"bearer.{self.generator.credential}"]
        endpoint = self.url.replace("http", "ws") + "/v1/ws"
        try:
            with trio.fail_after(_HANG_SECONDS):
                async with trio_websocket.open_websocket_url(endpoint, subprotocols=subprotocols) as socket:
                    await socket.send_message(b"\n".join([*messages, b'{"id":"last","method":"whoami"}']))
                    while '"id":"last"' not in await socket.get_message():
                        pass
        except (trio.TooSlowError, trio_websocket.ConnectionClosed) as error:
            self.results.failures.setdefault(f"json-rpc: {type(error).__name__}", repr(messages)[:5000])


def _is_response_complete(response: bytes) -> bool:
    head, separator, body = response.partition(b"\r\n\r\n")
    return bool(separator) and b"\r\ncontent-length: %d\r\n" % len(body) in head.lower() + b"\r\n"


async def _replace_lost_tab(tenant: Any, generator: MessageGenerator) -> None:
    """Give the generator a tab that has tools, since its messages can close or navigate the previous one."""
    response = await tenant.send_request("GET", f"/v1/tabs/{generator.tab_id or 'none'}/tools")
    if not response.is_success or not response.json()["tools"]:
        for session in (await tenant.fetch_json("GET", "/v1/sessions"))["sessions"]:
            await tenant.send_request("DELETE", f"/v1/sessions/{session['id']}")
        response = await tenant.send_request("POST", "/v1/sessions", {"url": generator.url})
        if response.is_success:  # A fuzzed request that is still running can hold the quota.
            generator.session_id, generator.tab_id = response.json()["id"], response.json()["tabs"][0]["id"]


def find_logged_errors(log: str) -> dict[str, str]:
    """Return each distinct error line, and each line that is not JSON, such as a traceback."""
    errors = {}
    for line in log.splitlines():
        entry = (
            json.loads(line) if line.startswith("{") else {"level": "error", "event": "unstructured output"}
        )
        if entry["level"] in ("error", "critical"):
            cause = (re.findall(r"[\w.]+Error\b.{0,60}", str(entry.get("exception"))) or [""])[-1]
            errors[f"log: {entry['event'][:60]} {entry.get('operation', '')} {cause}"] = line[-1500:]
    return errors


async def run_fuzzer(message_count: int, seed: int) -> FuzzResults:
    """Send at least ``message_count`` messages, whose content depends on ``seed``."""
    results = FuzzResults()
    with (
        closing(Site()) as site,
        tempfile.TemporaryFile("w+") as log,
        run_service_process(stderr=log, module="benchmarks.fuzz.loopback_service") as process,
    ):
        url, service = site.page('register("echo", input => input)'), psutil.Process(process.pid)
        async with open_api_client(process) as api:
            _, other_tab = await (other_tenant := await api.create_tenant(site)).open_session(url)
            tenant = await api.create_tenant(site, origins=[site.origin], quotas=_QUOTAS)
            fuzzer = _Fuzzer(
                process.url, service, MessageGenerator(Random(seed), tenant.credential, url), results
            )
            while results.message_counts.total() < message_count and results.peak_rss_bytes <= MAX_RSS_BYTES:
                await _replace_lost_tab(tenant, fuzzer.generator)
                await fuzzer.send_round()
                if process.poll() is not None:
                    results.failures["exit"] = f"The service exited with status {process.returncode}."
                    break
                response = await other_tenant.send_request("POST", f"{other_tab}/calls", {"tool": "echo"})
                if not response.is_success:
                    results.failures["other tenant"] = response.text
                results.peak_rss_bytes = max(results.peak_rss_bytes, service.memory_info().rss)
        log.seek(0)
        results.failures |= find_logged_errors(log.read())
    if results.peak_rss_bytes > MAX_RSS_BYTES:
        results.failures["memory"] = f"The service used {results.peak_rss_bytes:,} bytes."
    return results
