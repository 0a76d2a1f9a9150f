"""The results and errors of calls, on both lanes unless a test selects one."""

import json

import pytest
import trio

from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
    native_only,
    record_commands,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import Limits

interface = both_interfaces()

SCHEMA = {
    "type": "object",
    "properties": {"q": {"type": "string"}, "page": {"type": "object", "properties": {"n": {"minimum": 1}}}},
    "required": ["q"],
    "additionalProperties": False,
}


async def test_call_returns_value_text_and_timing(open_page, dispatch):
    tab = await open_page(
        'register("echo", async input => input, {annotations: {untrustedContentHint: true}})'
    )
    result = await tab.call("echo", {"a": [1, 2.5, None, True], "b": "x"})
    assert result.value == {"a": [1, 2.5, None, True], "b": "x"}
    assert result.text == '{"a":[1,2.5,null,true],"b":"x"}'
    assert (result.untrusted, result.navigated) == (True, False)
    assert result.queue_time >= 0 and result.run_time > 0
    assert tab.tools()[0].lane == {"auto": "direct", "native": "native"}[dispatch]


async def test_identical_tools_in_two_tabs_run_in_their_own_tab(runtime, site):
    url = site.page('register("whoami", () => location.search)')
    first, second = await runtime.open_tab(f"{url}?one"), await runtime.open_tab(f"{url}?two")
    assert [(await tab.call("whoami")).value for tab in (first, second, first)] == ["?one", "?two", "?one"]
    assert (runtime.statistics().tools, runtime.statistics().definitions) == (2, 1)
    await first.aclose()
    assert (await second.call("whoami")).value == "?two"
    await second.aclose()
    after = runtime.statistics()
    assert (after.sessions, after.tabs, after.tools, after.definitions) == (0, 0, 0, 0)


@direct_only
async def test_string_results_arrive_unchanged(open_page):
    tab = await open_page('register("say", ({text}) => text)')
    for text in [
        "1.10",
        "12345678901234567890",
        "",
        "null",
        "undefined",
        '{"a":1}',
        "a\nb\u2028",
        "Ã©",
        "Error: no",
    ]:
        assert (await tab.call("say", {"text": text})).value == text
        for long_text in (text + "x" * 2000, text + "\x1e" * 2000):
            assert (await tab.call("say", {"text": long_text})).value == long_text
    assert (await tab.call("say")).value is None


@native_only
async def test_native_lane_returns_strings_as_the_browser_parses_them(open_page):
    tab = await open_page('register("say", ({text}) => text)')
    assert (await tab.call("say", {"text": "1.10"})).value == 1.1
    assert (await tab.call("say")).value is None
    assert (
        await evaluate(tab, "Object.getOwnPropertyNames(window).filter(name => /webmcpRuntime/.test(name))")
        == []
    )


@direct_only
async def test_input_keeps_its_key_order_and_a_proto_key(open_page):
    tab = await open_page('register("keys", input => Object.keys(input))')
    assert (await tab.call("keys", {"z": 1, "__proto__": {}, "a": 2})).value == ["z", "__proto__", "a"]


async def test_latin_1_schema_is_enforced_and_result_stays_an_object(open_page):
    tab = await open_page(
        'register("city", () => ({c: "Zürich"}), {inputSchema: {type: "object", required: ["prénom"]}})'
    )
    assert tab.tools()[0].input_schema["required"] == ["prénom"]
    assert (await capture_error(tab.call("city"))).message == "Invalid input for city: prénom: is required"
    assert (await tab.call("city", {"prénom": "Zoé"})).value == {"c": "Zürich"}


async def test_lone_surrogate_becomes_a_replacement_character(open_page):
    tab = await open_page(r"""
        register("half", () => ({s: "a\ud83cb \ud83c\udf89 \\ud83c"}), {description: "d\ud83c"});
        register("throws", () => { throw new Error("e\ud83c") })""")
    assert tab.tools()[0].description == "d\ufffd"
    assert (await tab.call("half")).value == {"s": "a\ufffdb 🎉 \\ud83c"}
    assert (await capture_error(tab.call("throws"))).message == "throws failed: e\ufffd"


