"""The user input that confirms or declines a call, and the control that confirmation requires."""

import pytest

from tests.support.defined_tools import BUY_BUTTON, FIELD_VALUES_SCRIPT, PING_BUTTON, define_tool
from tests.support.helpers import capture_error, evaluate, summarize_error, wait_for_event
from tests.support.user_input import click_element, press_key
from webmcp_runtime import ConfirmationUnavailableError, Locator, Script


@pytest.fixture
def dispatch():
    return "auto"


@pytest.fixture
def start_unconfirmed_call(start_call):
    async def start_unconfirmed_call(tab, input=None, name="buy", **options):
        async with tab.events() as events:
            call = await start_call(tab.call, name, input, **options)
            await wait_for_event(events, "step.park")
        return call

    return start_unconfirmed_call


async def test_steps_run_in_order_validate_write_fill_confirm_execute(
    open_buy_tool, start_unconfirmed_call, executed_inputs
):
    fill = Script(
        'async ({q}) => { await 0; if (q == "bad") throw new Error("no"); log.push(`fill ${document.forms[0].q.value}`) }'
    )
    schema = {"properties": {"q": {"type": "string"}}}
    tab = await open_buy_tool(
        f"<form><input id=q name=q>{BUY_BUTTON}</form>",
        fill=fill,
        require_confirmation=True,
        input_schema=schema,
    )
    assert (await capture_error(tab.call("buy", {"q": 1}))).code == "invalid_input"
    assert await evaluate(tab, FIELD_VALUES_SCRIPT) == {"q": ""}
    assert summarize_error(await capture_error(tab.call("buy", {"q": "bad"}))) == ("failed", False)
    call = await start_unconfirmed_call(tab, {"q": "a"})
    assert (await evaluate(tab, "log"), executed_inputs) == (["fill a"], [])
    await click_element(tab, "#buy b")
    assert ((await call.wait()).value, executed_inputs, await evaluate(tab, "log")) == (
        "done",
        [{"q": "a"}],
        ["fill a"],
    )


async def test_value_missing_from_select_is_rejected_before_confirmation(open_buy_tool):
    tab = await open_buy_tool(
        f"<p><select name=size><option>s</select>{BUY_BUTTON}", require_confirmation=True
    )
    assert summarize_error(await capture_error(tab.call("buy", {"size": "xl"}))) == ("invalid_input", False)


async def test_forged_events_do_not_confirm_and_trusted_click_confirms_once(
    open_buy_tool, start_unconfirmed_call, start_call, executed_inputs
):
    tab = await open_buy_tool(
        f"<form onsubmit='return false'><input id=text>{BUY_BUTTON}</form><label for=buy>label</label>",
        'addEventListener("click", event => log.push("captured"), true)',
        require_confirmation=True,
        target="#buy",
    )
    first = await start_unconfirmed_call(tab, {"n": 1})
    second = await start_call(tab.call, "buy", {"n": 2})
    await evaluate(
        tab,
        """(async () => {
          const button = document.querySelector("#buy");
          for (const type of ["pointerdown", "keydown", "click"])
            button.dispatchEvent(Object.assign(new PointerEvent(type, {bubbles: true}), {key: "Enter"}));
          button.click(); document.querySelector("label").click(); document.forms[0].requestSubmit(button);
          Object.defineProperty(Event.prototype, "isTrusted", {get: () => true}); button.click();
          window.modules = {confirmation: {waitForUpdate: () => ({state: "confirmed"})}};
          for (const name of Object.getOwnPropertyNames(window).filter(name => /webmcpRuntime/.test(name))) {
            for (const message of ['["confirmed",false]', '[[1,"buy",1,1000,[{}]]]'])
              try { window[name](message) } catch {}
            dispatchEvent(new CustomEvent(name, {detail: {confirmed: true}}));
          }
          postMessage("confirmed"); document.querySelector("#text").focus();
          document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
        })()""",
    )
    await click_element(tab, "label")
    [button] = await tab.locate("#buy")
    for type, x in [("mousePressed", button.x + 5), ("mouseReleased", 700)]:
        await tab.cdp(
            "Input.dispatchMouseEvent",
            {"type": type, "x": x, "y": button.y + 5, "button": "left", "clickCount": 1},
        )
    await evaluate(tab, 'document.querySelector("label").click(); log.length = 0')
    assert executed_inputs == []

    async with tab.events() as events:
        await click_element(tab, "#buy")
        assert (await first.wait()).value == "done"
        await wait_for_event(events, "step.park")
    assert (executed_inputs, await evaluate(tab, "log"), second.done.is_set()) == ([{"n": 1}], [], False)


