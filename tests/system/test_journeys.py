"""Short runs of `benchmarks.journeys`, and tests that its checks can fail."""

from dataclasses import replace

import psutil
import pytest

from benchmarks.journeys.__main__ import main
from benchmarks.journeys.cpu_load import occupy_cores
from benchmarks.journeys.model import ShopModel
from benchmarks.journeys.plan import PlannedJourney, Visit, plan_visits
from benchmarks.journeys.runner import JourneyRunner
from tests.support.helpers import direct_only


@direct_only
@pytest.mark.parametrize(
    ("app_name", "seed", "journey_count", "tool_count"),
    [("react", 47, 16, 16), ("vue", 1, 10, 13), ("angular", 86, 10, 13)],
)
async def test_journeys_without_waits_match_app_state(
    runtime, start_app, app_name, seed, journey_count, tool_count
):
    app = start_app(app_name, jitter=0.04, seed=seed)
    summary = await JourneyRunner(runtime, app).run_visits(
        plan_visits(app_name, seed, journey_count), tab_count=2
    )
    assert summary.failures == []
    assert summary.passed_count == journey_count
    assert len(summary.call_counts) == tool_count, "The seed must produce a call to every tool of the app."


def test_command_without_settling_exits_with_status_1(capsys):
    assert main(["vue", "--no-settle", "--journeys=2", "--seed=1", "--latency=0.2"]) == 1
    assert "FAILED" in capsys.readouterr().out


@direct_only
async def test_runner_with_incorrect_expectations_reports_each_mismatch(runtime, start_app):
    model = ShopModel(has_checkout_forms=False)
    step = model.open_cart()
    journey = PlannedJourney([step], model.get_dom_state(), model.get_backend_state())
    journeys = [
        journey,
        replace(journey, steps=[replace(step, expected_values=[{"path": "/"}])]),
        replace(journey, steps=[replace(step, expected_path="/")]),
        replace(journey, steps=[replace(step, expected_tools=[])]),
        replace(journey, steps=[replace(step, input={"unknown": 1})]),
        replace(journey, expected_dom_state=journey.expected_dom_state | {"cart_count": ["1"]}),
        replace(journey, expected_backend_state={"cart": [], "orders": [{"id": 1}]}),
    ]
    visits = [Visit(index, [journey]) for index, journey in enumerate(journeys)]
    summary = await JourneyRunner(runtime, start_app("vue")).run_visits(visits, tab_count=1)
    assert summary.passed_count == 1
    assert [failure.kind for failure in summary.failures] == [
        "wrong result",
        "wrong URL",
        "wrong tool list",
        "spurious invalid_input error",
        "wrong DOM state",
        "wrong backend state",
    ]


def test_plan_with_same_seed_is_identical():
    visits = list(plan_visits("react", 1, 50))
    assert visits == list(plan_visits("react", 1, 50))
    assert visits != list(plan_visits("react", 2, 50))
    assert [len(journey.steps) for visit in visits for journey in visit.journeys] == [5] * 50


def test_cpu_load_on_exit_ends_its_processes():
    existing_children = set(psutil.Process().children())
    with occupy_cores():
        children = set(psutil.Process().children()) - existing_children
        assert children
    assert not any(child.is_running() for child in children)
