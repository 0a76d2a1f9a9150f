"""How a call's input reaches the fields of a `<form toolname>`, and a framework's state."""

import json

import pytest

from tests.support.bundles import bundle_angular, bundle_react, bundle_vue
from tests.support.helpers import capture_error, evaluate, summarize_error
from webmcp_runtime.lanes.forms import FormLane

RESPOND_WITH_ENTRIES = """addEventListener("submit", event => {
  event.preventDefault();
  const entries = Object.fromEntries(new FormData(event.target));
  log.push(entries);
  event.respondWith(Promise.resolve(entries));
});"""


@pytest.fixture
def open_form(open_page):
    async def open_form(fields, script="", attributes="toolautosubmit"):
        body = f"<form id=form toolname=send tooldescription=d {attributes}>{fields}</form>"
        return await open_page(RESPOND_WITH_ENTRIES + script, body)

    return open_form


async def assert_rejected(tab, input, expected_message, code="invalid_input", **options):
    error = await capture_error(tab.call("send", input, **options))
    assert summarize_error(error) == (code, False)
    assert expected_message in error.message
    assert await evaluate(tab, "log") == []


async def test_numbers_are_submitted_exactly(open_form):
    tab = await open_form(
        """<input name=any type=number step=any><input name=cents type=number step=0.01 max=99999999.99>
        <input name=integer type=number><input name=range type=range min=0 max=100000 step=0.001><input name=text>"""
    )
    for name, values in {
        "any": [12345.67, 48.858372, 4155550123, 0.1 + 0.2, -1e-7, 1e21, 2**53],
        "cents": [12345.67, 0.07, 19.99, 99999999.99],
        "integer": [4155550123, -(2**31) - 1],
        "range": [12345.678, 0],
    }.items():
        assert [float((await tab.call("send", {name: value})).value[name]) for value in values] == values
    for text in ("007", "1.10", "1e3", "12345678901234567890"):
        assert (await tab.call("send", {"text": text})).value["text"] == text


async def test_invalid_input_is_rejected_before_any_field_changes(open_form):
    tab = await open_form(
        """<input name=first><input name=range type=range min=0.5 step=1><input name=day type=date>
        <input name=color type=color><input name=price type=hidden value=9><input name=id readonly>
        <input name=off disabled><select name=size><option>s<option disabled>m</select>""",
        "form.oninput = () => log.push('input')",
    )
    invalid_values = {"range": 2, "day": "2027-02-30", "color": "nope", "size": "m"}
    for name, value in (invalid_values | dict.fromkeys(["price", "id", "off", "unknown"], "1")).items():
        await assert_rejected(tab, {"first": "a", name: value}, f"{name}: ")


async def test_number_off_its_step_is_not_submitted(open_form):
    # The schema has no multipleOf, because min is not a multiple of step.
    tab = await open_form("<input name=n type=number min=0.005 step=0.01>")
    await assert_rejected(tab, {"n": 12345.67}, "n: ")
    assert (await tab.call("send", {"n": 12345.675})).value == {"n": "12345.675"}


@pytest.mark.parametrize(
    ("attributes", "handler", "value"),
    [
        ("type=number step=any", "value = Math.round(value)", 1.5),
        ("", "value = value.replace(/\\D/g, '')", "12.5"),
        ("", "value = Number(value)", "007"),
        ("", "value = value.slice(0, 3)", "abcd"),
        ("type=checkbox", "checked = false", True),
    ],
)
async def test_value_changed_by_the_page_is_not_submitted(open_form, attributes, handler, value):
    tab = await open_form(f'<input name=field {attributes} oninput="{handler}">')
    await assert_rejected(tab, {"field": value}, "field: the page changed or rejected the value")


async def test_value_formatted_by_the_page_is_submitted_and_then_restored(open_form):
    tab = await open_form(
        """<input name=phone oninput="value = value.replace(/^(\\d{3})(\\d+)$/, '+1 ($1) $2')">
        <input name=code oninput="value = value.toUpperCase()">
        <input name=price onblur="value &&= Number(value).toFixed(2)">"""
    )
    result = await tab.call("send", {"phone": "4155550123", "code": "ab", "price": "1.5"})
    assert result.value == {"phone": "+1 (415) 5550123", "code": "AB", "price": "1.50"}
    assert (await tab.call("send")).value == {"phone": "", "code": "", "price": ""}


