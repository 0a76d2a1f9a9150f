"""Declarative tools: `<form toolname>`."""

import pytest

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    collect_events_until,
    direct_only,
    evaluate,
    summarize_error,
    wait_for_event,
)
from tests.support.user_input import click_element, press_key, type_text

interface = both_interfaces()

FIELDS = """<label>Prénom <input name=first required></label><input name=note><input name=n type=number max=5>
  <input name=gift type=checkbox><select name=size><option>s<option>m</select><button>Send</button>"""
FORM_ENTRIES = "Object.fromEntries(new FormData(form))"


def build_form(response=FORM_ENTRIES, attributes="toolautosubmit"):
    script = f"""const form = document.forms[0];
        form.onsubmit = event => {{
          event.preventDefault(); log.push(form.first.value); releaseBarrier("submitted");
          if (event.agentInvoked) event.respondWith((async () => {response})());
        }}"""
    return script, f'<form toolname=send tooltitle=Send tooldescription="Sends" {attributes}>{FIELDS}</form>'


async def test_form_is_listed_with_its_schema_and_returns_an_object(open_page):
    tab = await open_page(*build_form())
    [tool] = tab.tools()
    assert (tool.kind, tool.lane, tool.title) == ("form", "native", "Send")
    assert tool.input_schema["properties"]["first"]["description"] == "Prénom"
    assert (await tab.call("send", {"first": "Zoé"})).value == {
        "first": "Zoé",
        "note": "",
        "n": "",
        "size": "s",
    }
    for invalid_input in ({}, {"first": "a", "n": 9}, {"first": "a", "unknown": 1}):
        assert summarize_error(await capture_error(tab.call("send", invalid_input))) == (
            "invalid_input",
            False,
        )
    assert await evaluate(tab, "log") == ["Zoé"]


@direct_only
async def test_form_on_direct_lane_returns_exact_result_and_error(open_page):
    tab = await open_page(*build_form("eval(form.first.value)"))
    for source, value in [('"1.10"', "1.10"), ('""', ""), ("undefined", None), ('({c: "Ã©"})', {"c": "Ã©"})]:
        assert (await tab.call("send", {"first": source})).value == value
    for source, message in [('throw new Error("no stock")', "no stock"), ("Symbol()", "symbol")]:
        assert message in (await capture_error(tab.call("send", {"first": source}))).message


async def test_omitted_field_resets_earlier_call_value_and_keeps_user_value(open_page):
    tab = await open_page(*build_form())
    await tab.call("send", {"first": "a", "note": "secret", "n": 3, "gift": True, "size": "m"})
    assert (await tab.call("send", {"first": "b"})).value == {"first": "b", "note": "", "n": "", "size": "s"}

    await tab.call("send", {"first": "c", "note": "written"})
    await evaluate(tab, "form.note.select()")
    await tab.cdp("Input.insertText", {"text": "typed"})
    assert (await tab.call("send", {"first": "d"})).value["note"] == "typed"
    assert (await tab.call("send", {"first": "e", "note": "written"})).value["note"] == "written"
    assert (await tab.call("send", {"first": "f"})).value["note"] == "typed"


async def test_form_without_autosubmit_waits_for_the_user(open_page, start_call):
    tab = await open_page(*build_form(attributes=""))
    async with tab.events() as events:
        unsubmitted_call = await start_call(tab.call, "send", {"first": "a", "note": "x"}, timeout=1)
        await wait_for_event(events, "call.waiting")
        assert (await unsubmitted_call.wait()).code == "needs_user"
        assert await evaluate(tab, "[form.first.value, log]") == ["a", []]

        await evaluate(
            tab, 'form.first.oninput = () => setTimeout(() => form.querySelector("button").click()); 0'
        )
        assert (await tab.call("send", {"first": "b"})).value == {
            "first": "b",
            "note": "",
            "n": "",
            "size": "s",
        }


async def test_form_that_navigates_returns_json_ld_of_next_page(open_page, site):
    url = site.page(body='<script type="application/ld+json">{"ok":"é"}</script>')
    tab = await open_page(
        body=f'<form toolname=go tooldescription=d toolautosubmit action="{url}"><input name=q></form>'
    )
    result = await tab.call("go", {"q": "x"})
    assert (result.navigated, result.value, tab.url) == (True, [{"ok": "é"}], f"{url}?q=x")


