"""The executors on a virtual clock, against a fake runtime with known latencies."""

import itertools
import math

import pytest
import trio

from tests.support.load import WORK_STEP, FakeRuntime, approx_histogram, run_fake_load
from webmcp_runtime.load import Journey, Search, Stage, Step


async def test_open_model_with_even_arrivals_starts_calls_on_schedule(autojump_clock):
    report = await run_fake_load(runtime := FakeRuntime(), users=4, rate=200, duration=5)
    assert runtime.start_offsets == pytest.approx([n / 200 for n in range(1000)])
    assert (report.calls, report.ok, report.rate) == (1000, 1000, 200)
    assert (report.dropped, report.bottlenecks) == (0, {})


async def test_open_model_with_stalled_site_reports_stall_as_queue_time(autojump_clock):
    report = await run_fake_load(
        FakeRuntime(0.001, stall_interval=(4.999, 6)), users=1, rate=100, duration=10
    )
    idle_at, expected_ms = 0, []
    for scheduled_at in (n / 100 for n in range(1000)):
        idle_at = max(6 if scheduled_at >= 5 else 0, scheduled_at, idle_at) + 0.001
        expected_ms.append((idle_at - scheduled_at) * 1000)
    expected_ms.sort()
    latency = report.latency_ms
    assert (latency.p50, latency.p95, latency.p99, latency.max) == approx_histogram(
        [expected_ms[i] for i in (499, 949, 989, 999)]
    )
    assert latency.p95 > 500 and report.queue_ms.p95 > 500 and report.run_ms.p99 == approx_histogram(1)
    assert (report.calls, report.dropped) == (1000, 0)


async def test_open_model_with_full_backlog_drops_and_counts_iterations(autojump_clock):
    runtime = FakeRuntime(0.001, stall_interval=(0.999, 1.995))
    report = await run_fake_load(runtime, "dropped<1%", rate=100, duration=4, backlog=10)
    assert (report.calls, report.dropped, len(runtime.start_offsets)) == (311, 89, 311)
    assert report.thresholds[0].value == approx_histogram(100 * 89 / 400) and not report.passed
    assert "users" in report.bottlenecks


async def test_open_model_after_grace_drops_backlog_and_reports_achieved_rate(autojump_clock):
    report = await run_fake_load(FakeRuntime(0.1), rate=100, duration=2, grace=0.95)
    assert (report.calls, report.ok, report.dropped) == (30, 30, 170)
    assert report.rate == pytest.approx(10, rel=0.05)


async def test_open_model_with_stages_ramps_rate_up_and_down(autojump_clock):
    stages = [Stage(duration=10, rate=100), Stage(duration=2, rate=100), Stage(duration=10, rate=0)]
    await run_fake_load(runtime := FakeRuntime(), users=4, stages=stages)
    intervals = itertools.pairwise([0, 5, 10, 12, 17, 22])
    assert [runtime.count_calls_between(*interval) for interval in intervals] == [125, 375, 200, 375, 125]


async def test_open_model_with_poisson_arrivals_has_seeded_exponential_intervals(autojump_clock):
    load = {"users": 20, "rate": 100, "duration": 30, "arrivals": "poisson"}
    await run_fake_load(runtime := FakeRuntime(), **load)
    intervals = [later - earlier for earlier, later in itertools.pairwise(runtime.start_offsets)]
    assert len(intervals) == pytest.approx(3000, rel=0.06)
    assert sum(interval > 0.01 for interval in intervals) / len(intervals) == pytest.approx(
        1 / math.e, abs=0.03
    )
    await run_fake_load(repeat := FakeRuntime(), **load)
    assert repeat.start_offsets == pytest.approx(runtime.start_offsets)


async def test_closed_model_with_stages_ramps_users_up_and_down(autojump_clock):
    stages = [Stage(duration=4, users=4), Stage(duration=2, users=4), Stage(duration=4, users=0)]
    await run_fake_load(runtime := FakeRuntime(0.125), users=0, stages=stages)
    calls_per_second = [runtime.count_calls_between(second, second + 1) for second in range(10)]
    assert calls_per_second == [4, 12, 20, 28, 32, 32, 28, 20, 12, 4]


async def test_warmup_calls_are_excluded_from_statistics(autojump_clock):
    report = await run_fake_load(
        runtime := FakeRuntime(stall_interval=(0, 1)), users=2, rate=50, warmup=2, duration=2
    )
    assert (report.calls, report.unmeasured_calls, report.rate) == (100, 100, 50)
    assert len(runtime.start_offsets) == 200
    assert report.latency_ms.max == approx_histogram(10)


async def test_journeys_are_selected_by_weight_and_pauses_are_excluded_from_latency(autojump_clock):
    heavy = Journey(name="heavy", weight=3, steps=[WORK_STEP, Step(pause="1s"), WORK_STEP])
    light = Journey(name="light", steps=[Step(call="other", input={})])
    report = await run_fake_load(
        FakeRuntime(), "journey heavy:p50>1s", journeys=[heavy, light], users=150, rate=100
    )
    assert report.journeys["heavy"].calls == pytest.approx(750, rel=0.07)
    assert report.tools["work"].calls == 2 * report.journeys["heavy"].calls
    assert report.latency_ms.max == approx_histogram(10) and report.passed


async def test_rate_search_with_latency_threshold_finds_capacity(autojump_clock):
    report = await run_fake_load(FakeRuntime(0.02), "p95<25ms", users=2, duration=4, search=Search())
    assert 95 <= report.search.rate <= 100.2
    assert [trial.rate for trial in report.search.trials[:6]] == [10, 20, 40, 80, 160, 120]
    assert report.passed and report.rate == approx_histogram(report.search.rate)


async def test_rate_search_with_growing_backlog_rejects_rate(autojump_clock):
    report = await run_fake_load(FakeRuntime(0.02), "errors<1", duration=4, search=Search())
    assert 47 <= report.search.rate <= 53


async def test_rate_search_without_passing_rate_terminates_and_fails(autojump_clock):
    report = await run_fake_load(FakeRuntime(0.02), "p95<1ms", duration=2, search=Search())
    assert report.search.rate is None and not report.passed


async def test_stop_event_reports_completed_calls_and_counts_cancelled_calls(autojump_clock, nursery):
    stop = trio.Event()

    async def interrupt():
        await trio.sleep(1.05)
        stop.set()

    nursery.start_soon(interrupt)
    report = await run_fake_load(
        FakeRuntime(stall_interval=(0.45, 99)), users=2, rate=10, duration=60, stop=stop
    )
    assert (report.ok, report.errors, report.dropped) == (5, {"cancelled": 2}, 4)
    assert report.interrupted and report.seconds == approx_histogram(1.05)


async def test_rate_search_interrupted_in_later_trial_reports_best_passing_trial(autojump_clock, nursery):
    stop = trio.Event()

    async def interrupt():
        await trio.sleep(5)
        stop.set()

    nursery.start_soon(interrupt)
    report = await run_fake_load(FakeRuntime(), "p95<1s", duration=2, search=Search(), stop=stop)
    assert {trial.rate: trial.passed for trial in report.search.trials} == {10: True, 20: True, 40: False}
    assert (report.search.rate, report.calls, report.interrupted) == (20, 40, True)
