"""`Tab.locate`, and the search for a defined tool's control."""

import re

import pytest

from tests.support.defined_tools import FIELD_VALUES_SCRIPT, PING_BUTTON, define_tool
from tests.support.helpers import evaluate
from webmcp_runtime import Locator, Script


@pytest.fixture
def dispatch():
    return "auto"


async def test_locate_matches_role_and_accessible_name(open_page):
    tab = await open_page(
        'document.querySelector("#host").attachShadow({mode: "open"}).innerHTML = "<button class=in>Shadow</button>"',
        """<button>Lend  book now</button><nav aria-label=Side><a href=#> LEND BOOK </a></nav><h1>Lend book</h1>
        <button hidden>Lend a</button><p inert><button>Lend b</button></p><p aria-hidden=true><button>Lend c</button></p>
        <button disabled>Lend d</button><span role=button aria-disabled=true>Lend e</span>
        <span role=switch aria-labelledby=l>x</span><i id=l>Dark mode</i><div id=host></div>""",
    )

    async def locate_names(*args, **options):
        return [" ".join(control.name.split()) for control in await tab.locate(Locator(*args, **options))]

    assert await locate_names(name="Lend book") == ["LEND BOOK"]
    assert (
        await locate_names(name="Lend")
        == await locate_names(name=re.compile("(?i)book"))
        == ["Lend book now", "LEND BOOK"]
    )
    assert await locate_names(name="book") == []
    assert await locate_names("heading") == ["Lend book"]
    assert await locate_names("switch", "dark") == ["Dark mode"]
    assert (
        await locate_names(name="lend", within="nav")
        == await locate_names(name="lend", within=Locator(name="side"))
        == ["LEND BOOK"]
    )
    assert await locate_names(name="lend", within="aside") == []
    assert (
        await locate_names("button", "Shadow")
        == [control.name for control in await tab.locate("button.in")]
        == ["Shadow"]
    )
    assert len(await tab.locate("button, span")) == 3


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({}, "by_id"),
        ({"title": "Order"}, "by_title"),
        ({"id": "marked"}, "by_mark"),
        ({"target": "#pick"}, "picked"),
        ({"target": Locator("link", "Pick")}, "picked"),
        ({"target": lambda input: Locator(name=input["q"])}, "picked"),
        ({"target": Script("input => ({role: 'link', name: input.q})")}, "picked"),
        ({"target": Script("() => document.querySelector('#pick')")}, "picked"),
        ({"target": lambda input: 1 / 0}, "by_id"),
        ({"target": Script("() => { throw 1 }")}, "by_id"),
        ({"target": "##"}, "by_id"),
        ({"id": "absent"}, None),
    ],
)
async def test_control_determines_nearest_field(open_buy_tool, options, field):
    controls = {
        "by_id": "<button>Buy now</button>",
        "by_title": "<span role=tab>order</span>",
        "by_mark": "<span toolname=marked>x</span>",
        "picked": "<a id=pick href=#>Pick</a>",
    }
    tab = await open_buy_tool(
        "".join(f"<p><input id={id} name=q>{html}</p>" for id, html in controls.items()), **options
    )
    assert (await tab.call(options.get("id", "buy"), {"q": "Pick"})).value == "done"
    assert await evaluate(tab, FIELD_VALUES_SCRIPT) == {id: "Pick" if id == field else "" for id in controls}


@pytest.mark.parametrize("role", ["button", "link", "tab", "menuitem", "switch"])
async def test_control_of_each_role_is_found_by_name(open_with_tools, role):
    tab = await open_with_tools(
        define_tool("sendPing"), f"<input id=q name=q><span role={role}>Send ping now</span>"
    )
    await tab.call("sendPing", {"q": "a"})
    assert await evaluate(tab, FIELD_VALUES_SCRIPT) == {"q": "a"}


@pytest.mark.parametrize(("target", "field"), [("#t", "target"), (None, "mark")])
async def test_control_precedence_is_target_then_toolname_then_name(open_with_tools, target, field):
    controls = {"named": PING_BUTTON, "mark": "<b toolname=ping>x</b>", "target": "<b id=t>x</b>"}
    body = "".join(f"<p><input id={id} name=q>{html}</p>" for id, html in controls.items())
    tab = await open_with_tools(define_tool(target=target), body)
    await tab.call("ping", {"q": "a"})
    assert [id for id, value in (await evaluate(tab, FIELD_VALUES_SCRIPT)).items() if value] == [field]
