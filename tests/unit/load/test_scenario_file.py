"""Validation of scenario files, and the published schemas."""

import json

import msgspec
import pytest

from tests.support import ROOT
from webmcp_runtime.load import Load, Report, Scenario, ScenarioError, Search, Stage, prepare, read_scenario


def test_read_scenario_with_several_errors_reports_each_location(tmp_path):
    (file := tmp_path / "bad.toml").write_text("""
        thresholds = ["p95<200", "speed>1"]
        [load]
        rate = "fast"
        durration = "1s"
        warmup = "soon"
        [data.people]
        file = "missing.csv"
        [[journeys]]
        weight = 0
        steps = [{call = "a", pause = 1}, {call = "b", input = {x = "${peple.id}"}, expect = [{matches = "("}]}]
    """)
    with pytest.raises(ScenarioError) as raised:
        read_scenario(file)
    assert {location for location, _ in raised.value.problems} == {
        *("url", "thresholds[1]", "thresholds[2]", "load.rate", "load.durration", "load.warmup"),
        *("data.people.file", "journeys[1].weight", "journeys[1].steps[1]", "journeys[1].steps[2].input"),
        "journeys[1].steps[2].expect[1].matches",
    }
    assert "Did you mean 'duration'" in str(raised.value) and "Did you mean 'people'" in str(raised.value)


@pytest.mark.parametrize(
    ("fields", "location"),
    [
        ({"users": 0}, "load.users"),
        ({"rate": 0}, "load.rate"),
        ({"rate": float("nan")}, "load.rate"),
        ({"backlog": -1}, "load.backlog"),
        ({"duration": 0}, "load.duration"),
        ({"arrivals": "poisson"}, "load.arrivals"),
        ({"stages": [Stage(duration=1)]}, "load.stages[1]"),
        ({"stages": [Stage(duration=1, users=-1)]}, "load.stages[1]"),
        ({"users": 0, "stages": [Stage(duration=1, users=0)]}, "load.stages"),
        ({"rate": 20, "search": Search(max_rate=10)}, "load.search.max_rate"),
        ({"search": Search(max_rate=0)}, "load.search.max_rate"),
        ({"search": Search(precision=1)}, "load.search.precision"),
    ],
)
def test_prepare_with_invalid_load_field_reports_only_its_location(fields, location):
    with pytest.raises(ScenarioError) as raised:
        prepare(Scenario(url="http://localhost/", load=Load(**fields), thresholds=["p95<1s"]))
    assert list(dict(raised.value.problems)) == [location]


@pytest.mark.parametrize(("name", "struct"), [("scenario", Scenario), ("load-report", Report)])
def test_published_schema_matches_struct(name, struct):
    published = json.loads((ROOT / f"protocols/{name}.schema.json").read_text())
    generated = msgspec.json.schema(struct)
    generated["$defs"].get("Journey", {}).get("properties", {}).pop(
        "run", None
    )  # Only Python scenarios have it.
    assert published == json.loads(msgspec.json.encode(generated))
