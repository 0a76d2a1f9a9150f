"""The official MCP client, connected to the service over HTTP or to the `mcp` command over stdio."""

import json
import os
import sys
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.site import BROWSER_ARGS

REVISION_2025, REVISION_2026 = REVISIONS = ("2025-11-25", "2026-07-28")
INITIALIZE_PARAMS = {
    "protocolVersion": REVISION_2025,
    "capabilities": {},
    "clientInfo": {"name": "t", "version": "1"},
}
GENERIC_TOOL_NAMES = ["webmcp_open", "webmcp_list", "webmcp_call", "webmcp_close"]
PIXEL_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PAGE_SCRIPT = """
const numbers = {type: "object", properties: {a: {type: "number"}, b: {type: "number"}}, required: ["a", "b"]};
register("add", ({a, b}) => ({sum: a + b}), {inputSchema: numbers, outputSchema: {type: "object", required: ["sum"]}});
register("hang", (_, {signal}) => {
  signal.onabort = () => releaseBarrier("aborted");
  return hang();
});
register("wait_for_barrier", async ({barrier}) => {
  await waitForBarrier(barrier);
  delete barriers[barrier];
  return barrier;
});
register("register_tool", ({name}) => {
  register(name, () => name);
  return "registered";
}, {inputSchema: {type: "object", properties: {name: true}}});
"""


def build_mcp_command(*args):
    flags = [f"--browser-arg={arg}" for arg in BROWSER_ARGS]
    return [sys.executable, "-m", "webmcp_runtime", "mcp", *args, *flags]


def _create_client(transport, revision, **options):
    return Client(transport, mode="legacy" if revision == REVISION_2025 else "auto", **options)


@asynccontextmanager
async def connect_mcp_http(service, credential, revision=REVISION_2026, **options):
    headers = {"Authorization": f"Bearer {credential}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False, verify=False) as http_client:
        transport = streamable_http_client(f"{service.url}/mcp", http_client=http_client)
        async with _create_client(transport, revision, **options) as client:
            yield client


def connect_mcp_stdio(args, revision=REVISION_2026, **options):
    """Return an async context manager that runs `mcp` with `args`, and yields a client."""
    program, *program_args = build_mcp_command(*args)
    server = StdioServerParameters(command=program, args=program_args, env=dict(os.environ))
    return _create_client(stdio_client(server, errlog=sys.__stderr__), revision, **options)


async def list_page_tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools if tool.name not in GENERIC_TOOL_NAMES]


async def list_tools_by_page_name(client):
    tools = (await client.list_tools()).tools
    return {tool.meta["webmcp-runtime/name"]: tool for tool in tools if tool.name not in GENERIC_TOOL_NAMES}


async def call_for_text(client, name, input=None):
    """Call a tool that must succeed, and return the text of the last content part."""
    result = await client.call_tool(name, input)
    assert not result.is_error, result
    return result.content[-1].text


async def call_for_error(client, name, input=None):
    """Call a tool that must fail, and return the error's fields with the last content part as `text`."""
    result = await client.call_tool(name, input)
    assert result.is_error, result
    return result.meta["webmcp-runtime/error"] | {"text": result.content[-1].text}


async def open_mcp_tab(client, url):
    [tab] = json.loads(await call_for_text(client, "webmcp_open", {"url": url}))["tabs"]
    return tab
