"""Generates malformed messages by mutating valid ones, as JSON values and as bytes."""

import json
import re
from copy import deepcopy
from dataclasses import dataclass
from random import Random
from typing import Any
from urllib.parse import quote, urlencode

from webmcp_runtime.service.core.context import Operation
from webmcp_runtime.service.operations.dispatch import OPERATIONS

# No number here is a valid timeout of more than a second, so a slow response means a hang.
_VALUES: list[Any] = [
    *(None, True, False, 0, -1, 1, 0.01, -0.0, 1e308, 2**63, -(2**64), 10**400, float("nan"), float("inf")),
    *(
        "",
        " ",
        "\0",
        "\ud800",
        "é\u202e",
        "%",
        "%00",
        "../..",
        "a\r\nb: c",
        "*",
        "(",
        "x" * 5000,
        "call..",
        "://",
    ),
    *([], [[]], [None], [0, 0], ["", "\0"], {}, {"": ""}, {"a": None}, {"pattern": "("}, {"$ref": "#"}),
    json.loads("[" * 300 + "]" * 300),
]
_TOKENS = [
    b"\0",
    b"\xff",
    b"\r\n",
    b"\n",
    b" ",
    b":",
    b"%",
    b'"',
    b"\\",
    b"[",
    b"{",
    b"-1",
    b"9" * 30,
    b"a" * 9000,
]
_HEADERS = [
    *(b"Host", b"Origin", b"Authorization", b"Content-Length", b"Transfer-Encoding", b"Idempotency-Key"),
    *(
        b"Expect",
        b"Upgrade",
        b"Range",
        b"Accept",
        b"Mcp-Session-Id",
        b"MCP-Protocol-Version",
        b"Last-Event-ID",
    ),
]
_HEADER_VALUES = [
    b"",
    b"chunked",
    b"100-continue",
    b"websocket",
    b"h2c",
    b"bytes=9-1",
    b"Bearer \xe9",
    b"[",
    b"-1",
]
_PATHS = [
    "/",
    "/view",
    "/healthz",
    "/metrics",
    "/assets/index.html",
    "/assets/%00",
    "/assets/../..",
    "/v1/ws",
]
_MCP_REVISIONS = ["2025-11-25", "2026-07-28"]


