"""The cursor that shows calls when `visuals=True`."""

import pytest

from tests.support.defined_tools import BUY_BUTTON, PING_BUTTON, Query, define_tool
from tests.support.helpers import capture_error, evaluate
from webmcp_runtime import Catalog, Script

LOG_INPUT_SCRIPT = 'addEventListener("input", event => log.push(event.target.value));'


@pytest.fixture
def dispatch():
    return "auto"


@pytest.fixture
async def open_with_visuals(start_runtime, site):
    async with start_runtime(visuals=True) as runtime:

        async def open_with_visuals(tool, body, script=""):
            return await runtime.open_tab(site.page(script, body), catalog=Catalog([tool]))

        yield open_with_visuals


async def test_cursor_types_each_character_without_mutating_dom(start_runtime, open_buy_tool):
    script = """addEventListener("input", event => log.push(event.target.value));
        let mutations = 0; const getOpacity = part => getComputedStyle(document.documentElement, part).opacity;
        onload = () => new MutationObserver(() => mutations++).observe(document, {subtree: true, childList: true, attributes: true})"""
    async with start_runtime(visuals=True) as runtime:
        execute = Script('() => [getOpacity("::after"), getOpacity("::before"), log.splice(0), mutations]')
        tab = await open_buy_tool(f"<input name=q>{BUY_BUTTON}", script, runtime, execute=execute)
        assert (await tab.call("buy", {"q": "a🎉c"})).value == ["1", "1", ["a", "a🎉", "a🎉c"], 0]
        await tab.cdp(
            "Emulation.setEmulatedMedia",
            {"features": [{"name": "prefers-reduced-motion", "value": "reduce"}]},
        )
        assert (await tab.call("buy", {"q": "xyz"})).value[2] == ["xyz"]


async def test_user_input_ends_typing_animation(start_runtime, open_buy_tool, start_call):
    async with start_runtime(visuals=True) as runtime:
        script = (
            'addEventListener("input", event => (log.push(event.target.value), releaseBarrier("typing")))'
        )
        tab = await open_buy_tool(f"<input name=q>{BUY_BUTTON}", script, runtime)
        call = await start_call(tab.call, "buy", {"q": "x" * 120})
        await evaluate(tab, 'waitForBarrier("typing")')
        await tab.cdp("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": 300, "y": 300})
        await call.wait()
        log = await evaluate(tab, "log")
        assert log[-1] == "x" * 120 and log[-2] != "x" * 119


async def test_invalid_input_does_not_show_cursor(open_with_visuals):
    tab = await open_with_visuals(define_tool(input_schema=Query), f"<input name=q>{PING_BUTTON}")
    await capture_error(tab.call("ping", {"q": 1}))
    assert await evaluate(tab, "document.adoptedStyleSheets.length") == 0
    await tab.call("ping", {"q": "a"})
    assert await evaluate(tab, "document.adoptedStyleSheets.length") == 1


async def test_cursor_writes_non_text_fields_once_and_dispatches_no_click(open_with_visuals):
    body = "<input name=n type=number><input name=d type=date><input name=r type=range><select name=s><option>a<option>bc</select>"
    tab = await open_with_visuals(
        define_tool(), body + PING_BUTTON, LOG_INPUT_SCRIPT + 'onclick = () => log.push("click")'
    )
    await tab.call("ping", {"n": 123, "d": "2027-01-02", "r": 75, "s": "bc"})
    assert await evaluate(tab, "log") == ["123", "2027-01-02", "75", "bc"]


async def test_custom_widget_is_highlighted_and_not_written(open_with_visuals):
    fill = Script('() => log.push(getComputedStyle(document.documentElement, "::before").width)')
    body = f"<div role=combobox aria-label=Colour style='width: 200px'>none</div>{PING_BUTTON}"
    tab = await open_with_visuals(define_tool(fill=fill), body, LOG_INPUT_SCRIPT)
    await tab.call("ping", {"colour": "red"})
    assert await evaluate(tab, "[log, document.querySelector('div').textContent]") == [["208px"], "none"]


async def test_site_tool_call_is_replayed_without_writing_fields(start_runtime, site):
    wait_for_click = """new Promise(function poll(resolve) {
        const style = getComputedStyle(document.documentElement, "::after");
        style.scale == "none" ? requestAnimationFrame(() => poll(resolve)) : resolve(document.querySelector("input").value) })"""
    async with start_runtime(visuals=True) as runtime:
        tab = await runtime.open_tab(site.page('register("buy", () => 1)', f"<input name=q>{BUY_BUTTON}"))
        await tab.call("buy", {"q": "x"})
        assert (await evaluate(tab, wait_for_click), await evaluate(tab, "log")) == ("", [])
