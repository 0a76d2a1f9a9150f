"""Histograms, timelines, and the size bounds and merging of results."""

from random import Random

from hypothesis import given
from hypothesis import strategies as st

from tests.support.load import FakeRuntime, approx_histogram, run_fake_load
from webmcp_runtime import WebToolError
from webmcp_runtime.load.metrics.histogram import Histogram
from webmcp_runtime.load.metrics.results import Timeline, sum_statistics


async def test_results_of_long_run_stay_bounded_and_merge(autojump_clock):
    runtime = FakeRuntime(1, create_error=lambda number: WebToolError(f"code{number}", "x" * 999))
    report = await run_fake_load(runtime, duration="10m")
    assert sum(report.errors.values()) == 600 and len(report.errors) == 51
    assert len(report.raw.timeline.buckets) <= 120
    merged = (await run_fake_load(FakeRuntime(), rate=10)).raw
    merged.merge(report.raw)
    assert (
        sum_statistics(merged.tools).count
        == sum(bucket.latency.count for bucket in merged.timeline.buckets)
        == 700
    )


@given(times=st.lists(st.floats(0.01, 1e6), min_size=1), percent=st.integers(1, 100))
def test_histogram_after_merge_returns_accurate_percentiles(times, percent):
    histograms = Histogram(), Histogram()
    for index, time in enumerate(times):
        histograms[index % 2].add(time)
    histograms[0].merge(histograms[1])
    assert histograms[0].compute_percentile(percent) == approx_histogram(
        sorted(times)[-(-len(times) * percent // 100) - 1]
    )


def test_timeline_after_widening_preserves_counts():
    timeline, random = Timeline(), Random(1)
    times = sorted(random.uniform(0, 5000) for _ in range(500))
    for time in times:
        timeline.get_bucket(time).dropped += 1
    for index, bucket in enumerate(timeline.buckets):
        assert bucket.dropped == sum(time // timeline.width == index for time in times)
