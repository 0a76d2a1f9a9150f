"""The commands, as subprocesses with a real browser."""

import json
import signal

import pytest

from tests.site import PRELUDE
from tests.support.cli import TERMINAL_ESCAPE_TEXT, run_cli, start_cli
from webmcp_runtime import Tool

ECHO_SCRIPT = (
    "register('echo', input => input, {inputSchema: {type: 'object', properties: {n: {type: 'integer'}}}})"
)


def test_tools_with_json_flag_prints_every_field(site):
    [tool] = json.loads(run_cli("tools", site.page(ECHO_SCRIPT).removeprefix("http://"), "--json").stdout)
    assert tuple(tool) == Tool.__struct_fields__
    assert tool["name"] == "echo"


def test_tools_prints_hints_and_schema_problems(site):
    options = "{annotations: {readOnlyHint: true}, inputSchema: {properties: {a: {pattern: '('}}}}"
    output = run_cli("tools", site.page(f"register('invalid_pattern', () => 1, {options})")).stdout
    assert "read-only" in output
    assert "Input is not checked" in output


def test_tools_distinguishes_empty_page_from_http_error(site):
    empty, missing = run_cli("tools", site.page(), "--json"), run_cli("tools", f"{site.origin}/missing")
    assert (empty.returncode, empty.stdout, missing.returncode) == (0, "[]\n", 1)
    assert "status 404" in missing.stderr


def test_tools_with_unreachable_page_exits_1():
    process = run_cli("tools", "nowhere.invalid")
    assert process.returncode == 1
    assert "Could not load https://nowhere.invalid" in process.stderr


def test_call_with_local_file_reads_input_from_stdin(tmp_path):
    (page := tmp_path / "my #1 page.html").write_text(f"{PRELUDE}<script>{ECHO_SCRIPT}</script>")
    process = run_cli("call", str(page), "echo", "-", stdin='{"n": 1}')
    assert (process.returncode, json.loads(process.stdout), process.stderr) == (0, {"n": 1}, "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_call_decodes_input_file_with_byte_order_mark(site, tmp_path, encoding):
    (file := tmp_path / "input.json").write_text('{"a": "é"}', encoding=encoding)
    assert json.loads(run_cli("call", site.page(ECHO_SCRIPT), "echo", f"@{file}").stdout) == {"a": "é"}


def test_call_waits_for_late_tool_without_importing_slow_modules(site):
    process = run_cli(
        "call", site.page(f"setTimeout(() => {ECHO_SCRIPT}, 1000)"), "echo", PYTHONPROFILEIMPORTTIME="1"
    )
    assert json.loads(process.stdout) == {}
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert imported & {"trio", "rich", "starlette", "structlog"} == {"trio"}


def test_call_with_frame_flag_selects_frame(site):
    inner = site.page("register('who', () => 'inner')", origin=site.other_origin)
    url = site.page("register('who', () => 'outer')", f"<iframe allow=tools src={inner}></iframe>")
    assert json.loads(run_cli("call", url, "who", "--frame", site.other_origin).stdout) == "inner"


def test_call_reports_navigation_and_wait_for_user(site):
    form = "<form toolname={} tooldescription=d action={} {}><button>Go</button></form>"
    destination = site.page()
    url = site.page(
        "", form.format("go", destination, "toolautosubmit") + form.format("ask", destination, "")
    )
    assert f"navigated to {destination}" in run_cli("call", url, "go").stderr
    process = run_cli("call", url, "ask", "--timeout", "3", "--json")
    assert "for user action" in process.stderr.splitlines()[0]
    assert (process.returncode, json.loads(process.stdout)["error"]["code"]) == (1, "needs_user")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["ecko"], "nearest names are echo"),
        (["echo", '{"n": "one"}'], "invalid_input"),
        (["echo", "--browser", "no-such-browser"], "no-such-browser"),
    ],
)
def test_call_failure_exits_1_with_one_message(site, arguments, expected_message):
    process = run_cli("call", site.page(ECHO_SCRIPT), *arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert expected_message in process.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["localhost"], "TOOL"),
        (["localhost", "t", "{a: 1}"], "not valid JSON"),
        (["localhost", "t", '{"a": NaN}'], "no NaN"),
        (["localhost", "t", "@missing.json"], "cannot be read"),
        (["localhost", "t", "--timeout", "nan"], "--timeout"),
        (["localhost", "t", "--connect", "ws://localhost", "--connect-header", "secret"], "Name: value"),
        (["missing.html", "t"], "no file"),
    ],
)
def test_call_with_invalid_arguments_exits_2_before_browser_lookup(arguments, expected_message):
    process = run_cli("call", *arguments, flags=[], WEBMCP_RUNTIME_BROWSER="no-such-browser")
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert expected_message in process.stderr


