"""Generates journeys as a seeded random walk through the model."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

from benchmarks.journeys.model import Json, PlannedStep, ShopModel
from tests.apps import PRODUCTS

STEPS_PER_JOURNEY = 5
# A new tab has no lazy chunk loaded, so short visits keep cold route changes frequent.
MAX_JOURNEYS_PER_VISIT = 8

_QUERIES = ["wool", "rain", "walking", "Light", "boots", "tent", ""]
_SIZES = ["S", "M", "L", "XL"]
_REQUIRED_FIELDS = {
    "name": "Test Customer",
    "email": "customer@example.test",
    "address": "1 Test Road\nZürich",
}
_OPTIONAL_FIELDS: dict[str, list[Any]] = {
    "phone": ["+1 555 0100"],
    "website": ["https://example.test/"],
    "password": ["test password"],
    "birth_month": ["1990-04"],
    "country": ["US", "CA", "GB"],
    "shipping": ["standard", "express"],
    "delivery_date": ["2030-05-17"],
    "delivery_time": ["09:30"],
    "pickup_point": ["Locker 12"],
    "reminder": ["2030-05-16T18:00"],
    "repeat_week": ["2030-W30"],
    "attempts": [1, 5],
    "samples": [[], ["laces"], ["wax", "map"]],
    "updates": [[], ["sms"], ["email", "sms"]],
    "gift": [True, False],
    "newsletter": [True, False],
    "ribbon": ["#aa3311"],
    "donation": [5, 2.5, 12345.67],
}


@dataclass(frozen=True)
class PlannedJourney:
    steps: list[PlannedStep]
    expected_dom_state: Json
    expected_backend_state: Json


@dataclass(frozen=True)
class Visit:
    """Consecutive journeys in one new tab and one new backend session."""

    index: int
    journeys: list[PlannedJourney]


def plan_visits(app_name: str, seed: int, journey_count: int) -> Iterator[Visit]:
    """Yield visits with `journey_count` journeys in total. A visit depends only on `seed` and its index."""
    for index in count():
        if journey_count == 0:
            return
        random = Random(f"{app_name} {seed} {index}")
        model = ShopModel(has_checkout_forms=app_name == "react")
        length = min(random.randint(1, MAX_JOURNEYS_PER_VISIT), journey_count)
        yield Visit(index, [_plan_journey(model, random) for _ in range(length)])
        journey_count -= length


def _plan_journey(model: ShopModel, random: Random) -> PlannedJourney:
    steps = [_plan_step(model, random) for _ in range(STEPS_PER_JOURNEY)]
    return PlannedJourney(steps, model.get_dom_state(), deepcopy(model.get_backend_state()))


def _plan_step(model: ShopModel, random: Random) -> PlannedStep:
    def submit_checkout() -> PlannedStep:
        optional = {
            name: random.choice(values) for name, values in _OPTIONAL_FIELDS.items() if random.random() < 0.5
        }
        return model.submit_checkout(_REQUIRED_FIELDS | optional)

    # The weights favor the tools that lead to an order.
    weighted_actions: dict[str, tuple[int, Callable[[], PlannedStep]]] = {
        "open_catalog": (1, model.open_catalog),
        "open_product": (3, lambda: model.open_product(random.choice(list(PRODUCTS)))),
        "open_cart": (4 if model.cart else 1, model.open_cart),
        "search_products": (4, lambda: model.search_products(random.choice(_QUERIES))),
        "list_results": (6 if model.query else 1, model.list_results),
        "get_product": (2, model.get_product),
        "increase_quantity": (4, lambda: model.increase_quantity(random.choice([1, 1, 1, 3]))),
        "open_size_dialog": (3, model.open_size_dialog),
        "choose_size": (40, lambda: model.choose_size(random.choice(_SIZES))),
        "add_to_cart": (6, model.add_to_cart),
        "get_cart": (4, model.get_cart),
        "place_order": (8, model.place_order),
        "start_checkout": (12, lambda: model.start_checkout(random.choice(["card", "invoice"]))),
        "pay_by_card": (30, submit_checkout),
        "pay_by_invoice": (30, submit_checkout),
        "get_order": (5, model.get_order),
    }
    weights, actions = zip(*(weighted_actions[name] for name in model.list_tools()), strict=True)
    [action] = random.choices(actions, weights)
    return action()