async def test_field_with_non_ascii_name_is_filled(open_page, site):
    url = site.page(body='<script type="application/ld+json">1</script>')
    script = """document.forms[0].onsubmit = event => {
      const {value} = event.target.prénom;
      if (value != "go") event.preventDefault(), event.respondWith(Promise.resolve({value}));
    }"""
    body = f'<form toolname=t tooldescription=d toolautosubmit action="{url}"><input name=prénom></form>'
    tab = await open_page(script, body)
    assert (await tab.call("t", {"prénom": "Zoé"})).value == {"value": "Zoé"}
    assert (await tab.call("t", {"prénom": "go"})).value == [1]


async def test_form_cancelled_after_submission_gives_late_result_to_no_other_call(open_page, start_call):
    tab = await open_page(
        *build_form('{ const first = form.first.value; await waitForBarrier("go"); return first }')
    )
    first = await start_call(tab.call, "send", {"first": "a"})
    await evaluate(tab, 'waitForBarrier("submitted")')
    first.scope.cancel()
    second = await start_call(tab.call, "send", {"first": "b"})
    await evaluate(tab, 'releaseBarrier("go")')
    assert (await second.wait()).value == "b"
    assert await evaluate(tab, "log") == ["a", "b"]


@pytest.mark.parametrize("late_event", ["input", "submit"])
async def test_form_that_never_responds_runs_later_calls_with_their_own_results(
    open_page, start_call, late_event
):
    script, body = build_form("""{
        const first = form.first.value;
        await (first == "a" ? waitForBarrier("late") : waitForBarrier("late").then(() => sleep(0)));
        return first }""")
    tab = await open_page(script, body)
    first = await start_call(tab.call, "send", {"first": "a"})
    await evaluate(
        tab,
        f'waitForBarrier("submitted").then(() => form.addEventListener("{late_event}", () => releaseBarrier("late")))',
    )
    async with tab.events() as events:
        first.scope.cancel()
        assert [(await tab.call("send", {"first": name})).value for name in "bc"] == ["b", "c"]
        event_types = [event.type for event in await collect_events_until(events, "call.started")]
    assert not [type for type in event_types if type.startswith("tool.")]
    assert await evaluate(tab, "log") == ["a", "b", "c"]


async def test_form_reset_cancels_waiting_call_and_form_removal_removes_tool(open_page):
    tab = await open_page(*build_form(attributes=""))
    await evaluate(tab, "form.first.oninput = () => setTimeout(() => form.reset()); 0")
    assert (await capture_error(tab.call("send", {"first": "a"}, timeout=5))).code == "cancelled"
    async with tab.events() as events:
        await evaluate(tab, "form.remove()")
        assert (await wait_for_event(events, "tool.removed")).tool == "send"


async def test_form_edited_before_submission_reports_edited_input(open_page, start_call):
    script, body = build_form(attributes="")
    tab = await open_page(script, body.replace("<button>", "<input name=pin type=password><button>"))
    async with tab.events() as events:
        call = await start_call(tab.call, "send", {"first": "a", "note": "kept", "n": 1, "pin": "1"})
        await wait_for_event(events, "call.waiting")
    await type_text(tab, "[name=n]", "4")
    await type_text(tab, "[name=pin]", "2")
    await evaluate(tab, "form.gift.focus()")
    await press_key(tab, " ", 32, " ")
    await evaluate(tab, "form.first.focus()")
    await press_key(tab, "Enter", 13, "\r")
    result = await call.wait()
    assert result.value == {"first": "a", "note": "kept", "n": "4", "gift": "on", "size": "s", "pin": "2"}
    assert result.edited_input == {"n": 4, "gift": True, "pin": "••••••"}
    assert (await tab.call("send", {"first": "b"}, submit=True)).edited_input == {}


@pytest.mark.local_only
async def test_form_edited_before_navigation_reports_edited_input(open_page, site, start_call):
    url = site.page()
    tab = await open_page(
        body=f"<form toolname=go tooldescription=d action={url}><input name=q><button>Go</button></form>"
    )
    async with tab.events() as events:
        call = await start_call(tab.call, "go", {"q": "a"})
        await wait_for_event(events, "call.waiting")
    await type_text(tab, "input", "b")
    await click_element(tab, "button")
    result = await call.wait()
    assert (result.navigated_to, result.edited_input) == (f"{url}?q=b", {"q": "b"})


async def test_submit_option_clicks_the_default_button_without_waiting(open_page):
    script, body = build_form("[form.first.value, event.submitter.textContent]", attributes="")
    tab = await open_page(script, body.replace("</form>", "<button>Delete</button></form>"))
    async with tab.events() as events:
        assert (await tab.call("send", {"first": "a"}, submit=True)).value == ["a", "Send"]
        assert "call.waiting" not in [
            event.type for event in await collect_events_until(events, "call.ended")
        ]
    assert await evaluate(tab, "log") == ["a"]
