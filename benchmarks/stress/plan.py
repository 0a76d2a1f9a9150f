"""The seeded plan of a round. The seed determines the requests, but not the outcomes of their races."""

from random import Random
from typing import Literal

import msgspec

from benchmarks.stress.records import ToolBehavior

_BEHAVIOR_WEIGHTS: dict[ToolBehavior, float] = {"return": 96.8, "throw": 2, "delay": 1, "reregister": 0.2}
_BULK_PROBABILITY = 0.1
_RACE_PROBABILITY = 0.003
_MAX_ROWS = 40


class PlannedRequest(msgspec.Struct):
    """One ``call`` or ``call_many``, and the fault that is injected while it runs."""

    behaviors: list[ToolBehavior]
    is_bulk: bool = False
    stop_on_error: bool = True
    timeout: float | None = None
    cancel_delay: float | None = None
    navigation: Literal["navigate", "reload"] | None = None


def plan_round(random: Random, call_count: int) -> list[PlannedRequest]:
    """Return requests with exactly `call_count` calls in total."""
    requests: list[PlannedRequest] = []
    remaining_count = call_count
    for request in _plan_expensive_faults(random):
        if len(request.behaviors) <= remaining_count:
            requests.append(request)
            remaining_count -= len(request.behaviors)
    while remaining_count:
        requests.append(_plan_random_request(random, remaining_count))
        remaining_count -= len(requests[-1].behaviors)
    random.shuffle(requests)
    return requests


def _plan_expensive_faults(random: Random) -> list[PlannedRequest]:
    """Return one request for each fault that causes a navigation or takes about a second."""

    def plan_bulk_fault(behavior: ToolBehavior, **delays: float) -> PlannedRequest:
        behaviors: list[ToolBehavior] = ["return"] * 8
        behaviors[random.randrange(len(behaviors))] = behavior
        return PlannedRequest(behaviors, is_bulk=True, stop_on_error=random.random() < 0.5, **delays)

    return [
        PlannedRequest(["hang"], navigation="navigate"),
        PlannedRequest(["delay"], navigation="reload"),
        PlannedRequest(["schedule_navigation"]),
        random.choice([PlannedRequest(["navigate"]), plan_bulk_fault("navigate")]),
        PlannedRequest(["return"], timeout=0),
        PlannedRequest(["hang"], timeout=0.3),
        PlannedRequest(["hang"], cancel_delay=0.3),
        PlannedRequest(["return"], cancel_delay=0),
        plan_bulk_fault("hang", timeout=0.2),
        plan_bulk_fault("hang", cancel_delay=0.3),
        plan_bulk_fault("ignore_abort", timeout=0.2),
    ]


def _plan_random_request(random: Random, max_row_count: int) -> PlannedRequest:
    is_bulk = random.random() < _BULK_PROBABILITY
    row_count = min(max_row_count, random.randint(1, _MAX_ROWS)) if is_bulk else 1
    behaviors = random.choices(list(_BEHAVIOR_WEIGHTS), list(_BEHAVIOR_WEIGHTS.values()), k=row_count)
    request = PlannedRequest(behaviors, is_bulk=is_bulk, stop_on_error=random.random() < 0.5)
    # Log-uniform from 0.1 to 100 ms, so that at any load some delays race with the dispatch or the result.
    delay = 10 ** random.uniform(-4, -1)
    if random.random() < _RACE_PROBABILITY:
        request.timeout = delay
    elif random.random() < _RACE_PROBABILITY:
        request.cancel_delay = delay
    return request
