"""CPU sampling of a real browser."""

import pytest

from tests.support.helpers import evaluate
from tests.support.load import LoggingBackend
from webmcp_runtime.load.metrics.saturation import CpuSampler


@pytest.fixture
def backend(site):
    return LoggingBackend(site)


@pytest.mark.parametrize("dispatch", ["auto"])
async def test_cpu_sampler_with_local_runtime_measures_browser_processes(runtime, backend):
    tab = await runtime.open_tab(backend.url)
    sampler = CpuSampler(runtime)
    await sampler.sample_usage()
    for _ in range(3):
        await runtime.open_tab(backend.url)
    await evaluate(tab, "for (const end = Date.now() + 300; Date.now() < end; );")
    assert {resource for resource, usage in (await sampler.sample_usage()).items() if usage} == {
        "generator",
        "machine",
        "browser",
        "renderer",
    }
