"""The search for a parameter's field, and writes to each field type."""

import pytest

from tests.support.bundles import bundle_react
from tests.support.defined_tools import FIELD_VALUES_SCRIPT, PING_BUTTON, define_tool
from tests.support.helpers import collect_events_until, evaluate
from webmcp_runtime import Locator, Script


@pytest.fixture
def dispatch():
    return "auto"


async def test_fields_of_each_type_are_written_in_document_order(open_buy_tool):
    tab = await open_buy_tool(
        """<form><input id=far name=note></form>
        <form><input id=note name=note><label>Card no <input id=card type=password></label>
        <label>Your e-mail <input id=mail></label><input id=count name=count type=number>
        <input id=day name=day type=date><select id=size name=size><option>s<option>m</select>
        <input id=gift name=gift type=checkbox><input id=news name=news type=checkbox checked>
        <input id=r1 name=speed type=radio value=slow><input id=r2 name=speed type=radio value=fast>
        <input id=skip name=skip><input id=list name=list><input id=unmatched name=unmatched>
        <textarea id=other aria-label=Remarks></textarea><div role=combobox aria-label=Colour>none</div>
        <button type=button onclick="log.push('clicked')">Buy</button></form>""",
        'for (const type of ["input", "change"]) addEventListener(type, e => log.push(`${type} ${e.target.id}`))',
        input_schema={"properties": {"to": {"title": "Your e-mail"}}},
        fields={"skip": False, "words": "Remarks", "unmatched": Locator(name="nothing")},
    )
    input = {
        "words": "w", "speed": "fast", "news": True, "gift": True, "size": "m", "day": "2027-01-02", "count": 2,
        "to": "a@b", "cardNo": "1234", "note": "n", "skip": "x", "list": ["x"], "unmatched": "x", "colour": "red", "none": 1,
    }  # fmt: skip
    async with tab.events() as events:
        await tab.call("buy", input)
        steps = [
            event
            for event in await collect_events_until(events, "step.result")
            if event.type.startswith("step.")
        ]
    assert await evaluate(tab, FIELD_VALUES_SCRIPT) == {
        "far": "", "note": "n", "card": "1234", "mail": "a@b", "count": "2", "day": "2027-01-02", "size": "m",
        "gift": True, "news": True, "r1": False, "r2": True, "skip": "", "list": "", "unmatched": "", "other": "w",
    }  # fmt: skip
    written = ["note", "card", "mail", "count", "day", "size", "gift", "r2", "other"]
    assert await evaluate(tab, "log") == [f"{type} {id}" for id in written for type in ("input", "change")]
    assert await evaluate(tab, 'document.querySelector("div").textContent') == "none"
    assert [step.type for step in steps] == ["step.start", *["step.fill"] * 10, "step.result"]
    assert [step.data["value"] for step in steps[1:3]] == ["n", "••••••"]


async def test_react_controlled_form_receives_values(open_buy_tool, site):
    site.routes["/react.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, bundle_react())
    tab = await open_buy_tool(
        '<main></main><script src="/react.js"></script>',
        """const h = React.createElement;
        function App() {
          const [state, set] = React.useState({who: "", size: "s", gift: false});
          const bind = (name, key = "value") => ({name, [key]: state[name], onChange: ({target}) => {
            const value = target[key]; set(old => ({...old, [name]: value})) }});
          return h("form", {}, h("input", bind("who")), h("input", {type: "checkbox", ...bind("gift", "checked")}),
            h("select", bind("size"), h("option", {}, "s"), h("option", {}, "m")),
            h("button", {}, "Buy"), h("output", {}, JSON.stringify(state)));
        }
        ReactDOM.flushSync(() => ReactDOM.createRoot(document.querySelector("main")).render(h(App)))""",
        execute=Script('() => JSON.parse(document.querySelector("output").textContent)'),
    )
    for input in ({"who": "Zoé", "size": "m", "gift": True}, {"who": "", "size": "s", "gift": False}):
        assert (await tab.call("buy", input)).value == input


@pytest.mark.parametrize("count", [1, 2, 3])
async def test_field_precedence_is_name_then_schema_title_then_words(open_with_tools, count):
    fields = ["aria-label='zip code'", "aria-label=Postcode", "name=zipCode"][:count]
    body = "".join(f"<input id=f{n} {field}>" for n, field in enumerate(fields, 1))
    tab = await open_with_tools(
        define_tool(input_schema={"properties": {"zipCode": {"title": "Postcode"}}}), body + PING_BUTTON
    )
    await tab.call("ping", {"zipCode": "a"})
    assert [id for id, value in (await evaluate(tab, FIELD_VALUES_SCRIPT)).items() if value] == [f"f{count}"]


async def test_explicit_label_has_no_fallback_and_locator_selects_field(open_with_tools):
    tool = define_tool(fields={"a": "Absent", "b": Locator("textbox", "Other")})
    tab = await open_with_tools(
        tool, f"<input id=a name=a><input id=b name=b><input id=c aria-label=Other>{PING_BUTTON}"
    )
    await tab.call("ping", {"a": "1", "b": "2"})
    assert await evaluate(tab, FIELD_VALUES_SCRIPT) == {"a": "", "b": "", "c": "2"}