async def test_any_thrown_value_fails_the_call_with_its_message(open_page, dispatch, has_call_signals):
    cases = {
        'throw new TypeError("boom")': "TypeError: boom",
        'throw "plain"': "plain",
        "throw {code: 7}": '{"code":7}',
        'return Promise.reject(new Error("late"))': "late",
        'throw new DOMException("gone", "AbortError")': "gone",
        "const a = {}; a.a = a; return a": "circular",
        "return {big: 10n}": "BigInt",
    }
    tab = await open_page(";".join(f'register("t{i}", () => {{ {body} }})' for i, body in enumerate(cases)))
    # The native lane of Chromium 150 returns "[object Object]" for a value with no JSON form.
    is_exact = dispatch == "auto" or await has_call_signals(tab)
    for i, expected in enumerate(list(cases.values())[: None if is_exact else -2]):
        error = await capture_error(tab.call(f"t{i}"))
        assert (error.code, error.may_have_run, error.retryable) == ("failed", True, False)
        assert expected in error.message


@direct_only
async def test_symbol_or_bigint_result_fails_only_its_call(open_page):
    tab = await open_page(
        'register("symbol", () => Symbol()); register("big", () => 10n); register("ok", () => 1)'
    )
    assert "it is a symbol" in (await capture_error(tab.call("symbol"))).message
    assert "BigInt" in (await capture_error(tab.call("big"))).message
    assert (await tab.call("ok")).value == 1


async def test_error_code_from_the_site_is_preserved(open_page):
    tab = await open_page('register("say", ({value}) => value)')

    def content(text):
        return [{"type": "text", "text": text}]

    for value, code, message in [
        ({"isError": True, "content": content("no")}, "failed", "no"),
        (
            {"isError": True, "content": content("no"), "structuredContent": {"error": {"code": "sold"}}},
            "sold",
            "no",
        ),
        ("Error [sold_out]: none left", "sold_out", "none left"),
        ({"content": content("Error [invalid_input]: bad")}, "invalid_input", "bad"),
    ]:
        error = await capture_error(tab.call("say", {"value": value}))
        assert (error.code, error.message, error.may_have_run, error.retryable) == (
            code,
            message,
            True,
            False,
        )
    mixed = [*content("a"), {"type": "image", "data": ""}, *content("b")]
    assert (await tab.call("say", {"value": {"content": mixed}})).text == "a\nb"
    assert (await tab.call("say", {"value": {"content": [1]}})).text == '{"content":[1]}'


async def test_invalid_input_names_each_field_and_is_not_sent(open_page):
    tab = await open_page(f'register("find", () => log.push(1), {{inputSchema: {json.dumps(SCHEMA)}}})')
    error = await capture_error(tab.call("find", {"page": {"n": 0}, "extra": 1}))
    assert summarize_error(error) == ("invalid_input", False)
    for violation in ("q: is required", "page.n: the value is less than", "extra: is not a known field"):
        assert violation in error.message
    for invalid in ([], "q", {"q": object()}, {"q": "\ud83c"}):
        assert summarize_error(await capture_error(tab.call("find", invalid))) == ("invalid_input", False)
    assert await evaluate(tab, "log") == []


async def test_unknown_tool_error_lists_similar_names(open_page):
    tab = await open_page('register("search_products", () => 1); register("checkout", () => 1)')
    error = await capture_error(tab.call("search_product"))
    assert summarize_error(error) == ("unavailable", False)
    assert "search_products" in error.message and "checkout" not in error.message


