"""Calls whose input is validated in the page or in a worker process, and schema dialects."""

import json

import pytest
import trio

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    crash_renderer,
    direct_only,
    evaluate,
    record_commands,
    summarize_error,
)
from webmcp_runtime import Catalog, Script, WebToolError, define_web_tool
from webmcp_runtime.lanes import input_validation

interface = both_interfaces()
local_only = pytest.mark.local_only

PASSWORD = r"^(?=.*\d)(?=.*[A-Z]).{4,}$"
# Matching this against SLOW_TEXT takes years, and any other text in these tests matches at once.
EXPONENTIAL = "^(?=.)(a+)+$"
SLOW_TEXT = "a" * 80 + "!"
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
REFERENCE_WITH_SIBLING = {
    "definitions": {"text": {"type": "string"}},
    "properties": {"text": {"$ref": "#/definitions/text", "maxLength": 1}},
}


def create_schema(pattern):
    return {"type": "object", "properties": {"text": {"type": "string", "pattern": pattern}}}


def build_registration(schema, name="save", options="{}"):
    return f'register("{name}", input => log.push(input.text), {{inputSchema: {json.dumps(schema)}}}, {options});'


def define_tool(schema, **options):
    execute = options.pop("execute", Script("input => input.text.length"))
    return define_web_tool(id="save", description="Save", input_schema=schema, execute=execute, **options)


async def get_outcome(tab, text, name="save"):
    try:
        await tab.call(name, {"text": text})
    except WebToolError as error:
        return summarize_error(error)
    return "ok"


INVALID = ("invalid_input", False)
PATTERN_CASES = [
    (r"^[\w-.]+@[\w-]+\.\w+$", "a.b@example.test", "é@example.test"),
    (r"^\<b\>$", "<b>", "b"),
    ("^{[a-z]+}$", "{a}", "a"),
    (r"^\d$", "1", "٣"),
    ("^.$", "😀", "\u2028"),
    (r"^\<..$", "<😀", "<a"),
    (r"^\p{Lu}$", "É", "é"),
    (r"^(?<quote>['`]).*\k<quote>$", "'a'", "'a`"),
    (PASSWORD, "Abc1", "abc1"),
    ("^(?:(?!<script).)*$", "word " * 40_000, "a <script>"),
]


async def test_patterns_have_javascript_semantics(open_page):
    script = "".join(
        build_registration(create_schema(case[0]), f"t{index}") for index, case in enumerate(PATTERN_CASES)
    )
    tab = await open_page(script + "RegExp.prototype.test = () => true; RegExp.prototype.exec = () => []")
    assert [tool.problem for tool in tab.tools()] == [None] * len(PATTERN_CASES)
    for index, (pattern, valid, invalid) in enumerate(PATTERN_CASES):
        assert await get_outcome(tab, invalid, f"t{index}") == INVALID, pattern
        assert (await tab.call(f"t{index}", {"text": valid})).value == index + 1


@pytest.mark.parametrize(
    ("pattern", "valid", "invalid"),
    [("a|b", "b", "ab"), ("[[a-z]--[x]]+", "ab", "ax"), (r"(?=.*[!@#$%^&*]).{2}", "a%", "a%a")],
)
async def test_form_pattern_is_anchored_and_has_the_v_flag(open_page, pattern, valid, invalid):
    form = f"""<form toolname=save tooldescription=Save toolautosubmit novalidate
      onsubmit="event.preventDefault(); event.respondWith(Promise.resolve(1))">
      <input name=text pattern="{pattern}"></form>"""
    tab = await open_page("", form)
    assert (await tab.wait_for_tool("save")).problem is None
    assert [await get_outcome(tab, text) for text in (valid, invalid, "")] == ["ok", INVALID, "ok"]