@pytest.mark.parametrize(
    ("value", "masked_value"),
    [("12.50", "$1,250"), ("12345.67", "1,234,567"), ("1250", "$12.50"), ("12", "0,12 €"), ("-5", "$5")],
)
async def test_amount_changed_by_a_currency_mask_is_not_submitted(open_form, value, masked_value):
    tab = await open_form(f"""<input name=amount oninput="value = '{masked_value}'">""")
    await assert_rejected(tab, {"amount": value}, "amount: the page changed or rejected the value")


async def test_amount_formatted_by_a_currency_mask_is_submitted(open_form):
    masked_values = {"1234.5": "$1,234.50", "1234.50": "1.234,50 €", "-5": "-$5", "1234567": "₹12,34,567"}
    tab = await open_form(
        '<input name=amount oninput="value = maskedValues[value]">',
        f"const maskedValues = {json.dumps(masked_values)};",
    )
    for value, masked_value in masked_values.items():
        assert (await tab.call("send", {"amount": value})).value == {"amount": masked_value}


async def test_field_reset_by_a_later_field_is_written_again(open_form):
    tab = await open_form("""<input name=city><input name=country onchange="form.city.value = ''">""")
    assert (await tab.call("send", {"city": "a", "country": "b"})).value == {"city": "a", "country": "b"}


async def test_write_that_changes_the_schema_still_submits(open_form):
    tab = await open_form(
        '<input name=gift type=checkbox onchange="form.note.disabled = !checked"><input name=note value=n disabled>'
    )
    assert (await tab.call("send", {"gift": True})).value == {"gift": "on", "note": "n"}


@pytest.mark.parametrize("method", ["submit", "requestSubmit"])
async def test_submission_by_a_change_handler_waits_for_all_fields(open_form, method):
    tab = await open_form(f'<input name=a onchange="form.{method}()"><input name=b>')
    assert (await tab.call("send", {"a": "1", "b": "2"})).value == {"a": "1", "b": "2"}
    assert await evaluate(tab, "log") == [{"a": "1", "b": "2"}]


async def test_form_replaced_during_its_fill_is_filled_again(open_form):
    script = "const copy = form.cloneNode(true); form.oninput = () => form.replaceWith(copy)"
    tab = await open_form("<input name=a><input name=b>", script)
    assert (await tab.call("send", {"a": "1", "b": "2"})).value == {"a": "1", "b": "2"}


@pytest.mark.parametrize("attributes", ["toolautosubmit", ""])
async def test_form_replaced_after_its_fill_is_not_submitted_empty(open_form, monkeypatch, attributes):
    tab = await open_form(
        "<input name=a><button>Go</button>", "const copy = form.cloneNode(true)", attributes
    )
    wait_for_registration = FormLane._wait_for_registration

    async def replace_form_first(lane, name):
        await evaluate(tab, 'form.replaceWith(copy); scheduler.postTask(() => {}, {priority: "background"})')
        return await wait_for_registration(lane, name)

    monkeypatch.setattr(FormLane, "_wait_for_registration", replace_form_first)
    await assert_rejected(tab, {"a": "1"}, "replaced the form", "interrupted")


async def test_omitted_radio_group_is_cleared(open_form):
    tab = await open_form("<input type=radio name=speed value=slow><input type=radio name=speed value=fast>")
    assert (await tab.call("send", {"speed": "fast"})).value == {"speed": "fast"}
    assert (await tab.call("send")).value == {}


async def test_fields_named_like_form_properties_are_written(open_form):
    names = ["elements", "isConnected", "getRootNode", "target", "method", "requestSubmit", "__proto__"]
    tab = await open_form("".join(f"<input name={name}>" for name in names) + "<button>Go</button>", "", "")
    input = {name: name for name in names}
    assert (await tab.call("send", input, submit=True)).value == input


async def test_form_in_a_closed_shadow_root_gets_exact_numbers(open_page):
    tab = await open_page(
        f"""const root = host.attachShadow({{mode: "closed"}});
        root.innerHTML = "<form toolname=send tooldescription=d toolautosubmit><input name=n type=number step=any></form>";
        root.{RESPOND_WITH_ENTRIES}""",
        "<div id=host></div>",
    )
    assert (await tab.call("send", {"n": 12345.67})).value == {"n": "12345.67"}


@pytest.mark.parametrize(
    ("buttons", "code", "expected_message"),
    [
        ("<button type=button>Go</button>", "unavailable", "has no submit button"),
        ("<button disabled>Go</button><button>Delete</button>", "unavailable", "button is disabled (mail: "),
        ("<button>Go</button>", "invalid_input", "mail: "),
    ],
)
async def test_submit_option_without_a_submittable_form_fails(open_form, buttons, code, expected_message):
    tab = await open_form(f"<input name=mail type=email>{buttons}", attributes="")
    await assert_rejected(tab, {"mail": "nope"}, expected_message, code, submit=True)


