"""Pages whose libraries add `toJSON` to every array or object, as Prototype.js does."""

import json

import pytest

from tests.site import BROWSER_ARGS
from tests.support.cli import run_cli
from tests.support.helpers import capture_error, direct_only, evaluate
from webmcp_runtime import Script, define_web_tool

pytestmark = pytest.mark.parametrize("owner", ["Array", "Object"])


def build_patch(owner):
    return f'Object.defineProperty({owner}.prototype, "toJSON", {{value: () => "patched", writable: true}});'


@direct_only
async def test_script_tool_result_and_error_are_exact(owner, open_page):
    tab = await open_page(build_patch(owner))
    script = Script("({fail}) => { if (fail) throw {ids: [1]}; return {rows: [[1], {}], date: new Date(0)} }")
    await tab.register(
        define_web_tool(id="t", description="d", input_schema={"type": "object"}, execute=script)
    )
    assert (await tab.call("t")).value == {"rows": [[1], {}], "date": "1970-01-01T00:00:00.000Z"}
    assert '{"ids":[1]}' in (await capture_error(tab.call("t", {"fail": True}))).message


async def test_polyfill_schema_input_and_result_are_exact(owner, start_runtime, site):
    url = site.page(
        build_patch(owner) + 'register("echo", input => input, {inputSchema: {required: ["ids"]}})'
    )
    async with start_runtime(browser_args=[*BROWSER_ARGS, "--disable-blink-features=WebMCP"]) as runtime:
        script = "document.modelContext.getTools().then(async ([tool]) => [tool.inputSchema, await document.modelContext.executeTool(tool, {ids: [1]})])"
        assert await evaluate(await runtime.open_tab(url), script) == [{"required": ["ids"]}, '{"ids":[1]}']


def test_check_reports_only_unchanged_reregistrations(owner, site):
    script = """for (const index of [1, 2, 3, 4]) {
        const controller = new AbortController();
        await register("same", () => 1, {}, controller);
        await register("changing", () => 1, {description: `Version ${index}`}, controller);
        if (index < 4) controller.abort();
    }"""
    url = site.page(f"{build_patch(owner)} (async () => {{ {script} }})()")
    findings = json.loads(run_cli("check", url, "--json", "--watch=0").stdout)["findings"]
    assert [finding["tool"] for finding in findings if finding["rule"] == "needless-registration"] == ["same"]