@direct_only
async def test_form_pattern_applies_to_each_of_multiple_addresses(open_page):
    form = """<form toolname=save tooldescription=Save toolautosubmit
      onsubmit="event.preventDefault(); event.respondWith(Promise.resolve(1))">
      <input name=text type=email multiple pattern="[a-z]@x.test"></form>"""
    tab = await open_page("", form)
    await tab.wait_for_tool("save")
    assert await get_outcome(tab, "a@x.test,b@x.test") == "ok"
    assert await get_outcome(tab, "a@x.test,b@y.test") == INVALID


async def test_deferred_and_inline_calls_run_in_submission_order(open_page, start_call):
    tab = await open_page(build_registration(create_schema(PASSWORD)))
    inputs = [{"text": "Abc1"}, {}, {"text": "abc"}, {"text": "Abc2"}, {}]
    calls = [await start_call(tab.call, "save", input) for input in inputs]
    outcomes = [await call.wait() for call in calls]
    assert summarize_error(outcomes.pop(2)) == INVALID
    assert [result.value for result in outcomes] == [1, 2, 3, 4]


@pytest.mark.parametrize("stop_on_error", [False, True])
async def test_call_many_rejects_only_the_invalid_row(open_page, stop_on_error):
    tab = await open_page(build_registration(create_schema(PASSWORD)))
    rows = [{"text": f"Abc{index}"} if index % 3 else {} for index in range(30)]
    rows[17] = {"text": "abc"}
    outcomes = await tab.call_many("save", rows, stop_on_error=stop_on_error)
    assert summarize_error(outcomes.pop(17)) == INVALID
    run_count = 17 if stop_on_error else 29
    assert [result.value for result in outcomes[:run_count]] == list(range(1, run_count + 1))
    assert [summarize_error(error) for error in outcomes[run_count:]] == [("cancelled", False)] * (
        29 - run_count
    )
    assert (await tab.call("save")).value == run_count + 1


@local_only
@direct_only
async def test_call_many_matches_rows_in_batches(open_page, monkeypatch):
    monkeypatch.setattr(input_validation, "_BATCH_TIMEOUT_SECONDS", 30)
    tab = await open_page(build_registration(create_schema(PASSWORD)))
    commands = record_commands(tab)
    await tab.call_many("save", [{"text": f"Abc{index}"} for index in range(300)])
    assert 0 < sum(b"matchPatterns" in command for command in commands) < 30


@local_only
async def test_slow_pattern_is_terminated_and_later_rows_run(open_page, monkeypatch):
    monkeypatch.setattr(input_validation, "PATTERN_TIMEOUT_SECONDS", 0.5)
    tab = await open_page(build_registration(create_schema(EXPONENTIAL)))
    rows = [{"text": text} for text in ("a", "aa", SLOW_TEXT, "aaa")]
    outcomes = await tab.call_many("save", rows, stop_on_error=False)
    assert summarize_error(outcomes[2]) == ("too_large", False) and "too costly" in outcomes[2].message
    assert await evaluate(tab, "log") == ["a", "aa", "aaa"]


@local_only
async def test_deadline_during_matching_reports_that_the_tool_did_not_run(open_page, monkeypatch):
    monkeypatch.setattr(input_validation, "PATTERN_TIMEOUT_SECONDS", 600)
    tab = await open_page(build_registration(create_schema(EXPONENTIAL)))
    error = await capture_error(tab.call("save", {"text": SLOW_TEXT}, timeout=0.2))
    assert summarize_error(error) == ("timeout", False)
    assert (await tab.call("save", {"text": "a"})).value == 1


@pytest.fixture
def start_slow_call(open_page, start_call, monkeypatch):
    """Return a tab and its call, once the call's pattern has been sent to the page."""
    monkeypatch.setattr(input_validation, "PATTERN_TIMEOUT_SECONDS", 600)

    async def start_slow_call():
        tab = await open_page(build_registration(create_schema(EXPONENTIAL)))
        await tab.call("save", {"text": "a"})
        commands = record_commands(tab)
        call = await start_call(tab.call, "save", {"text": SLOW_TEXT}, timeout=600)
        while not any(b"matchPatterns" in command for command in commands):
            await trio.lowlevel.checkpoint()
        return tab, call

    return start_slow_call