@dataclass
class MessageGenerator:
    """Generates one tenant's messages. ``session_id`` and ``tab_id`` name its current session and tab."""

    random: Random
    credential: str
    url: str
    session_id: str = ""
    tab_id: str = ""

    def generate_http_request(self) -> bytes:
        """Return a well-formed HTTP request whose parameters are mutated."""
        operation = self.random.choice(list(OPERATIONS.values()))
        params = self._generate_params(operation)

        def quote_param(match: re.Match[str]) -> str:
            return quote(str(params.pop(match[1], "")), safe="", errors="replace")

        path = re.sub(r"\{(\w+)\}", quote_param, operation.path)
        if operation.method in ("GET", "DELETE"):
            return self._build_request(operation.method, f"{path}?{urlencode(params, errors='replace')}")
        return self._build_request(operation.method, path, self._encode_json(params))

    def generate_http_bytes(self) -> bytes:
        """Return an HTTP request with an invalid header, or with mutated bytes."""
        request = self.random.choice(
            [self.generate_http_request(), self._build_request("GET", self.random.choice(_PATHS))]
        )
        if self.random.random() < 0.5:
            return self._mutate_bytes(request)
        header = b"%b: %b" % (self.random.choice(_HEADERS), self.random.choice(_HEADER_VALUES))
        return request.replace(b"\r\n\r\n", b"\r\n%b\r\n\r\n" % header, 1)

    def generate_rpc_message(self) -> bytes:
        operation = self.random.choice(list(OPERATIONS.values()))
        method = self.random.choice([operation.name] * 20 + ["cancel", "mirror", "events.subscribe"])
        message = {
            "id": self.random.getrandbits(32),
            "method": method,
            "params": self._generate_params(operation),
        }
        if self.random.random() < 0.3:
            message = self._mutate_json(
                message | {"idempotency_key": "key", "sender": ["operator", None, None]}
            )
        return self._encode_json(message)

    def generate_websocket_bytes(self) -> tuple[bytes, bytes]:
        """Return a handshake and a frame, one of which is mutated."""
        headers = "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        headers += "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
        headers += "Sec-WebSocket-Protocol: webmcp.lines\r\nSec-WebSocket-Extensions: permessage-deflate\r\n"
        handshake = self._build_request("GET", "/v1/ws", headers=headers).replace(b": close", b": Upgrade")
        payload = self.generate_rpc_message()[:60_000]
        first_byte = self.random.choice([0x81, 0xC1, self.random.randrange(256)])
        frame = bytes([first_byte, 0xFE]) + len(payload).to_bytes(2) + bytes(4) + payload
        if self.random.random() < 0.3:
            return self._mutate_bytes(handshake), frame
        return handshake, self._mutate_bytes(frame[:8]) + frame[8:]

    def generate_mcp_request(self) -> bytes:
        revision = self.random.choice(_MCP_REVISIONS)
        method = self.random.choice(
            ["initialize", "tools/list", "tools/call", "tools/call", "server/discover", "ping"]
        )
        name = self.random.choice(["echo", "webmcp_call", "webmcp_list", "webmcp_open"])
        client_info = {"name": "fuzzer", "version": "1"}
        metadata = {"protocolVersion": revision, "clientCapabilities": {}, "clientInfo": client_info}
        params = {"name": name, "arguments": {"tab": self.tab_id, "tool": "echo", "url": self.url}}
        params |= {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in metadata.items()}}
        if method == "initialize":
            params = {"protocolVersion": revision, "capabilities": {}, "clientInfo": client_info}
        message = self._mutate_json({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        headers = "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
        headers += f"MCP-Protocol-Version: {revision}\r\nMcp-Method: {method}\r\nMcp-Name: {name}\r\n"
        return self._build_request("POST", "/mcp", self._encode_json(message), headers)

    def generate_socks_bytes(self) -> bytes:
        address = self.random.choice([b"\1\x7f\0\0\1", b"\3\x09localhost", b"\4" + bytes(15) + b"\1"])
        return self._mutate_bytes(b"\5\1\0\5\1\0" + address + b"\0\0")

    def _generate_params(self, operation: Operation) -> dict[str, Any]:
        tool = {"id": "t", "description": "d", "execute": "() => 1", "input_schema": {"type": "object"}}
        tool |= {"target": {"role": "button"}, "fields": {"a": "#a"}, "match": "/*", "exposed_to": []}
        cookie = {"name": "a", "value": "1", "domain": "127.0.0.1", "path": "/", "expires": -1}
        origin = {"origin": self.url, "localStorage": [{"name": "a", "value": "1"}]}
        valid = {"tab": self.tab_id, "session": self.session_id, "tool": "echo", "timeout": 1, "quiet": 0}
        valid |= {"input": {"a": 1}, "inputs": [{}], "url": self.url, "call": f"call.{self.session_id}.0"}
        valid |= {
            "catalog": {"tools": [tool], "origins": [self.url]},
            "headers": {"a": "b"},
            "viewport": [99, 99],
        }
        valid |= {"storage_state": {"cookies": [cookie], "origins": [origin]}, "target": "a", "name": "a"}
        names = operation.request_type.__struct_fields__
        params = {name: valid[name] for name in names if name in valid}
        if names and self.random.random() < 0.5:
            return params | {self.random.choice(names): self.random.choice(_VALUES)}
        return self._mutate_json(params)

    def _mutate_json(self, value: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of ``value`` in which one member, at any depth, is replaced."""
        root = container = deepcopy(value)
        while container:
            key = self.random.choice(
                list(container) if isinstance(container, dict) else range(len(container))
            )
            child = container[key]
            if not (child and isinstance(child, dict | list)) or self.random.random() < 0.2:
                container[key] = self.random.choice(_VALUES)
                break
            container = child
        return root

    def _encode_json(self, value: object) -> bytes:
        text = json.dumps(value).encode()
        return self._mutate_bytes(text) if self.random.random() < 0.15 else text

    def _mutate_bytes(self, data: bytes) -> bytes:
        for _ in range(self.random.randint(1, 3)):
            start = self.random.randrange(len(data) + 1)
            end = start + self.random.choice([0, 0, 1, 1, 4, len(data)])
            data = data[:start] + self.random.choice([b"", self.random.randbytes(1), *_TOKENS]) + data[end:]
        return data

    def _build_request(self, method: str, path: str, body: bytes = b"", headers: str = "") -> bytes:
        headers += (
            f"Host: localhost\r\nAuthorization: Bearer {self.credential}\r\nContent-Length: {len(body)}\r\n"
        )
        return f"{method} {path} HTTP/1.1\r\n{headers}Connection: close\r\n\r\n".encode() + body
