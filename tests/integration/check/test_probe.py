"""`check --probe` on real pages."""

import json

from tests.support.cli import run_check


def test_probe_calls_only_read_only_tools_and_only_with_flag(site):
    url = site.page("""
    const inputSchema = {properties: {n: {type: 'integer', minimum: 1}}, required: ['n']};
    const registerLogged = (name, execute, annotations = {readOnlyHint: true}) =>
      register(name, async input => (await fetch('/called/' + name), execute(input)), {inputSchema, annotations});
    const isValid = ({n}) => Number.isInteger(n) && n > 0;
    registerLogged('unvalidated', () => 1); registerLogged('validated', input => isValid(input) ? 1 : {error: 'no'});
    registerLogged('partial', ({n}) => n.toFixed()); registerLogged('throwing', () => null.x); registerLogged('hanging', input => isValid(input) || waitForever());
    registerLogged('write', () => 1, {}); registerLogged('consequential', () => 1, {readOnlyHint: true, consequentialHint: true})""")

    def list_called_tools():
        return {path.removeprefix("/called/") for _, path in site.requests if "/called/" in path}

    run_check(url)
    assert list_called_tools() == set()
    report = json.loads(run_check(url, "--probe", "--json", "--timeout=4").stdout)
    probes = {probe["tool"]: probe for probe in report["probes"]}
    assert (
        list_called_tools() == set(probes) == {"unvalidated", "validated", "partial", "throwing", "hanging"}
    )
    all_labels = ["no n", "n of the wrong type", "n as a fraction", "n past its minimum"]
    assert probes["unvalidated"]["accepted"] == probes["validated"]["refused"] == all_labels
    assert probes["partial"]["accepted"] == all_labels[2:]
    assert "also rejected valid input" in probes["throwing"]["stopped"]
    assert "timed out" in probes["hanging"]["stopped"]
    reported = [finding["tool"] for finding in report["findings"] if finding["rule"] == "unvalidated-input"]
    assert reported == ["partial", "unvalidated"]
