"""Serve the page as described in shop.toml, then run `webmcp-runtime load examples/load/shop.py`."""

from webmcp_runtime.load import Data, Journey, Load, Scenario, User


async def fill_cart(user: User) -> None:
    product = user.variables["product"]
    search_result = await user.call("search", {"query": product["query"]}, check=lambda value: value["items"])
    for item in search_result.value["items"]:
        await user.call("add_to_cart", {"sku": item["sku"], "quantity": product["quantity"]})
    await user.pause("100ms", "300ms")


scenario = Scenario(
    url="http://127.0.0.1:8000/shop.html",
    load=Load(users=4, duration="10s"),
    data={"product": Data(file="products.csv")},
    journeys=[Journey(run=fill_cart)],
    thresholds=["p95<250ms", "errors<1%"],
)