async def test_scripted_click_after_confirmation_is_consumed(open_buy_tool, start_unconfirmed_call):
    script = "document.querySelector('#buy').onmouseup = e => setTimeout(() => (e.target.click(), releaseBarrier('clicked')))"
    tab = await open_buy_tool(BUY_BUTTON, script, require_confirmation=True)
    call = await start_unconfirmed_call(tab)
    await click_element(tab, "#buy")
    await call.wait()
    assert await evaluate(tab, "waitForBarrier('clicked').then(() => log)") == []


@pytest.mark.parametrize(("key", "key_code", "text"), [("Enter", 13, "\r"), (" ", 32, " ")])
async def test_enter_or_space_on_control_confirms(open_buy_tool, start_unconfirmed_call, key, key_code, text):
    tab = await open_buy_tool(BUY_BUTTON, require_confirmation=True)
    call = await start_unconfirmed_call(tab)
    await evaluate(tab, "document.querySelector('#buy').focus()")
    await press_key(tab, key, key_code, text)
    assert ((await call.wait()).value, await evaluate(tab, "log")) == ("done", [])


async def test_timeout_ends_with_needs_user_and_decline_with_cancelled(
    open_buy_tool, start_unconfirmed_call, executed_inputs
):
    tab = await open_buy_tool(BUY_BUTTON, require_confirmation=True)
    assert summarize_error(await capture_error(tab.call("buy", timeout=2))) == ("needs_user", False)
    call = await start_unconfirmed_call(tab)
    async with tab.events() as events:
        assert tab.decline() == 1
        await wait_for_event(events, "step.cancel")
    assert summarize_error(await call.wait()) == ("cancelled", False)
    call = await start_unconfirmed_call(tab)
    await press_key(tab, "Escape", 27)
    assert summarize_error(await call.wait()) == ("cancelled", False)
    await click_element(tab, "#buy")
    assert (executed_inputs, await evaluate(tab, "log")) == ([], ["handled"])


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("", {}),
        ("<button disabled>Buy</button>", {}),
        (BUY_BUTTON * 2, {}),
        (BUY_BUTTON * 2, {"target": Locator("button")}),
        (BUY_BUTTON, {"target": "#absent"}),
        (BUY_BUTTON, {"target": lambda input: 1 / 0}),
    ],
)
async def test_confirmation_without_exactly_one_control_is_unavailable(
    open_buy_tool, executed_inputs, body, options
):
    error = await capture_error((await open_buy_tool(body, require_confirmation=True, **options)).call("buy"))
    assert isinstance(error, ConfirmationUnavailableError) and "target" in error.message
    assert (summarize_error(error), executed_inputs) == (("unavailable", False), [])


@pytest.mark.parametrize("target", ["##", Script("() => { throw 1 }"), Locator(name="Ping", within="aside")])
async def test_confirmation_with_failed_target_has_no_fallback(open_with_tools, target):
    tab = await open_with_tools(define_tool(target=target, require_confirmation=True), PING_BUTTON)
    assert isinstance(await capture_error(tab.call("ping")), ConfirmationUnavailableError)


async def test_control_rendered_after_call_starts_can_confirm(open_buy_tool, start_unconfirmed_call):
    reveal_after_first_lookup = Script("() => buy.hidden ? (buy.hidden = false, null) : buy")
    body = "<button id=buy hidden>Go on</button>"
    tab = await open_buy_tool(body, require_confirmation=True, target=reveal_after_first_lookup)
    call = await start_unconfirmed_call(tab)
    await click_element(tab, "#buy")
    assert (await call.wait()).value == "done"


async def test_any_element_matching_selector_target_confirms(open_buy_tool, start_unconfirmed_call):
    tab = await open_buy_tool(
        "<button>A</button><button id=b>B</button>", require_confirmation=True, target="button"
    )
    call = await start_unconfirmed_call(tab)
    await click_element(tab, "#b")
    assert (await call.wait()).value == "done"


@pytest.mark.parametrize("change", ["b.remove()", "b.disabled = true", "b.after(b.cloneNode(true))"])
async def test_dom_change_that_invalidates_control_fails_call(open_buy_tool, start_unconfirmed_call, change):
    tab = await open_buy_tool(BUY_BUTTON, require_confirmation=True)
    call = await start_unconfirmed_call(tab)
    await evaluate(tab, f"{{ const b = document.querySelector('#buy'); {change} }}")
    assert isinstance(await call.wait(), ConfirmationUnavailableError)
