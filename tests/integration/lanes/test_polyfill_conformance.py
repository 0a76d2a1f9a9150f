"""The polyfill of `document.modelContext` has the same outcomes as Chromium's own."""

import pytest

from tests.site import BROWSER_ARGS
from tests.support.helpers import evaluate

HELPERS = """const context = document.modelContext, execute = () => 1;
const registerTool = (members, options) => context.registerTool({name: "t", description: "d", execute, ...members}, options);
const getTool = async () => (await context.getTools())[0];
const call = async (execute, ...args) => (await registerTool({execute}), context.executeTool(await getTool(), ...args));
const circular = {}; circular.self = circular;

// Chrome 160 splits UnknownError into three errors, renames `window`, and gives null for missing members.
async function runCase(action) {
  const outcome = await action().then(value => ["resolved", value ?? null],
    error => ["rejected", error.name.replace(/^(NotFound|Operation|Data)Error$/, "UnknownError")]);
  const tools = await context.getTools();
  return [outcome, tools.map(tool => [tool.name, tool.title, tool.description, tool.inputSchema ?? null, tool.annotations ?? null, tool.origin, (tool.source ?? tool.window) === window])];
}"""

INVALID_VALUES = [
    "undefined",
    "null",
    "''",
    "'text'",
    "7",
    "true",
    "Symbol()",
    "[]",
    "{}",
    "circular",
    "() => 1",
]
ORIGINS = [
    "https://a.example/path", "http://a.example", "*", "", "a.example", "http://localhost:1", "http://a.localhost",
    "http://127.0.0.2", "http://[::1]", "wss://a.example", "ws://a.example", "file:///a", "data:,a", "blob:https://a.example/1",
]  # fmt: skip
RESULTS = [
    "'1.10'",
    "''",
    "undefined",
    "null",
    "NaN",
    "10n",
    "false",
    "{a: [1]}",
    "[]",
    "() => 1",
    "circular",
    "new Map()",
]
CASES = [
    *(f"registerTool({{{member}: {value}}})" for member in ("name", "title", "description", "inputSchema", "annotations", "execute") for value in INVALID_VALUES),
    *(f"registerTool({{}}, {{{option}: {value}}})" for option in ("signal", "exposedTo") for value in INVALID_VALUES),
    *(f"registerTool({{}}, {value})" for value in INVALID_VALUES),
    *(f"context.registerTool({value})" for value in INVALID_VALUES),
    *(f"context.getTools({value})" for value in INVALID_VALUES),
    *(f"context.executeTool({value})" for value in INVALID_VALUES),
    *(f"call(input => input, {value})" for value in [*INVALID_VALUES, "'{}'", "{b: 1, a: undefined}", "{toJSON: () => 1}"]),
    *(f"call(() => ({value}))" for value in RESULTS),
    *(f"registerTool({{name: {name}}})" for name in ["'a b'", "'é'", "'a'.repeat(128)", "'a'.repeat(129)", "'a.b-c_1'", "'a\\n'"]),
    *(f"registerTool({{}}, {{exposedTo: ['{origin}']}})" for origin in ORIGINS),
    *(f"context.getTools({{fromOrigins: ['{origin}']}})" for origin in ORIGINS),
    "registerTool({inputSchema: {toJSON() {}}})",
    "registerTool({annotations: {readOnlyHint: 1, destructiveHint: true}})",
    "registerTool().then(() => registerTool())",
    "registerTool({name: 'b'}).then(() => registerTool({name: 'B'})).then(() => registerTool({name: 'a'}))",
    "registerTool({}, {signal: AbortSignal.abort(new RangeError())})",
    "{ const controller = new AbortController(), promise = registerTool({}, controller); controller.abort(); return promise }",
    "{ const schema = {type: 'object'}; await registerTool({inputSchema: schema}); schema.type = 'array'; (await getTool()).inputSchema.a = 1 }",
    "{ const controller = new AbortController(); await registerTool({}, controller); const tool = await getTool(); controller.abort(); return context.executeTool(tool) }",
    "call(() => { throw new RangeError() })",
    "call(execute, {}, {signal: AbortSignal.abort()})",
    "call((_, options) => [Object.keys(options).includes('requestUserInteraction'), options.signal.aborted])",
    """{ const controller = new AbortController(), cancelled = Promise.withResolvers(), events = [];
        context.ontoolactivated = event => (events.push([event.constructor.name, event.toolName]), controller.abort());
        context.ontoolcancel = event => cancelled.resolve([event.constructor.name, event.toolName]);
        const error = await call((_, {signal}) => (signal.onabort = () => events.push('abort'), waitForever()), {}, controller).catch(error => error.name);
        return [error, await cancelled.promise, events] }""",
    "new Promise(resolve => { context.ontoolchange = event => resolve(event.target === context); registerTool() })",
    "context instanceof ModelContext && context instanceof EventTarget",
]  # fmt: skip


@pytest.fixture
def start_without_webmcp(start_runtime):
    return lambda: start_runtime(browser_args=[*BROWSER_ARGS, "--disable-blink-features=WebMCP"])


async def run_case(tab, source):
    """Reload only if the case left a tool registered, which keeps the test short."""
    outcome, tools = await evaluate(tab, f"runCase(async () => {source})")
    if tools:
        await tab.reload()
    return outcome, tools


async def test_polyfill_outcomes_equal_chromium_outcomes(start_runtime, start_without_webmcp, site):
    url, outcomes = site.page(HELPERS), []
    # The native lane puts no script in the page, so it shows the browser's unmodified behavior.
    for manager in (start_runtime(dispatch="native"), start_without_webmcp()):
        async with manager as runtime:
            tab = await runtime.open_tab(url)
            outcomes.append({source: await run_case(tab, source) for source in CASES})
    expected, actual = outcomes
    assert {
        source: (actual[source], expected[source]) for source in CASES if actual[source] != expected[source]
    } == {}


async def test_polyfill_tool_has_chrome_160_members_and_identifies_one_registration(
    start_without_webmcp, site
):
    async with start_without_webmcp() as runtime:
        tab = await runtime.open_tab(site.page(HELPERS))
        script = """runCase(async () => {
            const controller = new AbortController();
            await registerTool({outputSchema: {type: "number"}}, controller);
            const tool = await getTool();
            controller.abort();
            await registerTool();
            const errors = [context.executeTool(tool), context.executeTool({...await getTool()}), registerTool({name: "u", outputSchema: "text"})];
            return [tool.source === window, tool.inputSchema, tool.outputSchema, tool.annotations, ...await Promise.all(errors.map(promise => promise.catch(error => error.name)))];
        })"""
        outcome, _ = await evaluate(tab, script)
        assert outcome == [
            "resolved",
            [True, None, {"type": "number"}, None, "NotFoundError", "TypeError", "TypeError"],
        ]
