"""The warnings of a report, and its HTML and JUnit formats."""

from xml.etree import ElementTree

import pytest

from tests.support.load import FakeRuntime, run_fake_load
from webmcp_runtime import WebToolError
from webmcp_runtime.load import Journey, Step
from webmcp_runtime.load.report.html import render_html
from webmcp_runtime.load.report.junit import render_junit


@pytest.mark.parametrize("resource", ["generator", "browser", "renderer", "machine"])
async def test_report_with_saturated_resource_names_it_as_bottleneck(autojump_clock, resource):
    report = await run_fake_load(FakeRuntime(), duration=2, cpu_usage={"generator": 40, resource: 99})
    assert list(report.bottlenecks) == [resource]
    assert b'class="warning"' in render_html(report)


async def test_html_and_junit_escape_markup_from_page(autojump_clock):
    markup = "<script>alert(1)</script>\x00]]>"
    runtime = FakeRuntime(create_error=lambda _: WebToolError("failed", markup))
    journeys = [Journey(steps=[Step(call=markup, input={})])]
    report = await run_fake_load(runtime, f"{markup}:p95<1s", journeys=journeys, duration=1)
    assert b"<script" not in render_html(report) and b"&lt;script" in render_html(report)
    assert len(ElementTree.fromstring(render_junit(report)).findall(".//failure")) == 2
