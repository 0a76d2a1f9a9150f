"""The lint rules of `check` on real pages."""

import json

from tests.support.cli import TERMINAL_ESCAPE_TEXT, run_check


def test_lint_reports_each_violated_rule(site):
    script = """
    const registerDescribed = async (name, fields, options) => register(name, () => 1, {description: 'Fine', annotations: {readOnlyHint: true}, ...fields}, options);
    for (const name of ['valid', 'twice', 'twice', 'framed', 'bad name', 'a.b', 'get_x', 'getX']) registerDescribed(name);
    register('undescribed', () => 1);
    registerDescribed('regex', {inputSchema: {properties: {a: {pattern: '('}}}});
    registerDescribed('closed', {inputSchema: {required: ['a'], additionalProperties: false}});
    registerDescribed('undeclared', {inputSchema: {required: ['a'], properties: {b: {}}}});
    registerDescribed('both', {annotations: {readOnlyHint: true, destructiveHint: true}});
    (async () => { for (let n = 0; n < 4; n++) {
      const controller = new AbortController();
      await Promise.all([registerDescribed('repeated', {}, controller), registerDescribed('changing', {title: 'v' + n}, controller)]);
      if (n < 3) controller.abort();
    } })()"""
    frame = site.page("register('framed', () => 1, {description: 'Fine', annotations: {readOnlyHint: true}})")
    process = run_check(site.page(script, f"<iframe src={frame}></iframe>"), "--json")
    messages = {
        (finding["tool"], finding["rule"]): finding["message"]
        for finding in json.loads(process.stdout)["findings"]
    }
    assert process.returncode == 1
    assert set(messages) == {
        ("twice", "name-clash"),
        ("framed", "name-clash"),
        ("bad name", "refused-registration"),
        ("a.b", "unportable-name"),
        ("getX", "similar-names"),
        ("regex", "broken-schema"),
        ("undescribed", "missing-description"),
        ("undescribed", "missing-hints"),
        ("closed", "unsatisfiable-schema"),
        ("undeclared", "undeclared-input"),
        ("undeclared", "undescribed-input"),
        ("both", "conflicting-hints"),
        ("repeated", "needless-registration"),
    }
    assert "3 times" in messages["repeated", "needless-registration"]


def test_warning_fails_only_with_strict_and_is_escaped(site):
    url = site.page(
        f"register('t', () => 1, {{inputSchema: {{properties: {{{json.dumps(TERMINAL_ESCAPE_TEXT)}: {{}}}}}}}})"
    )
    lenient = run_check(url)
    assert (lenient.returncode, run_check(url, "--strict").returncode) == (0, 1)
    assert "[bold]x[/nope]" in lenient.stdout
    assert not set("\x1b\x9b\u202e") & set(lenient.stdout)
