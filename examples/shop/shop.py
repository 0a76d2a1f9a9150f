"""Define three tools for the shop page, and order with them. A window opens, where you confirm the order."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
import trio

from webmcp_runtime import Catalog, Locator, Script, Tab, WebToolError, define_web_tool, open_runtime

PAGE_URL = Path(__file__).resolve().with_name("index.html").as_uri()


class CartLine(msgspec.Struct):
    tea: Literal["assam", "oolong", "sencha"]
    quantity: Annotated[int, msgspec.Meta(ge=1, le=20)]


class Delivery(msgspec.Struct):
    name: str
    address: str


view_cart = define_web_tool(
    id="view_cart",
    description="List the cart's teas and its total in dollars.",
    read_only=True,
    execute=Script("() => shop.getCart()"),
)

add_to_cart = define_web_tool(
    id="add_to_cart",
    description="Add a tea to the cart, and return the cart.",
    input_schema=CartLine,
    execute=Script("({tea, quantity}) => shop.addToCart(tea, quantity)"),
)

place_order = define_web_tool(
    id="place_order",
    description="Order what is in the cart. The user confirms with a click.",
    input_schema=Delivery,
    match="/checkout",
    target=Locator("button", "Place order"),
    fields={"address": "Deliver to"},
    require_confirmation=True,
    consequential=True,
    execute=Script("({name, address}) => shop.placeOrder(name, address)"),
)

catalog = Catalog([view_cart, add_to_cart, place_order])


async def order_tea(tab: Tab) -> None:
    print(await add_to_cart.invoke(CartLine("sencha", 2), tab=tab))
    await tab.navigate(f"{PAGE_URL}#/checkout")
    print("Click Place order, or press Esc.")
    try:
        print(await place_order.invoke(Delivery("Front desk", "12 Harbour Road"), tab=tab, timeout=120))
    except WebToolError as error:
        print(error)


async def main() -> None:
    async with open_runtime(headless=False, visuals=True) as runtime:
        await order_tea(await runtime.open_tab(PAGE_URL, catalog=catalog))


if __name__ == "__main__":
    trio.run(main)