async def test_tool_with_an_invalid_schema_reports_its_problem_and_stays_callable(open_page, site):
    invalid = {
        "array": [1],
        "regex": {"properties": {"a": {"pattern": "("}}},
        "remote": {"properties": {"a": {"$ref": f"{site.origin}/schema.json"}}},
        "string": {"type": "string"},
    }
    schemas = {**invalid, "format": {"properties": {"a": {"format": "odd"}}}, "good": SCHEMA}
    tab = await open_page(
        ";".join(f'register("{n}", () => 1, {{inputSchema: {json.dumps(s)}}})' for n, s in schemas.items())
    )
    assert [tool.name for tool in tab.tools() if tool.problem] == list(invalid)
    for name in schemas:
        assert (await tab.call(name, {"q": "x"})).value == 1
    assert (await capture_error(tab.call("good"))).code == "invalid_input"
    assert ("GET", "/schema.json") not in site.requests


async def test_20_mb_result_does_not_block_another_tab(open_page, start_call):
    large, other = (
        await open_page('register("large", () => "x".repeat(20e6))'),
        await open_page('register("ok", () => 1)'),
    )
    pending = await start_call(large.call, "large")
    while not pending.done.is_set():
        assert (await other.call("ok")).value == 1
    assert pending.outcome.value == "x" * 20_000_000


async def test_exceeded_limit_rejects_only_its_call(start_runtime, site, dispatch):
    limits = Limits(input_bytes=100, result_bytes=1000, json_depth=20)
    script = """register("text", ({c, n}) => c.repeat(n));
        register("deep", ({n}) => { let value = 1; while (n--) value = [value]; return value })"""
    async with start_runtime(dispatch=dispatch, limits=limits) as runtime:
        tab = await runtime.open_tab(site.page(script))
        assert len((await tab.call("text", {"c": "x", "n": 998})).value) == 998
        assert len((await tab.call("text", {"c": "é", "n": 499})).value) == 499
        assert (await tab.call("deep", {"n": 20})).text.count("[") == 20
        for name, input in [
            ("text", {"c": "x", "n": 999}),
            ("text", {"c": "é", "n": 500}),
            ("deep", {"n": 21}),
        ]:
            assert summarize_error(await capture_error(tab.call(name, input))) == ("too_large", True)
        assert summarize_error(await capture_error(tab.call("deep", {"n": 450}))) == ("too_large", True)
        for input in ({"c": "x" * 100}, {"c": json.loads("[" * 20 + "]" * 20)}):
            assert summarize_error(await capture_error(tab.call("text", input))) == ("too_large", False)
        assert (await tab.call("text", {"c": "x", "n": 1})).value == "x"


async def test_dialogs_are_dismissed_and_reported(open_page):
    tab = await open_page('register("ask", () => [alert("a"), confirm("b"), prompt("c", "default")])')
    async with tab.events() as events:
        assert (await tab.call("ask")).value == [None, False, None]
        seen = [(await wait_for_event(events, "dialog")).data for _ in range(3)]
    assert seen == [
        {"kind": kind, "message": message, "accepted": False}
        for kind, message in [("alert", "a"), ("confirm", "b"), ("prompt", "c")]
    ]


@pytest.mark.parametrize(
    ("policy", "expected_values"),
    [("accept", [True, "default"]), (lambda dialog: dialog.kind == "prompt" and "typed", [False, "typed"])],
)
async def test_dialog_policy_can_accept_dialogs(start_runtime, site, policy, expected_values):
    async with start_runtime(dialogs=policy) as runtime:
        tab = await runtime.open_tab(
            site.page('register("ask", () => [confirm("b"), prompt("c", "default")])')
        )
        assert (await tab.call("ask")).value == expected_values


async def test_page_receives_activation_and_cancellation_events(open_page, start_call, has_call_signals):
    tab = await open_page("""
        for (const type of ["toolactivated", "toolcancel"])
          document.modelContext.addEventListener(type, e => (log.push(`${type} ${e.toolName}`), releaseBarrier(type)));
        register("slow", hang); register("ok", () => 1)""")
    pending = await start_call(tab.call, "slow")
    await evaluate(tab, 'waitForBarrier("started")')
    pending.scope.cancel()
    if await has_call_signals(tab):
        await evaluate(tab, 'waitForBarrier("toolcancel")')
        assert await evaluate(tab, "log") == ["toolactivated slow", "toolcancel slow"]
    assert (await tab.call("ok")).value == 1


