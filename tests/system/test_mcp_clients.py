"""The official clients and the conformance suite, against both transports and both revisions."""

import json
import re
import signal
import subprocess
from contextlib import closing, suppress
from functools import partial

import httpx2
import pytest
import trio

from tests.site import Site
from tests.support import ROOT
from tests.support.mcp import (
    INITIALIZE_PARAMS,
    PAGE_SCRIPT,
    PIXEL_PNG,
    REVISIONS,
    build_mcp_command,
    call_for_error,
    call_for_text,
    connect_mcp_http,
    connect_mcp_stdio,
)
from tests.support.mcp_checks import check_python_client, check_typescript_client
from tests.support.service import OPERATOR_KEY

NODE_BIN_DIRECTORY = ROOT / "node_modules" / ".bin"


@pytest.mark.parametrize("revision", REVISIONS)
async def test_python_and_typescript_clients_list_call_and_cancel_over_http(service, api, site, revision):
    await api.open_session(site.page(PAGE_SCRIPT))
    await check_typescript_client(revision, url=f"{service.url}/mcp", key=OPERATOR_KEY)
    await check_python_client(partial(connect_mcp_http, service, OPERATOR_KEY), revision)


@pytest.mark.parametrize("revision", REVISIONS)
async def test_python_and_typescript_clients_list_call_and_cancel_over_stdio(site, revision):
    url = site.page(PAGE_SCRIPT)
    program, *args = build_mcp_command(url)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(check_typescript_client, revision, command=program, args=args))
        await check_python_client(partial(connect_mcp_stdio, [url]), revision)


CONFORMANCE_SCRIPT = f"""
const text = {{type: "text", text: "Some text."}}, image = {{type: "image", data: "{PIXEL_PNG}", mimeType: "image/png"}};
const resource = {{type: "resource", resource: {{uri: "test://note", mimeType: "text/plain", text: "A note."}}}};
register("test_simple_text", () => "Some text.");
register("test_image_content", () => ({{content: [image]}}));
register("test_audio_content", () => ({{content: [{{type: "audio", data: "UklGRg==", mimeType: "audio/wav"}}]}}));
register("test_embedded_resource", () => ({{content: [resource]}}));
register("test_multiple_content_types", () => ({{content: [text, image, resource]}}));
register("test_error_handling", () => {{ throw new Error("It always fails."); }});
register("json_schema_2020_12_tool", () => "", {{inputSchema: {{
  $schema: "https://json-schema.org/draft/2020-12/schema", type: "object", additionalProperties: false,
  $defs: {{address: {{type: "object", properties: {{street: {{type: "string"}}, city: {{type: "string"}}}}}}}},
  properties: {{name: {{type: "string"}}, address: {{$ref: "#/$defs/address"}}}},
}}}});
"""


async def test_conformance_scenarios_listed_in_docs_pass(service, api, site, nursery, tmp_path):
    session, _ = await api.open_session(site.page(CONFORMANCE_SCRIPT))
    authorized_request_line = f" /mcp HTTP/1.1\r\nAuthorization: Bearer {session['agent_token']}\r\n".encode()

    async def relay_bytes(source, sink, scope):
        with suppress(trio.BrokenResourceError):
            async for chunk in source:
                await sink.send_all(chunk.replace(b" /mcp HTTP/1.1\r\n", authorized_request_line))
        scope.cancel()

    async def relay_connection(client_stream):
        """Relay a connection with an Authorization header, which the conformance suite cannot set."""
        server_stream = await trio.open_tcp_stream("127.0.0.1", httpx2.URL(service.url).port)
        async with server_stream, trio.open_nursery() as relays:
            relays.start_soon(relay_bytes, client_stream, server_stream, relays.cancel_scope)
            relays.start_soon(relay_bytes, server_stream, client_stream, relays.cancel_scope)

    [listener] = await nursery.start(partial(trio.serve_tcp, relay_connection, 0, host="127.0.0.1"))
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/mcp"
    scenarios = re.findall(r"`([\w-]+)`", re.search(r"\| Pass \|.*", (ROOT / "docs/mcp.md").read_text())[0])
    assert len(scenarios) == 10
    limiter = trio.CapacityLimiter(2)

    async def run_scenario(scenario):
        command = ["node", NODE_BIN_DIRECTORY / "conformance", "server", "--url", url, "--scenario", scenario]
        async with limiter:
            completed = await trio.run_process(command, capture_stdout=True, check=False, cwd=tmp_path)
        assert completed.returncode == 0 and re.search(rb"Passed: ([1-9])/\1, 0 failed", completed.stdout), (
            completed.stdout.decode()
        )

    async with trio.open_nursery() as runs:
        for scenario in scenarios:
            runs.start_soon(run_scenario, scenario)


async def test_mcp_command_loads_catalog_and_storage_state_and_denies_other_private_origins(site, tmp_path):
    cookie = {"name": "user", "value": "ada", "domain": "127.0.0.1", "path": "/"}
    (state := tmp_path / "state.json").write_text(json.dumps({"cookies": [cookie], "origins": []}))
    tool = {"id": "get_cookie", "description": "Get the cookie.", "execute": "() => document.cookie"}
    (catalog := tmp_path / "tools.json").write_text(json.dumps({"tools": [tool]}))
    with closing(Site()) as private_site:
        args = [site.page(), f"--catalog={catalog}", f"--storage-state={state}"]
        async with connect_mcp_stdio(args) as client:
            assert await call_for_text(client, "get_cookie") == "user=ada"
            [tab] = json.loads(await call_for_text(client, "webmcp_open", {"url": site.page()}))["tabs"]
            assert await call_for_text(client, tab["tools"][0]["name"]) == "user=ada"
            assert (await call_for_error(client, "webmcp_open", {"url": private_site.page()}))[
                "code"
            ] == "forbidden"
        assert private_site.requests == []


def test_mcp_command_after_invalid_lines_keeps_call_order_and_exits_on_sigterm(site):
    url = site.page('register("append", ({n}) => log.push(n))')
    with subprocess.Popen(
        build_mcp_command(url), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def send_messages(*messages):
            process.stdin.write(
                "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
            )
            process.stdin.flush()

        try:
            send_messages(
                {"id": "initialize", "method": "initialize", "params": INITIALIZE_PARAMS},
                {"method": "notifications/initialized"},
            )
            assert json.loads(process.stdout.readline())["id"] == "initialize"
            process.stdin.write("not JSON\n" + "x" * 18 * 2**20 + "\n")
            process.stdin.flush()
            assert "exceeds" in json.loads(process.stdout.readline())["error"]["message"]
            send_messages({"method": "tools/call", "params": {"name": "x" * 18 * 2**20}, "id": "oversized"})
            assert json.loads(process.stdout.readline())["id"] == "oversized"
            call = {"name": "append", "arguments": {}}
            send_messages(*({"id": n, "method": "tools/call", "params": call} for n in range(1, 101)))
            for response in [json.loads(process.stdout.readline()) for _ in range(100)]:
                assert response["result"]["content"][0]["text"] == str(response["id"])
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_mcp_command_with_closed_stdin_exits_silently():
    completed = subprocess.run(build_mcp_command(), input=b"", capture_output=True, timeout=60)
    assert (completed.returncode, completed.stdout, completed.stderr) == (0, b"", b"")


def test_mcp_command_with_file_path_exits_with_usage_error():
    completed = subprocess.run(
        build_mcp_command(__file__), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60
    )
    assert (completed.returncode, completed.stdout) == (2, "")
    assert "Only http and https" in completed.stderr
