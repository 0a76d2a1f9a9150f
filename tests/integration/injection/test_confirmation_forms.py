"""Edits, Enter and the page's own submissions while a defined tool waits for confirmation."""

import pytest
import trio

from tests.support.helpers import capture_error, evaluate, summarize_error, wait_for_event
from tests.support.user_input import click_element, press_key, type_text
from webmcp_runtime import Catalog, Script, define_web_tool

FORM = """<form id=form action=/order onsubmit="log.push('submit'); return false">
  <input name=address required><input name=count type=number><input name=pin type=password><input name=note>
  <input name=gift type=checkbox><input name=speed type=radio value=slow><input name=speed type=radio value=fast>
  <select name=size><option value=1>Small<option value=2>Large</select><textarea name=remarks></textarea>
  <button id=buy onclick="log.push('click')">Buy</button><button id=other>Express</button></form>
  <form onsubmit="log.push('search'); return false"><input id=search></form>"""
SCHEMA = {
    "properties": {
        "address": {"type": "string"},
        "remarks": {"type": "string", "pattern": "^(?!.*<script)"},
        "count": {"type": "integer", "maximum": 5},
        "pin": {"type": "string", "pattern": "^[0-9]+$"},
        "note": {"type": "string"},
        "gift": {"type": "boolean"},
        "speed": {"enum": ["slow", "fast"]},
        "size": {"enum": ["Small", "Large"]},
    }
}
INPUT = {"address": "A", "count": 1, "pin": "1", "gift": False, "speed": "slow", "size": "Small"}


@pytest.fixture
def open_waiting_call(runtime, site, start_call, executed_inputs):
    """Return a function that opens a page and returns its tab and a call that waits for confirmation."""

    async def execute(input, ctx):
        executed_inputs.append(input)

    async def open_waiting_call(body=FORM, script="", input=INPUT, submit=False, **options):
        defaults = {"execute": execute, "input_schema": SCHEMA, "target": "#buy"}
        tool = define_web_tool(id="buy", description="d", require_confirmation=True, **defaults | options)
        tab = await runtime.open_tab(site.page(script, body), catalog=Catalog([tool]))
        async with tab.events() as events:
            call = await start_call(tab.call, "buy", input, submit=submit)
            await wait_for_event(events, "call.waiting")
        return tab, call

    return open_waiting_call


async def press_enter(tab, selector):
    await evaluate(tab, f'document.querySelector("{selector}").focus()')
    await press_key(tab, "Enter", 13, "\r")


async def assert_still_waiting(tab, call, *, may_have_run=False):
    # This round trip orders the decline after the page's response to any earlier event.
    await tab.locate("#buy")
    assert tab.decline() == 1
    assert summarize_error(await call.wait()) == ("cancelled", may_have_run)


async def test_edited_fields_replace_the_input_with_typed_values(open_waiting_call, executed_inputs):
    tab, call = await open_waiting_call()
    for name, text in {"address": "007", "count": "3", "pin": "42", "note": "12"}.items():
        await type_text(tab, f"[name={name}]", text)
    for selector in ("[name=gift]", "[value=fast]"):
        await click_element(tab, selector)
    await evaluate(tab, "form.size.focus()")
    await press_key(tab, "ArrowDown", 40)
    await click_element(tab, "#buy")
    expected = {
        "address": "007",
        "count": 3,
        "pin": "42",
        "note": "12",
        "gift": True,
        "speed": "fast",
        "size": "Large",
    }
    assert (await call.wait()).edited_input == expected | {"pin": "••••••"}
    assert executed_inputs == [expected]


async def test_cleared_field_omits_its_parameter_from_a_script(open_waiting_call):
    tab, call = await open_waiting_call(input={"address": "A", "count": 2}, execute=Script("input => input"))
    await type_text(tab, "[name=count]", "")
    await click_element(tab, "#buy")
    result = await call.wait()
    assert (result.value, result.edited_input) == ({"address": "A"}, {"count": None})


async def test_formatting_by_the_page_or_by_fill_is_not_an_edit(open_waiting_call, executed_inputs):
    script = "form.address.oninput = () => form.address.value = form.address.value.toLowerCase()"
    tab, call = await open_waiting_call(script=script, fill=Script("() => { form.note.value = 'filled' }"))
    await click_element(tab, "#buy")
    assert ((await call.wait()).edited_input, executed_inputs) == ({}, [INPUT])


async def test_edit_in_a_field_replaced_by_a_render_is_used(open_waiting_call, executed_inputs):
    tab, call = await open_waiting_call()
    await evaluate(tab, "form.address.replaceWith(form.address.cloneNode())")
    await type_text(tab, "[name=address]", "B")
    await click_element(tab, "#buy")
    assert (await call.wait()).edited_input == {"address": "B"}


@pytest.mark.parametrize(("name", "text"), [("count", "6"), ("pin", "hunter2"), ("remarks", "<script>")])
async def test_edit_that_violates_the_schema_fails_without_executing(
    open_waiting_call, executed_inputs, name, text
):
    tab, call = await open_waiting_call()
    await type_text(tab, f"[name={name}]", text)
    await click_element(tab, "#buy")
    error = await call.wait()
    assert summarize_error(error) == ("invalid_input", False)
    assert f"the user edited {name}" in error.message and "hunter2" not in error.message
    assert (executed_inputs, await evaluate(tab, "log")) == ([], [])


