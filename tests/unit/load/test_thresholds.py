"""Parsing and evaluation of thresholds."""

import msgspec
import pytest

from tests.support.load import FakeRuntime, run_fake_load
from webmcp_runtime import WebToolError
from webmcp_runtime.load import Report
from webmcp_runtime.load.metrics.thresholds import parse_threshold


@pytest.mark.parametrize("text", ["p95", "p95<", "p95<2", "errors<0.01", "rate>5%", "a:dropped<1", "ok>nan"])
def test_parse_threshold_with_invalid_text_raises(text):
    with pytest.raises(ValueError):
        parse_threshold(text)


async def test_threshold_without_samples_or_successes_fails(autojump_clock):
    report = await run_fake_load(
        FakeRuntime(), "other:p95<1s", "other:errors<1%", "errors.timeout==0", duration=1
    )
    assert [outcome.passed for outcome in report.thresholds] == [False, False, True]
    report = await run_fake_load(
        FakeRuntime(create_error=lambda _: WebToolError("failed", "no")), "p95<1s", duration=1
    )
    assert (report.thresholds[0].passed, report.thresholds[0].found) == (False, "no successful sample")


async def test_threshold_relative_to_json_baseline_detects_regression(autojump_clock):
    baseline = msgspec.json.decode((await run_fake_load(FakeRuntime(0.01), rate=10)).to_json(), type=Report)
    report = await run_fake_load(
        FakeRuntime(0.012), "p95<baseline+10%", "p95<baseline+30%", rate=10, baseline=baseline
    )
    assert [outcome.passed for outcome in report.thresholds] == [False, True]
    assert {change.metric: change.percent for change in report.comparison}["p95"] == pytest.approx(20, abs=1)
