"""A load test on a cluster of three nodes, two of which are killed during the run."""

import json
import os
import subprocess
from collections import Counter
from functools import partial

import trio

from tests.support.cli import CLI_COMMAND
from tests.support.service import OPERATOR_KEY
from webmcp_runtime.load import read_report
from webmcp_runtime.load.metrics.results import sum_statistics


async def test_load_survives_node_loss_and_writes_report_after_disconnect(nodes, site, tmp_path):
    site.page(path="/act")
    url = site.page('register("act", () => fetch(`/act?${window.pageId ??= Math.random()}`).then(() => 1))')
    flags = [
        f"--service={nodes[0].url}",
        "--tool=act",
        "--input={}",
        "--tabs=5",
        "--rate=50",
        "--duration=50s",
    ]
    output_flags = [f"--json={tmp_path}/out.json", f"--html={tmp_path}/out.html"]
    node_statuses = (await nodes[0].api.fetch_json("GET", "/v1/statistics"))["nodes"]
    lost_node_id = next(
        node["id"] for node in node_statuses if node["url"] == nodes[2].peer_proxy.endpoint.rstrip("/")
    )

    async def wait_for_page_calls(page_count, call_count):
        deadline = trio.current_time() + 30
        while True:
            assert process.poll() is None
            paths = [path for _, path in list(site.requests) if path.startswith("/act?")]
            if sum(paths.count(path) >= call_count for path in set(paths)) >= page_count:
                return
            assert trio.current_time() < deadline, Counter(paths)
            await trio.sleep(0.05)

    start_process = partial(
        subprocess.Popen,
        [*CLI_COMMAND, "load", url, *flags, *output_flags],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"WEBMCP_RUNTIME_KEY": OPERATOR_KEY, "COLUMNS": "200"},
    )
    with await trio.to_thread.run_sync(start_process) as process:
        try:
            await wait_for_page_calls(5, 10)
            nodes[2].kill()
            await wait_for_page_calls(6, 10)
            nodes[0].kill()
            await trio.to_thread.run_sync(nodes[0].wait)
            process.terminate()
            stdout, _ = await trio.to_thread.run_sync(process.communicate, None, 30)
        finally:
            process.kill()

    report = read_report(tmp_path / "out.json")
    assert {id: node.lost for id, node in report.nodes.items()} == {
        node["id"]: node["id"] == lost_node_id for node in node_statuses
    }
    assert sum(node.users for node in report.nodes.values()) == 5
    assert report.disconnected and all(node.users and node.ok for node in report.nodes.values())
    by_tool, by_node = sum_statistics(report.raw.tools), sum_statistics(report.raw.nodes)
    assert (by_node.count, by_node.ok, by_node.errors) == (by_tool.count, by_tool.ok, by_tool.errors)
    assert by_node.latency.compute_percentile(95) == by_tool.latency.compute_percentile(95)
    assert json.loads((tmp_path / "out.json").read_text())["nodes"][lost_node_id]["lost"]
    for text in stdout, (tmp_path / "out.html").read_text():
        assert f"{lost_node_id} (lost)" in text and f"The cluster lost {lost_node_id}" in text
        assert "connected to was lost" in text