async def test_edit_that_violates_a_field_constraint_keeps_the_call_waiting(
    open_waiting_call, executed_inputs
):
    tab, call = await open_waiting_call()
    for text in ("", "B"):
        await type_text(tab, "[name=address]", text)
        await press_enter(tab, "[name=address]")
    await call.wait()
    assert (executed_inputs, await evaluate(tab, "log")) == ([INPUT | {"address": "B"}], [])


async def test_value_clamped_by_its_field_is_rejected_before_the_wait(runtime, site):
    tool = define_web_tool(id="buy", description="d", require_confirmation=True, execute=Script("() => 1"))
    url = site.page(body="<p><input name=n type=range max=10><button>Buy</button>")
    tab = await runtime.open_tab(url, catalog=Catalog([tool]))
    assert summarize_error(await capture_error(tab.call("buy", {"n": 11}))) == ("invalid_input", False)


@pytest.mark.parametrize(
    ("body", "selector"),
    [
        (FORM, "[name=address]"),
        (
            "<form onsubmit='log.push(1)'><input name=address><button id=buy type=button>Buy</button></form>",
            "input",
        ),
        (
            "<form id=f onsubmit='log.push(1)'><input name=address></form><button id=buy form=f>Buy</button>",
            "input",
        ),
        ("<p><input name=address><button id=buy>Buy</button>", "input"),
        ("<p><input name=address><span id=buy role=button tabindex=0>Buy</span>", "#buy"),
    ],
    ids=["default button", "no submit button", "form attribute", "no form", "ARIA button"],
)
async def test_enter_confirms_and_does_not_reach_the_page(open_waiting_call, executed_inputs, body, selector):
    script = 'for (const type of ["keydown", "keypress", "keyup"]) addEventListener(type, () => log.push(type), true)'
    tab, call = await open_waiting_call(body, script, {"address": "A"})
    await press_enter(tab, selector)
    await call.wait()
    assert (executed_inputs, await evaluate(tab, "log")) == ([{"address": "A"}], [])


@pytest.mark.parametrize(
    ("script", "selector", "expected_log"),
    [
        ("", "textarea", []),
        ("", "#search", ["search"]),
        ("form.prepend(other)", "[name=address]", []),
        ("form.note.ariaExpanded = 'true'", "[name=note]", []),
    ],
    ids=["textarea", "other form", "other default button", "open suggestions"],
)
async def test_enter_with_another_meaning_does_not_confirm(open_waiting_call, script, selector, expected_log):
    tab, call = await open_waiting_call(script=script)
    await press_enter(tab, selector)
    await assert_still_waiting(tab, call)
    assert await evaluate(tab, "log") == expected_log


async def test_other_submissions_are_blocked_only_while_the_call_waits(open_waiting_call, site):
    tab, call = await open_waiting_call(script="form.address.onchange = () => form.requestSubmit()")
    await click_element(tab, "#other")
    await evaluate(tab, "buy.click(); form.requestSubmit(); form.dispatchEvent(new Event('submit'))")
    await evaluate(
        tab, "new Promise(resolve => { navigation.onnavigateerror = () => resolve(); form.submit() })"
    )
    await assert_still_waiting(tab, call)
    assert await evaluate(tab, "log") == []
    assert not [path for _, path in site.requests if path.startswith("/order")]
    await click_element(tab, "#other")
    assert await evaluate(tab, "log") == ["submit"]


async def test_submission_that_cannot_be_blocked_sets_may_have_run(open_waiting_call):
    tab, call = await open_waiting_call(FORM + "<iframe name=frame></iframe>")
    await evaluate(tab, "form.target = 'frame'; form.submit()")
    await assert_still_waiting(tab, call, may_have_run=True)


async def test_execute_can_submit_the_confirmed_form(open_waiting_call):
    tab, call = await open_waiting_call(execute=Script("() => (form.requestSubmit(), log)"))
    await press_enter(tab, "[name=address]")
    assert (await call.wait()).value == ["submit"]


async def test_second_activation_during_execute_does_not_reach_the_page(open_waiting_call):
    started, finish = trio.Event(), trio.Event()

    async def execute(input, ctx):
        started.set()
        await finish.wait()

    tab, call = await open_waiting_call(execute=execute)
    await click_element(tab, "#buy")
    await started.wait()
    await evaluate(tab, "sleep(300)")  # The interval in which every click on the control is consumed.
    await click_element(tab, "#buy")
    await press_enter(tab, "[name=address]")
    finish.set()
    await call.wait()
    assert await evaluate(tab, "log") == []


async def test_submit_option_does_not_confirm(open_waiting_call, executed_inputs):
    tab, call = await open_waiting_call(submit=True)
    await assert_still_waiting(tab, call)
    assert (executed_inputs, await evaluate(tab, "log")) == ([], [])
