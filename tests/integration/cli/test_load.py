"""The `load` command on real pages, compared with the backend's request log."""

import json
import signal
from xml.etree import ElementTree

import jsonschema_rs
import pytest

from tests.support import ROOT
from tests.support.cli import run_cli, start_cli
from tests.support.load import LoggingBackend
from tests.support.service import OPERATOR_KEY, run_service_process


@pytest.fixture
def backend(site):
    return LoggingBackend(site)


def test_load_with_failed_threshold_writes_all_reports_and_exits_99(backend, tmp_path):
    backend.failure_interval = 5
    output_flags = [f"--{extension}={tmp_path / extension}" for extension in ("json", "html", "junit")]
    load_flags = ["--tabs=2", "--rate=40", "--duration=500ms", "--threshold=errors<1%", "--threshold=p95<1m"]
    process = run_cli(
        "load", backend.url, "--tool=write", '--input={"id": "${x}"}', *load_flags, *output_flags
    )
    assert process.returncode == 99, process.stderr
    assert "\x1b" not in process.stdout and "\u202e" not in process.stdout and "20%" in process.stdout
    report = json.loads((tmp_path / "json").read_text())
    jsonschema_rs.validate(json.loads((ROOT / "protocols/load-report.schema.json").read_text()), report)
    assert [report[key] for key in ("calls", "ok", "errors", "dropped")] == [20, 16, {"failed": 4}, 0]
    assert backend.request_log[0]["input"] == {"id": "${x}"}
    assert len(ElementTree.parse(tmp_path / "junit").findall(".//failure")) == 1
    assert "1 of 2 thresholds failed" in (tmp_path / "html").read_text()
    comparison = run_cli("load", backend.url, *load_flags[:3], f"--compare={tmp_path / 'json'}")
    assert (comparison.returncode, "Baseline comparison" in comparison.stdout) == (0, True)


def test_load_without_tool_flag_calls_only_read_only_tools(backend):
    process = run_cli("load", backend.url, "--duration=300ms")
    assert process.returncode == 0 and "Skipping 1 tool: write" in process.stderr
    assert {entry["name"] for entry in backend.request_log} == {"read"}


def test_load_without_success_or_callable_tool_exits_1(site, backend):
    backend.failure_interval = 1
    assert run_cli("load", backend.url, "--duration=200ms").returncode == 1
    process = run_cli("load", site.page("register('buy', () => 1)"))
    assert (process.returncode, "buy: not marked read-only" in process.stderr) == (1, True)


def test_load_on_sigint_writes_reports(backend, tmp_path):
    with start_cli(
        "load", backend.url, "--rate=20", "--duration=1h", f"--json={tmp_path / 'out'}"
    ) as process:
        assert backend.request_received.wait(50)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    report = json.loads((tmp_path / "out").read_text())
    assert report["interrupted"] and report["calls"] == len(backend.request_log)


def test_load_with_invalid_flags_reports_all_before_browser_starts():
    process = run_cli(
        "load", "localhost:1", "--tabs=0", "--duration=soon", "--threshold=p95", "--browser=/missing"
    )
    assert process.returncode == 2
    assert all(f"{flag}: " in process.stderr for flag in ("--tabs", "--duration", "--threshold"))


@pytest.mark.parametrize("name", ["shop.toml", "shop.py"])
def test_load_example_scenario_runs_without_errors(site, name, tmp_path):
    page = (ROOT / "examples/load/shop.html").read_text()
    site.routes["*"] = lambda _: (200, {}, page)
    options = ["--tabs=2", "--rate=8", "--duration=1s", "--warmup=0", f"--json={tmp_path / 'out'}"]
    process = run_cli("load", str(ROOT / "examples/load" / name), f"--url={site.origin}/shop.html", *options)
    report = json.loads((tmp_path / "out").read_text())
    assert (report["errors"], report["calls"] >= 8) == ({}, True), process.stdout


def test_load_with_service_flag_uses_remote_browsers(backend, tmp_path):
    backend.failure_interval = 4
    (state := tmp_path / "state.json").write_text(
        json.dumps({"cookies": [{"name": "who", "value": "me", "domain": "127.0.0.1"}]})
    )
    with run_service_process() as service:
        command = [
            "load",
            backend.url,
            f"--service={service.url}",
            "--tabs=2",
            "--rate=40",
            "--duration=500ms",
        ]
        command += [f"--json={tmp_path / 'out'}", f"--storage-state={state}"]
        unauthorized = run_cli(*command, flags=[], WEBMCP_RUNTIME_KEY="wrong")
        assert (unauthorized.returncode, backend.request_log) == (1, [])
        process = run_cli(*command, flags=[], WEBMCP_RUNTIME_KEY=OPERATOR_KEY)
    assert process.returncode == 0, process.stderr
    report = json.loads((tmp_path / "out").read_text())
    assert (report["calls"], report["ok"]) == (20, 15)
    assert [entry["cookie"] for entry in backend.request_log] == ["who=me"] * 20


@pytest.mark.parametrize(("flags", "expected_errors"), [([], {"timeout": 1}), (["--timeout=30"], {})])
def test_load_timeout_flag_equal_to_default_overrides_scenario_timeout(
    site, tmp_path, flags, expected_errors
):
    url = site.page("register('slow', () => new Promise(resolve => setTimeout(resolve, 6000, 1)))")
    (scenario := tmp_path / "scenario.toml").write_text("""
        timeout = "5s"
        load = {rate = 1, duration = "1s"}
        journeys = [{steps = [{call = "slow", input = {}}]}]
    """)
    run_cli("load", str(scenario), f"--url={url}", f"--json={tmp_path / 'report.json'}", *flags)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["calls"], report["errors"]) == (1, expected_errors)