DEFAULT_STATE = {
    "text": "", "notes": "", "amount": 1, "level": 5, "day": "", "gift": False, "news": True, "tags": ["a"],
    "speed": "slow", "size": "s", "extras": [], "optional": "",
}  # fmt: skip
INPUT = {
    "text": "007", "notes": "a\nb", "amount": 12345.67, "level": 1234.567, "day": "2027-01-02", "gift": True,
    "news": False, "tags": ["b", "c"], "speed": "fast", "size": "m", "extras": ["a", "c"],
}  # fmt: skip

# Each app responds with the state that it last rendered. Its button is enabled by a render too.
APP_PRELUDE = f"""const initialState = {json.dumps(DEFAULT_STATE)};
const respond = event => {{
  event.preventDefault();
  log.push("submit");
  event.respondWith(Promise.resolve(JSON.parse(document.querySelector("pre").textContent)));
}};
const readField = (field, state) =>
  field.multiple ? [...field.selectedOptions].map(option => option.value)
  : field.name == "tags" ? [..."abc"].filter(tag => tag == field.value ? field.checked : state.tags.includes(tag))
  : field.type == "checkbox" ? field.checked
  : /number|range/.test(field.type) ? field.valueAsNumber : field.value;
"""

REACT_APP = """const h = React.createElement;
function App() {
  const [state, setState] = React.useState(initialState);
  const renderedState = React.useDeferredValue(state);
  const onChange = ({target}) => setState({...state, [target.name]: readField(target, state)});
  const field = (tag, name, props, ...children) => h(tag, {name, onChange, value: state[name], ...props}, ...children);
  const choice = (type, name, value, checked) => field("input", name, {type, value, checked});
  const options = values => [...values].map(value => h("option", {}, value));
  return h("form", {toolname: "send", tooldescription: "d", toolautosubmit: AUTOSUBMIT, onSubmit: event => respond(event.nativeEvent)},
    field("input", "text"), field("textarea", "notes"), field("input", "amount", {type: "number", step: "any"}),
    field("input", "level", {type: "range", max: 9999, step: 0.001}), field("input", "day", {type: "date"}),
    choice("checkbox", "gift", "on", state.gift), choice("checkbox", "news", "on", state.news),
    ...[..."abc"].map(tag => choice("checkbox", "tags", tag, state.tags.includes(tag))),
    ...["slow", "fast"].map(speed => choice("radio", "speed", speed, state.speed == speed)),
    ...[..."xy"].map(value => choice("radio", "optional", value, state.optional == value)),
    field("select", "size", {}, ...options("sm")), field("select", "extras", {multiple: true}, ...options("abc")),
    h("button", {disabled: !renderedState.text}, "Send"), h("pre", {}, JSON.stringify(renderedState)));
}
ReactDOM.createRoot(document.querySelector("main")).render(h(React.StrictMode, {}, h(App)));"""

VUE_APP = """Vue.createApp({
  setup: () => ({state: Vue.reactive(initialState), respond, autosubmit: AUTOSUBMIT}),
  template: `<form toolname=send tooldescription=d :toolautosubmit="autosubmit" @submit="respond">
    <input name=text v-model="state.text"><textarea name=notes v-model.lazy="state.notes"></textarea>
    <input name=amount type=number step=any v-model="state.amount">
    <input name=level type=range max=9999 step=0.001 v-model.number="state.level">
    <input name=day type=date v-model="state.day">
    <input name=gift type=checkbox v-model="state.gift"><input name=news type=checkbox v-model="state.news">
    <input v-for="tag in 'abc'" name=tags type=checkbox :value="tag" v-model="state.tags">
    <input v-for="speed in ['slow', 'fast']" name=speed type=radio :value="speed" v-model="state.speed">
    <input v-for="value in 'xy'" name=optional type=radio :value="value" v-model="state.optional">
    <select name=size v-model="state.size"><option v-for="size in 'sm'">{{size}}</option></select>
    <select name=extras multiple v-model="state.extras"><option v-for="extra in 'abc'">{{extra}}</option></select>
    <button :disabled="!state.text">Send</button><pre>{{JSON.stringify(state)}}</pre></form>`,
}).mount("main");"""

