"""Real pages behind a proxy that emulates Chrome 160."""

import json
import sys

import pytest
import trio

from tests.support.chrome_160_proxy import open_chrome_160_proxy
from tests.support.helpers import evaluate, native_only

FORM = """<form toolname=greet tooltitle=Greeting tooldescription=d toolautosubmit
    onsubmit="event.preventDefault(); event.respondWith(Promise.resolve(log.push(this.who.value)))"><label>Prénom <input name=who></label></form>"""


@pytest.fixture
async def proxy(shared_browser):
    async with open_chrome_160_proxy(shared_browser) as proxy:
        yield proxy


@pytest.fixture
async def runtime(start_runtime, proxy, dispatch):
    async with start_runtime(connect=proxy.endpoint, dispatch=dispatch) as runtime:
        yield runtime


async def test_form_keeps_title_and_schema(open_page):
    tool = await (await open_page(body=FORM)).wait_for_tool("greet")
    assert (tool.title, tool.input_schema["properties"]["who"]["description"]) == ("Greeting", "Prénom")


@native_only
async def test_tool_with_null_members_accepts_non_ascii_key(open_page):
    tab = await open_page('register("echo", input => input["prénom"])')
    [tool] = tab.tools()
    assert (tool.title, tool.annotations, tool.output_schema, tool.problem) == (None, {}, None, None)
    assert (await tab.call("echo", {"prénom": "Ada"})).value == "Ada"


@native_only
@pytest.mark.parametrize(
    "rerender", ["controller.abort(); registerCounter()", "controller.abort(); setTimeout(registerCounter)"]
)
async def test_call_that_races_reregistration_runs_once(rerender, open_page, proxy):
    tab = await open_page("""let controller;
        const registerCounter = () => register("count", () => log.push(1), {inputSchema: {type: "object"}}, controller = new AbortController());
        registerCounter()""")
    proxy.before_invoke = rerender
    assert (await tab.call("count")).value == 1
    assert (proxy.stale_id_count, await evaluate(tab, "log")) == (1, [1])


async def test_form_call_that_races_rerender_submits_once(open_page, proxy):
    tab = await open_page(body=FORM)
    proxy.before_invoke = "document.forms[0].replaceWith(document.forms[0].cloneNode(true))"
    assert (await tab.call("greet", {"who": "Ada"})).value == 1
    assert (proxy.stale_id_count, await evaluate(tab, "log")) == (1, ["Ada"])


async def test_check_probe_reports_unvalidated_input(proxy, site):
    url = site.page("""register("find", () => "found", {description: "Search the shop.", annotations: {readOnlyHint: true},
        inputSchema: {type: "object", required: ["q"], properties: {q: {type: "string", description: "d"}}}})""")
    flags = ["--probe", "--json", "--watch=0", f"--connect={proxy.endpoint}"]
    process = await trio.run_process(
        [sys.executable, "-m", "webmcp_runtime", "check", url, *flags], capture_stdout=True
    )
    assert [finding["rule"] for finding in json.loads(process.stdout)["findings"]] == ["unvalidated-input"]
