"""The example shop, with its tools defined in Python and in a catalog file."""

from pathlib import Path

import pytest

from examples.shop import shop
from tests.support.helpers import capture_error, evaluate, list_tool_names, wait_for_event
from tests.support.user_input import click_element, press_key, type_text
from webmcp_runtime import load_catalog


@pytest.fixture(params=["python", "toml"])
def catalog(request):
    path = Path(shop.__file__).with_name("catalog.toml")
    return shop.catalog if request.param == "python" else load_catalog(path)


async def test_order_with_confirmation_click_is_filled_in_and_placed_once(runtime, catalog, start_call):
    assert (await runtime.open_tab(shop.PAGE_URL)).tools() == []
    tab = await runtime.open_tab(shop.PAGE_URL, catalog=catalog)
    assert list_tool_names(tab) == ["add_to_cart", "view_cart"]
    error = await capture_error(tab.call("add_to_cart", {"tea": "assam", "quantity": 21}))
    assert error.code == "invalid_input"
    await tab.call("add_to_cart", {"tea": "oolong", "quantity": 3})
    assert (await tab.call("view_cart")).value == {"items": {"oolong": 3}, "total": 27}

    await click_element(tab, "[href='#/checkout']")
    await tab.wait_for_tool("place_order")
    async with tab.events() as events:
        order = await start_call(tab.call, "place_order", {"name": "N", "address": "A"})
        await wait_for_event(events, "step.park")
    assert await evaluate(tab, "[checkout.name.value, checkout.line1.value, shop.orders]") == ["N", "A", []]
    await click_element(tab, "#checkout button")
    assert (await order.wait()).value == {"number": 1, "total": 27}
    assert await evaluate(tab, "shop.orders.length") == 1


@pytest.mark.parametrize("action", ["click", "Enter"])
async def test_order_with_corrected_address_is_placed_once_to_that_address(
    runtime, catalog, start_call, action
):
    tab = await runtime.open_tab(f"{shop.PAGE_URL}#/checkout", catalog=catalog)
    await evaluate(tab, 'shop.addToCart("assam", 1)')
    async with tab.events() as events:
        order = await start_call(tab.call, "place_order", {"name": "N", "address": "Old Road"})
        await wait_for_event(events, "step.park")
    await type_text(tab, "[name=line1]", "New Road")
    await (click_element(tab, "#checkout button") if action == "click" else press_key(tab, "Enter", 13, "\r"))
    result = await order.wait()
    assert (result.value, result.edited_input) == ({"number": 1, "total": 6}, {"address": "New Road"})
    assert await evaluate(tab, "shop.orders.map(order => order.address)") == ["New Road"]


@pytest.mark.parametrize(
    ("is_confirmed", "expected_prefix"), [(True, "{'number': 1, 'total': 16}"), (False, "[cancelled]")]
)
async def test_program_after_user_decision_prints_outcome(
    start_runtime, start_call, capsys, is_confirmed, expected_prefix
):
    async with start_runtime() as runtime:
        tab = await runtime.open_tab(shop.PAGE_URL, catalog=shop.catalog)
        async with tab.events() as events:
            program = await start_call(shop.order_tea, tab)
            await wait_for_event(events, "step.park")
        await (click_element(tab, "#checkout button") if is_confirmed else press_key(tab, "Escape", 27))
        await program.wait()
    assert capsys.readouterr().out.splitlines()[-1].startswith(expected_prefix)