@pytest.mark.parametrize("arguments", [["tools"], ["call", "say", "--verbose"], ["call", "fail"]])
def test_output_escapes_control_characters_from_page(site, arguments):
    url = site.page(
        f"const text = {json.dumps(TERMINAL_ESCAPE_TEXT)}; register('say', () => (alert(text), text), {{description: text}});"
        "register('fail', () => { throw new Error(text) })"
    )
    process = run_cli(arguments[0], url, *arguments[1:])
    output = process.stdout + process.stderr
    assert "[bold]x[/nope]:smile:" in output
    assert not set(output) & set("\x1b\x9b\u202e")
    if "say" in arguments:
        assert json.loads(process.stdout) == TERMINAL_ESCAPE_TEXT
        assert "Dismissed the page's alert" in process.stderr
        assert "call.started" in process.stderr


def test_watch_lists_tools_and_streams_events_until_sigint(site):
    blocked_url = site.page(blocked_by="go")
    with start_cli(
        "watch",
        site.page(f"{ECHO_SCRIPT}; fetch('{blocked_url}').then(() => register('late', waitForever))"),
        "--json",
    ) as watch:
        first = json.loads(watch.stdout.readline())
        site.release("go")
        second = json.loads(watch.stdout.readline())
        watch.send_signal(signal.SIGINT)
        assert watch.wait() == 130
        assert watch.stderr.read().count("\n") == 1
    assert [(event["type"], event["tool"]) for event in (first, second)] == [
        ("tool.present", "echo"),
        ("tool.added", "late"),
    ]


def test_catalog_flag_adds_tools_and_watch_reloads_file(site, tmp_path):
    path = tmp_path / "tools.toml"
    entry = '[[tools]]\nid = "{}"\ndescription = "d"\nexecute = "() => location.pathname"\n'
    path.write_text(entry.format("where"))
    url, catalog = site.page(path="/plain"), f"--catalog={path}"
    assert run_cli("call", url, "where", catalog).stdout == '"/plain"\n'
    with start_cli("watch", url, "--json", catalog) as watch:
        assert "Watching" in watch.stderr.readline()
        path.with_name("next").write_text(entry.format("where") + entry.format("more"))
        path.with_name("next").replace(path)
        assert [json.loads(watch.stdout.readline())["tool"] for _ in range(2)] == ["where", "more"]
    path.write_text("[[tools]]")
    invalid = run_cli("tools", url, catalog)
    assert invalid.returncode == 2 and "tools.toml" in invalid.stderr


@pytest.mark.parametrize("arguments", [["watch"], ["tools", "--json"]])
def test_closed_stdout_exits_141_without_message(site, arguments):
    with start_cli(*arguments, site.page(ECHO_SCRIPT)) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_doctor_passes_on_both_lanes():
    process = run_cli("doctor", "--json")
    assert process.returncode == 0
    assert {"Direct lane", "Native lane"} <= {check["name"] for check in json.loads(process.stdout)["checks"]}


def test_doctor_with_webmcp_disabled_exits_1():
    process = run_cli("doctor", "--browser-arg=--disable-features=WebMCP")
    assert process.returncode == 1
    assert "disables WebMCP" in process.stdout


@pytest.mark.parametrize(
    ("output", "expected_fix"),
    [
        ("error while loading shared libraries: libnss3.so", "ldd"),
        ("No usable sandbox!", "user namespaces"),
        ("Segmentation fault", "install-browser"),
    ],
)
def test_doctor_with_browser_that_cannot_start_suggests_fix_for_its_output(tmp_path, output, expected_fix):
    # The path matches a pattern too, but only the browser's output may select the fix.
    (browser := tmp_path / "sandbox-browser").write_text(f"#!/bin/sh\necho '{output}' >&2\nexit 1\n")
    browser.chmod(0o755)
    process = run_cli("doctor", "--json", "--browser", str(browser))
    assert process.returncode == 1
    check = json.loads(process.stdout)["checks"][-1]
    assert expected_fix in check["fix"]
    assert output in check["detail"] and "webmcp-runtime doctor" not in check["detail"]


def test_install_browser_with_missing_index_exits_1(site, tmp_path):
    process = run_cli(
        "install-browser", "--index-url", f"{site.origin}/none", flags=[], XDG_CACHE_HOME=str(tmp_path)
    )
    assert (process.returncode, process.stdout) == (1, "")
    assert "404" in process.stderr
