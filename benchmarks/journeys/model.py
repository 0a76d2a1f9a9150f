"""A model of the shop. A method named after a tool applies it, and returns the step that calls it."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from tests.apps import PRODUCTS
from tests.apps.build import APPS_DIRECTORY

DEFAULT_DETAILS = json.loads((APPS_DIRECTORY / "react" / "default-details.json").read_bytes())

type Json = dict[str, Any]
type ShopPage = Literal["catalog", "product", "cart", "checkout", "order"]

# Evaluates to what ShopModel.get_dom_state returns.
READ_DOM_STATE = """(() => {
  const readAll = (selector) => Array.from(document.querySelectorAll(selector), (node) => node.textContent);
  return {
    heading: readAll("h1"),
    cart_count: readAll("#cart-count"),
    results: readAll("#results strong"),
    selection: readAll("#size, #quantity"),
    dialog: readAll("dialog[open] h2"),
    total: readAll("#total"),
  };
})()"""


@dataclass(frozen=True)
class PlannedStep:
    tool: str
    input: Json
    expected_values: list[Json]  # More than one value makes the step a `call_many` with that many rows.
    expected_path: str
    expected_tools: list[str]
    submit: bool = False


def _price_lines(lines: list[Json]) -> Json:
    priced_lines = []
    for line in lines:
        product = PRODUCTS[line["product"]]
        priced_lines.append(line | {"name": product["name"], "amount": product["price"] * line["quantity"]})
    return {"lines": priced_lines, "total": sum(line["amount"] for line in priced_lines)}


@dataclass
class ShopModel:
    has_checkout_forms: bool
    page: ShopPage = "catalog"
    path: str = "/"
    query: str = ""
    selection: Json = field(default_factory=dict)
    is_dialog_open: bool = False
    payment: str = ""
    cart: list[Json] = field(default_factory=list)
    orders: list[Json] = field(default_factory=list)

    def list_tools(self) -> list[str]:
        """Return the sorted names of the tools that the page has registered."""
        names = ["open_cart", "open_catalog", "open_product"]
        match self.page:
            case "catalog":
                names += ["list_results", "search_products"]
            case "product":
                names += ["add_to_cart", "get_product", "increase_quantity", "open_size_dialog"]
                if self.is_dialog_open:
                    names.append("choose_size")
            case "cart":
                names.append("get_cart")
                if self.cart:
                    names.append("place_order")
                if self.cart and self.has_checkout_forms:
                    names.append("start_checkout")
            case "checkout":
                names.append(f"pay_by_{self.payment}")
            case "order":
                names.append("get_order")
        return sorted(names)

    def get_backend_state(self) -> Json:
        return {"cart": self.cart, "orders": self.orders}

    def get_dom_state(self) -> dict[str, list[str]]:
        state: dict[str, list[str]] = {"results": [], "selection": [], "dialog": [], "total": []}
        lines = None
        match self.page:
            case "catalog":
                heading = "Catalog"
                state["results"] = [PRODUCTS[id]["name"] for id in self._find_matches()]
            case "product":
                heading = PRODUCTS[self.selection["product"]]["name"]
                state["selection"] = [self.selection["size"], str(self.selection["quantity"])]
                state["dialog"] = ["Choose a size"] if self.is_dialog_open else []
            case "cart":
                heading, lines = "Cart", self.cart
            case "checkout":
                heading, lines = f"Pay by {self.payment}", self.cart
            case "order":
                heading, lines = f"Order {len(self.orders)}", self.orders[-1]["lines"]
        if lines is not None:
            state["total"] = [f"${_price_lines(lines)['total'] / 100:.2f}"]
        return state | {"heading": [heading], "cart_count": [str(len(self.cart))]}

    def open_catalog(self) -> PlannedStep:
        self._navigate("catalog", "/")
        return self._create_step("open_catalog", {}, {"path": self.path})

    def open_product(self, id: str) -> PlannedStep:
        if self._navigate("product", f"/products/{id}"):
            self.selection = {"product": id, "quantity": 1, "size": "M"}
        return self._create_step("open_product", {"id": id}, {"path": self.path})

    def open_cart(self) -> PlannedStep:
        self._navigate("cart", "/cart")
        return self._create_step("open_cart", {}, {"path": self.path})

    def search_products(self, query: str) -> PlannedStep:
        self.query = query
        return self._create_step("search_products", {"query": query}, {"query": query})

    def list_results(self) -> PlannedStep:
        return self._create_step("list_results", {}, {"query": self.query, "ids": self._find_matches()})

    def get_product(self) -> PlannedStep:
        return self._create_step("get_product", {}, dict(self.selection))

    def increase_quantity(self, row_count: int = 1) -> PlannedStep:
        values = []
        for _ in range(row_count):
            self.selection["quantity"] += 1
            values.append({"product": self.selection["product"], "quantity": self.selection["quantity"]})
        return self._create_step("increase_quantity", {}, *values)

    def open_size_dialog(self) -> PlannedStep:
        self.is_dialog_open = True
        return self._create_step("open_size_dialog", {}, {"product": self.selection["product"]})

    def choose_size(self, size: str) -> PlannedStep:
        self.selection["size"] = size
        self.is_dialog_open = False
        value = {"product": self.selection["product"], "size": size}
        return self._create_step("choose_size", {"size": size}, value)

    def add_to_cart(self) -> PlannedStep:
        self.cart.append(dict(self.selection))
        return self._create_step("add_to_cart", {}, dict(self.selection))

    def get_cart(self) -> PlannedStep:
        return self._create_step("get_cart", {}, _price_lines(self.cart))

    def place_order(self) -> PlannedStep:
        return self._create_step("place_order", {}, {"total": self._create_order("saved", None)})

    def start_checkout(self, payment: str) -> PlannedStep:
        self.payment = payment
        self._navigate("checkout", f"/checkout/{payment}")
        value = {"total": _price_lines(self.cart)["total"]}
        return self._create_step("start_checkout", {"payment": payment}, value)

    def submit_checkout(self, fields: Json) -> PlannedStep:
        # The form keeps the text of its number fields.
        numbers = {name: str(value) for name, value in fields.items() if type(value) in (int, float)}
        total = self._create_order(self.payment, DEFAULT_DETAILS | fields | numbers)
        value = {"id": len(self.orders), "total": total}
        return self._create_step(f"pay_by_{self.payment}", fields, value, submit=self.payment == "card")

    def get_order(self) -> PlannedStep:
        return self._create_step("get_order", {}, self.orders[-1] | _price_lines(self.orders[-1]["lines"]))

    def _navigate(self, page: ShopPage, path: str) -> bool:
        """Return whether `path` is a different route. The current route keeps its component state."""
        if path == self.path:
            return False
        self.page = page
        self.path = path
        self.query = ""
        self.is_dialog_open = False
        return True

    def _create_order(self, payment: str, details: Json | None) -> int:
        """Move the cart's lines to a new order, show that order, and return its total in cents."""
        order = {"id": len(self.orders) + 1, "lines": self.cart, "payment": payment, "details": details}
        self.orders.append(order)
        self.cart = []
        self._navigate("order", f"/orders/{order['id']}")
        return _price_lines(order["lines"])["total"]

    def _find_matches(self) -> list[str]:
        return [id for id, product in PRODUCTS.items() if self.query.lower() in product["name"].lower()]

    def _create_step(
        self, tool: str, input: Json, *expected_values: Json, submit: bool = False
    ) -> PlannedStep:
        return PlannedStep(tool, input, list(expected_values), self.path, self.list_tools(), submit)