@local_only
@direct_only
async def test_slow_pattern_blocks_no_other_session_and_ends_with_its_tab(start_slow_call, open_page):
    other_tab = await open_page(build_registration(create_schema(PASSWORD)))
    tab, call = await start_slow_call()
    assert await get_outcome(other_tab, "Abc1") == "ok"
    assert not call.done.is_set()
    await tab.aclose()
    assert summarize_error(await call.wait()) == ("interrupted", False)


@local_only
@direct_only
async def test_renderer_crash_during_matching_reports_that_the_tool_did_not_run(start_slow_call):
    tab, call = await start_slow_call()
    await crash_renderer(tab)
    error = await call.wait()
    assert summarize_error(error) == ("interrupted", False) and error.retryable


@local_only
@direct_only
async def test_call_cancelled_during_matching_never_runs(open_page, start_call):
    tab = await open_page(build_registration(create_schema(PASSWORD)))
    call = await start_call(tab.call, "save", {"text": "Abc1"})
    call.scope.cancel()
    await tab.call("save", {"text": "Abc2"})
    assert await evaluate(tab, "log") == ["Abc2"]


@local_only
async def test_tool_replaced_during_matching_is_not_called(open_page, monkeypatch):
    tab = await open_page(
        "const first = new AbortController();" + build_registration(create_schema(PASSWORD), options="first")
    )
    match_in_page = input_validation.match_in_page

    async def replace_tool_and_match(*arguments):
        await evaluate(tab, "first.abort();" + build_registration(create_schema("^x$")))
        return await match_in_page(*arguments)

    monkeypatch.setattr(input_validation, "match_in_page", replace_tool_and_match)
    assert await get_outcome(tab, "Abc1") == ("interrupted", False)
    assert await evaluate(tab, "log") == []


async def test_equal_signatures_are_validated_by_their_own_drafts(open_page):
    declared = await open_page(build_registration(DRAFT_7 | REFERENCE_WITH_SIBLING))
    undeclared = await open_page(build_registration(REFERENCE_WITH_SIBLING))
    assert declared.tools()[0].digest == undeclared.tools()[0].digest
    assert [await get_outcome(tab, "abc") for tab in (declared, undeclared)] == ["ok", INVALID]


@direct_only
async def test_defined_tool_follows_a_change_of_draft(open_page):
    tab = await open_page()
    catalog = Catalog([define_tool(DRAFT_7 | REFERENCE_WITH_SIBLING)])
    await tab.add_catalog(catalog)
    assert await get_outcome(tab, "abc") == "ok"
    await catalog.update([define_tool(REFERENCE_WITH_SIBLING)])
    assert await get_outcome(tab, "abc") == INVALID


@direct_only
async def test_defined_tool_with_a_lookahead_is_validated_in_a_tab(open_page):
    tab = await open_page()
    await tab.register(define_tool(create_schema(PASSWORD)))
    assert [await get_outcome(tab, text) for text in ("Abc1", "abc1")] == ["ok", INVALID]


@direct_only
async def test_schema_with_a_large_expansion_is_validated(open_page):
    definitions = {"level0": {"type": "string"}}
    for level in range(1, 9):
        reference = {"$ref": f"#/$defs/level{level - 1}"}
        definitions[f"level{level}"] = {"allOf": [reference] * 10}
    tab = await open_page(
        build_registration({"$defs": definitions, "properties": {"text": {"$ref": "#/$defs/level8"}}})
    )
    assert tab.tools()[0].problem is None
    assert [await get_outcome(tab, text) for text in ("a", 1)] == ["ok", INVALID]


@direct_only
async def test_schema_that_exceeds_schema_nodes_rejects_calls(open_page):
    tab = await open_page('register("save", () => 1, {inputSchema: {allOf: Array(50_001).fill({})}})')
    assert "too complex" in tab.tools()[0].problem
    assert await get_outcome(tab, "a") == ("too_large", False)
