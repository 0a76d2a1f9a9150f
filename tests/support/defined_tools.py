"""Tools, page scripts and fixtures for the tests of defined tools."""

import msgspec
import pytest
import trio

from webmcp_runtime import Catalog, WebTool, define_web_tool

AGENT_SCRIPT = """const listToolNames = async options => (await document.modelContext.getTools(options)).map(tool => tool.name);
const callTool = async (name, input = {}, options) => {
  const tool = (await document.modelContext.getTools()).find(tool => tool.name == name);
  const json = JSON.stringify(input);
  return JSON.parse(await document.modelContext.executeTool(tool, Object.setPrototypeOf(input, {toString: () => json}), options));
};"""
FIELD_VALUES_SCRIPT = "Object.fromEntries([...document.querySelectorAll('[id]')].filter(f => 'value' in f && f.localName != 'button').map(f => [f.id, /checkbox|radio/.test(f.type) ? f.checked : f.value]))"
BUY_BUTTON = '<button id=buy onclick="log.push(`handled`)">Buy <b>now</b></button>'
PING_BUTTON = "<button>Ping</button>"
CATALOG_TOML = """
version = 1
[[tools]]
id = "title"
description = "Gives the title."
read_only = true
match = {pattern = "page"}
target = {role = "button", name = "Go", within = "main"}
input_schema = {properties = {suffix = {type = "string"}}}
execute = "({suffix}) => 'RESULT' + suffix"
"""


class Query(msgspec.Struct):
    q: str
    limit: int = 5


def define_tool(id="ping", execute=lambda input, ctx: "pong", description="d", **options):
    return define_web_tool(id=id, description=description, execute=execute, **options)


class BlockingHandler:
    """An `execute` function that blocks until `release` is set."""

    def __init__(self):
        self.started = trio.Event()
        self.release = trio.Event()
        self.finished = trio.Event()
        self.ctx = None

    async def execute(self, input, ctx):
        self.ctx = ctx
        self.started.set()
        try:
            await self.release.wait()
        finally:
            self.finished.set()
        return "released"


@pytest.fixture
def open_with_tools(runtime, site):
    """Return a function that opens a page with `AGENT_SCRIPT` and a catalog, a list of tools or one tool."""

    async def open_with_tools(tools, body="", script="", **options):
        if isinstance(tools, WebTool):
            tools = [tools]
        catalog = tools if isinstance(tools, Catalog) else Catalog(tools)
        return await runtime.open_tab(site.page(AGENT_SCRIPT + script, body, **options), catalog=catalog)

    return open_with_tools


@pytest.fixture
def executed_inputs():
    return []


@pytest.fixture
def open_buy_tool(runtime, site, executed_inputs):
    """Return a function that opens a page with the tool `buy`, which appends to `executed_inputs`."""

    async def execute(input, ctx):
        executed_inputs.append(input)
        return "done"

    async def open_buy_tool(body, script="", runtime=runtime, **options):
        tool = define_tool(**{"id": "buy", "execute": execute} | options)
        return await runtime.open_tab(site.page(script, body), catalog=Catalog([tool]))

    return open_buy_tool
