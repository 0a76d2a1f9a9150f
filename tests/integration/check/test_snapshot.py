"""`check --save` and `check --snapshot` on real pages."""

import json

import jsonschema_rs
import pytest

from tests.site import Site
from tests.support import ROOT
from tests.support.cli import run_check
from webmcp_runtime.check.snapshot import read_snapshot

SCHEMA_PATH = ROOT / "protocols/snapshot.schema.json"


def create_shop_page(
    site, property_schema="{type: 'string', description: 'Words', maxLength: 9}", read_only_hint="true"
):
    options = f"{{description: 'Searches ' + origin, annotations: {{readOnlyHint: {read_only_hint}}}, inputSchema: {{properties: {{q: {property_schema}}}}}}}"
    frame_script = (
        "register('pay', () => 1, {description: 'Pays für it', annotations: {consequentialHint: true}})"
    )
    return site.page(
        f"register('search', () => 1, {options})",
        f"<iframe allow=tools src={site.page(frame_script, origin=site.other_origin)}></iframe>",
    )


def test_snapshot_is_port_independent_and_fails_only_on_breaking_changes(site, tmp_path):
    file = tmp_path / "tools.json"
    assert run_check(create_shop_page(site), "--save", file, "--strict").returncode == 0
    saved = file.read_bytes()
    assert jsonschema_rs.is_valid(json.loads(SCHEMA_PATH.read_bytes()), json.loads(saved))
    assert [(tool.name, tool.frame) for tool in read_snapshot(file).tools] == [
        ("pay", "http://localhost"),
        ("search", "top"),
    ]
    second_site = Site()
    try:
        reordered = create_shop_page(second_site, "{maxLength: 9, description: 'Words', type: 'string'}")
        process = run_check(reordered, "--snapshot", file, "--save", file, "--json")
        assert json.loads(process.stdout)["changes"] == []
    finally:
        second_site.close()
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (saved, [file])
    wider = "{type: 'string', description: 'Words'}"
    assert run_check(create_shop_page(site, wider), "--snapshot", file).returncode == 0
    breaking = run_check(create_shop_page(site, wider, "false"), "--snapshot", file, "--save", file)
    assert (breaking.returncode, file.read_bytes()) == (1, saved)
    assert "Breaking changes\n  search annotations.readOnlyHint: was true, now false\n" in breaking.stdout
    assert "Compatible changes\n  search input.q: maxLength was 9, now none\n" in breaking.stdout


def test_save_with_page_without_tools_fails_and_writes_nothing(site, tmp_path):
    process = run_check(site.page(), "--save", tmp_path / "tools.json")
    assert (process.returncode, "no-tools" in process.stdout, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (None, "No such file"),
        (b"<<<<<<< HEAD", "malformed"),
        (b'{"version": 2}', "Upgrade"),
        ("{}".encode("utf-16"), "not UTF-8"),
        (b'\xef\xbb\xbf{"version": 1, "dispatch": "native", "tools": []}\r\n', "--dispatch native"),
    ],
)
def test_invalid_snapshot_exits_2_before_browser_starts(tmp_path, content, expected_message):
    file = tmp_path / "tools.json"
    if content:
        file.write_bytes(content)
    process = run_check("localhost:1", "--snapshot", file, "--browser", tmp_path / "none")
    assert process.returncode == 2
    assert expected_message in process.stderr and str(file) in process.stderr