ANGULAR_APP = """class App {
  state = Angular.signal(initialState);
  autosubmit = AUTOSUBMIT;
  respond = respond;
  stringify = JSON.stringify;
  update({target}) { this.state.update(state => ({...state, [target.name]: readField(target, state)})) }
}
Angular.Component({selector: "main", template: `@let s = state();
  <form toolname=send tooldescription=d [attr.toolautosubmit]="autosubmit" (submit)="respond($event)">
    <input name=text [value]="s.text" (input)="update($event)">
    <textarea name=notes [value]="s.notes" (blur)="update($event)"></textarea>
    <input name=amount type=number step=any [value]="s.amount" (input)="update($event)">
    <input name=level type=range max=9999 step=0.001 [value]="s.level" (input)="update($event)">
    <input name=day type=date [value]="s.day" (input)="update($event)">
    <input name=gift type=checkbox [checked]="s.gift" (change)="update($event)">
    <input name=news type=checkbox [checked]="s.news" (change)="update($event)">
    @for (v of ['a', 'b', 'c']; track v) { <input name=tags type=checkbox [value]="v" [checked]="s.tags.includes(v)" (change)="update($event)"> }
    @for (v of ['slow', 'fast']; track v) { <input name=speed type=radio [value]="v" [checked]="s.speed == v" (change)="update($event)"> }
    @for (v of ['x', 'y']; track v) { <input name=optional type=radio [value]="v" [checked]="s.optional == v" (change)="update($event)"> }
    <select name=size (change)="update($event)">@for (v of ['s', 'm']; track v) { <option [selected]="s.size == v">{{v}}</option> }</select>
    <select name=extras multiple (change)="update($event)">@for (v of ['a', 'b', 'c']; track v) { <option [selected]="s.extras.includes(v)">{{v}}</option> }</select>
    <button [disabled]="!s.text">Send</button><pre>{{stringify(s)}}</pre></form>`})(App);
Angular.bootstrapApplication(App, {providers: [Angular.provideZonelessChangeDetection()]});"""

APPS = {
    "react": (bundle_react, REACT_APP),
    "vue": (bundle_vue, VUE_APP),
    "angular": (bundle_angular, ANGULAR_APP),
}


@pytest.fixture(params=APPS)
def open_app(request, open_page, site):
    bundle, source = APPS[request.param]
    site.routes["/framework.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, bundle())

    async def open_app(*, has_autosubmit):
        script = APP_PRELUDE + source.replace("AUTOSUBMIT", '""' if has_autosubmit else "null")
        tab = await open_page(script, '<main></main><script src="/framework.js"></script>')
        await tab.wait_for_tool("send")
        return tab

    return open_app


@pytest.mark.parametrize("has_autosubmit", [True, False])
async def test_controlled_form_gets_every_field_type_and_its_restoration(open_app, has_autosubmit):
    tab = await open_app(has_autosubmit=has_autosubmit)
    for input in (INPUT, {"text": "a"}, INPUT | {"tags": [], "extras": ["b"]}):
        assert (await tab.call("send", input, submit=not has_autosubmit)).value == DEFAULT_STATE | input


async def test_controlled_radio_group_that_cannot_be_cleared_is_not_submitted_again(open_app):
    tab = await open_app(has_autosubmit=True)
    assert (await tab.call("send", {"optional": "x"})).value["optional"] == "x"
    await evaluate(tab, "log.length = 0")
    for _ in range(2):
        await assert_rejected(tab, {}, "optional: the page cannot clear an earlier call's value")
    assert (await tab.call("send", {"optional": "y"})).value["optional"] == "y"


@pytest.mark.parametrize("payment", ["card", "invoice"])
async def test_react_shop_checkout_stores_every_input_type(runtime, start_app, payment):
    details = {
        "name": "Zoé", "email": "a@example.test", "phone": "4155550123", "website": "https://example.test/",
        "password": "007", "birth_month": "1990-04", "address": "a\nb", "country": "CA", "shipping": "express",
        "delivery_date": "2027-03-04", "delivery_time": "09:30", "pickup_point": "1.10",
        "reminder": "2027-03-03T18:00", "repeat_week": "2027-W20", "attempts": 4, "samples": ["wax", "map"],
        "updates": ["email", "sms"], "gift": True, "newsletter": False, "ribbon": "#aa0033", "donation": 12345.67,
    }  # fmt: skip
    app = start_app("react")
    tab = await runtime.open_tab(app.get_url("session"))
    await tab.wait_for_tool("open_product")
    await tab.call("open_product", {"id": "boots"})
    await tab.call("add_to_cart")
    await tab.call("open_cart")
    await tab.call("start_checkout", {"payment": payment})
    await tab.call(f"pay_by_{payment}", details, submit=True)
    [order] = (await app.fetch_state("session"))["orders"]
    assert order["details"] == details | {"attempts": "4", "donation": "12345.67"}