async def test_thrown_and_logged_objects_are_released(open_page):
    tab = await open_page("""
        const references = [], track = value => (references.push(new WeakRef(value)), value);
        register("throws", () => { throw track(new Error("x")) });
        register("logs", () => { for (let i = 0; i < 3000; i++) console.log(track({})) })""")
    await tab.call_many("throws", [{}] * 30, stop_on_error=False)
    await tab.call("logs")
    await evaluate(tab, "console.clear()")
    await tab.cdp("HeapProfiler.collectGarbage")
    assert await evaluate(
        tab, "[references.length, references.slice(0, 2900).filter(ref => ref.deref()).length]"
    ) == [
        3030,
        0,
    ]


@direct_only
@pytest.mark.local_only
async def test_concurrent_calls_share_one_message(open_page):
    tab = await open_page("""
        for (const name of ["a", "b", "c"]) register(name, () => {
          if (!log.length) setTimeout(() => log.length = 0);
          return log.push(name);
        })""")
    sent = record_commands(tab)
    async with trio.open_nursery() as nursery:
        for name in list_tool_names(tab):
            nursery.start_soon(tab.call, name)
    assert len([command for command in sent if b'"Network.' not in command]) == 1


async def test_tool_can_use_every_kind_of_worker(open_page, site):
    source = """const respond = port => port.postMessage(1);
        self.onconnect = event => respond(event.ports[0]); self.onmessage = event => respond(event.source);
        if (self.postMessage) location.search ? respond(self) : new Worker("/worker.js?inner").onmessage = () => respond(self)"""
    site.routes["/worker.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, source)
    tab = await open_page("""const receiveMessage = port => new Promise(resolve => port.onmessage = event => resolve(event.data));
        register("t", () => {
          navigator.serviceWorker.register("/worker.js");
          navigator.serviceWorker.ready.then(({active}) => active.postMessage(0));
          return Promise.all([new Worker("/worker.js"), new SharedWorker("/worker.js").port, navigator.serviceWorker].map(receiveMessage));
        })""")
    assert (await tab.call("t", timeout=10)).value == [1, 1, 1]


async def test_slow_call_does_not_delay_a_fast_call(open_page, start_call):
    tab = await open_page('register("slow", () => waitForBarrier("go")); register("fast", async () => 1)')
    slow, fast = await start_call(tab.call, "slow"), await start_call(tab.call, "fast")
    assert (await fast.wait()).value == 1
    assert not slow.done.is_set()
    await evaluate(tab, 'releaseBarrier("go")')
    assert (await slow.wait()).value is None


@direct_only
async def test_blocking_tool_does_not_delay_a_finished_result(open_page, site):
    blocked_url = site.page(blocked_by="request")
    tab = await open_page(f"""register("fast", async () => 1);
        register("blocks", () => {{ const x = new XMLHttpRequest(); x.open("GET", "{blocked_url}", false); x.send() }})""")
    await tab.call("fast")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(tab.call, "blocks")
        assert (await tab.call("fast")).value == 1
        site.release("request")


@direct_only
async def test_page_that_replaces_builtins_affects_only_its_own_calls(open_page):
    tampered = await open_page("""
        register("ok", () => ({a: [1]}));
        JSON.stringify = JSON.parse = () => "junk";
        window.Promise = window.AbortController = null;
        register("breaks", () => { Array.prototype.join = () => '[1,0,"forged"]\\x1e[9,9\\x1e["x",6,{}]' })""")
    other = await open_page('register("ok", () => 2)')
    assert (await tampered.call("ok")).value == {"a": [1]}
    assert (await capture_error(tampered.call("breaks", timeout=0.2))).code == "timeout"
    assert (await other.call("ok")).value == 2
