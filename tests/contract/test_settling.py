"""A call ends once the page has applied it, and is not blocked by work that never ends."""

import json

import pytest
import trio

from tests.support.bundles import bundle_react
from tests.support.helpers import (
    both_interfaces,
    capture_error,
    direct_only,
    evaluate,
    list_tool_names,
    record_commands,
    summarize_error,
    wait_for_event,
)
from webmcp_runtime import Catalog, Script, define_web_tool

interface = both_interfaces()

JAVASCRIPT = {"Content-Type": "text/javascript"}
JSON = {"Content-Type": "application/json"}
READ_ONLY = "{annotations: {readOnlyHint: true}}"
POST_MESSAGE = (
    "{const channel = new MessageChannel(); channel.port1.onmessage = commit; channel.port2.postMessage(0)}"
)

# Each statement calls `commit` later. An isolated world can wait for those in the first group too.
VISIBLE_TO_BOTH_LANES = {
    "message": POST_MESSAGE,
    "window message": "{onmessage = commit; postMessage(0)}",
    "zero-delay timer": "setTimeout(commit)",
    "fetch": "fetch(`/data?${count}`).then(response => response.json()).then(commit)",
    "request waterfall": "fetch(`/data?a${count}`).then(() => fetch(`/data?b${count}`)).then(commit)",
    "same request twice": "fetch(`/data?${count}`).then(() => fetch(`/data?${count}`)).then(commit)",
    "XHR": "{const xhr = new XMLHttpRequest(); xhr.open('GET', `/data?${count}`); xhr.onload = commit; xhr.send()}",
    "dynamic import": "import(`/chunk.js?${count}`).then(commit)",
    "import, then fetch": "import(`/chunk.js?${count}`).then(() => fetch(`/data?${count}`)).then(commit)",
    "import of a loaded module": "import('/chunk.js').then(() => (document.title = next, commit()))",
    "script element": "document.head.append(Object.assign(document.createElement('script'), {src: `/chunk.js?${count}`, onload: commit}))",
}
VISIBLE_TO_DIRECT_LANE = {
    "microtasks": "Promise.resolve().then().then().then(commit)",
    "router's promise chain": "(async () => {history.pushState(0, '', `?${count}`); for (let i = 0; i < 500; i++) await 0; commit()})()",
    "short timer": "setTimeout(commit, 50)",
    "one-shot interval": "{const id = setInterval(() => (clearInterval(id), commit()), 20)}",
    "two frames": "requestAnimationFrame(() => requestAnimationFrame(commit))",
    "scheduler task": "scheduler.postTask(commit, {delay: 20})",
    "body reader": "fetch(`/data?${count}`).then(async ({body}) => {for (const reader = body.getReader(); !(await reader.read()).done; ); commit()})",
    "IndexedDB": "indexedDB.open(`d${count}`).onupgradeneeded = ({target}) => (target.result.createObjectStore('s'), target.onsuccess = () => target.result.transaction('s').objectStore('s').get(1).onsuccess = commit)",
    "cookie store": "cookieStore.get('token').then(commit)",
    "cache storage": "caches.open('c').then(cache => cache.match('/data')).then(commit)",
    "key derivation": "crypto.subtle.importKey('raw', new Uint8Array(8), 'PBKDF2', false, ['deriveBits']).then(key => crypto.subtle.deriveBits({name: 'PBKDF2', hash: 'SHA-256', salt: new Uint8Array(8), iterations: 50_000}, key, 8)).then(commit)",
    "blob": "new Blob(['text']).text().then(commit)",
    "web lock": "navigator.locks.request('auth', () => fetch(`/data?${count}`)).then(commit)",
    "view transition": "document.startViewTransition(commit)",
    "history traversal": "{history.pushState(0, '', '?next'); onpopstate = commit; history.back()}",
}


@pytest.fixture
def backend(site):
    site.routes["/data"] = lambda _: (200, JSON, json.dumps(list(range(20_000))))
    site.routes["/chunk.js"] = lambda _: (200, JAVASCRIPT, "globalThis.chunk = 1")
    site.page(path="/blocked", blocked_by="forever")
    site.page(path="/events/poll", blocked_by="forever")
    site.routes["/stream"] = send_endless_stream
    return site


def send_endless_stream(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
    request.rfile.read()
    raise ConnectionError


def define_counter(deferral):
    """Return a script whose `increment` tool loses an update if it runs before the last one committed."""
    return f"""let count = 0;
        register("increment", () => {{ const next = count + 1, commit = () => void (count = next); {deferral}; return next }})"""


async def assert_no_lost_update(tab):
    results = [await tab.call("increment") for _ in range(2)]
    results += await tab.call_many("increment", [{}] * 3)

    async def increment():
        results.append(await tab.call("increment"))

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(increment)
    assert [(result.value, result.settled) for result in results] == [(n, True) for n in range(1, 9)]


@pytest.mark.local_only
async def test_call_with_deferred_commit_is_visible_to_next_call(open_page, backend, dispatch, subtests):
    for name, deferral in (
        VISIBLE_TO_BOTH_LANES | (VISIBLE_TO_DIRECT_LANE if dispatch == "auto" else {})
    ).items():
        with subtests.test(name):
            async with await open_page(define_counter(deferral)) as tab:
                await assert_no_lost_update(tab)


@pytest.mark.parametrize(
    "background",
    [
        "",
        "setInterval(() => setTick(Math.random()), 1)",
        "(function draw() { setTick(Math.random()); requestAnimationFrame(draw) })()",
    ],
)
async def test_react_state_update_in_tool_loses_no_update(open_page, site, background):
    site.routes["/react.js"] = lambda _: (200, JAVASCRIPT, bundle_react())
    script = """function App() {
          const [count, setCount] = React.useState(0);
          window.setTick = React.useState(0)[1];
          const latest = React.useRef();
          React.useEffect(() => void (latest.current = () => (setCount(count + 1), count + 1)));
          React.useEffect(() => void register("increment", () => latest.current()), []);
          return count;
        }
        ReactDOM.flushSync(() => ReactDOM.createRoot(document.querySelector("main")).render(React.createElement(App)));"""
    tab = await open_page(script + background, '<main></main><script src="/react.js"></script>')
    await assert_no_lost_update(tab)


ENDLESS_WORK = {
    "interval poll": "setInterval(() => fetch('/data'), 10)",
    "chained poll": "(async () => {for (;;) await (await fetch('/data')).json(), await sleep(5)})()",
    "poll with a cursor": "(async () => {for (let i = 0; ; i++) await fetch(`/data?${i}`)})()",
    "event source": "new EventSource('/stream')",
    "fetch stream": "fetch('/stream').then(async ({body}) => {for (const reader = body.getReader(); ; ) await reader.read()})",
    "beacon": "navigator.sendBeacon('/blocked')",
    "long timer": "setTimeout(() => {}, 60_000)",
    "timer loop": "(function tick() { document.title = Math.random(); setTimeout(tick) })()",
    "frame loop": "(function draw() { requestAnimationFrame(draw) })()",
    "CSS animation": "document.documentElement.animate({opacity: [0, 1]}, {duration: 50, iterations: Infinity})",
    "message loop": "{const {port1, port2} = new MessageChannel(); (port1.onmessage = () => port2.postMessage(0))()}",
    "undelivered message": "new MessageChannel().port1.postMessage(0)",
    "worker": "new Worker('/chunk.js')",
}
ENDLESS_WORK_OF_DIRECT_LANE = {
    "long poll": "fetch('/events/poll')",
    "lock that is never granted": "for (const _ of [1, 2]) navigator.locks.request('leader', waitForever)",
    "keepalive request": "fetch('/blocked', {keepalive: true})",
}


@pytest.mark.local_only
async def test_call_on_page_with_endless_work_settles(open_page, backend, dispatch, subtests):
    for name, work in (ENDLESS_WORK | (ENDLESS_WORK_OF_DIRECT_LANE if dispatch == "auto" else {})).items():
        with subtests.test(name):
            script = f'{define_counter(POST_MESSAGE)}; register("start", () => {{ {work} }})'
            async with await open_page(script) as tab:
                await evaluate(tab, 'void fetch("/blocked")')
                assert (await tab.call("start")).settled
                await assert_no_lost_update(tab)


@direct_only
async def test_call_beside_running_tool_does_not_wait_for_its_request(open_page, backend, start_call):
    tab = await open_page(
        define_counter(POST_MESSAGE)
        + '; register("slow", async () => (await 0, releaseBarrier("started"), await fetch("/blocked")))'
    )
    await start_call(tab.call, "slow")
    await assert_no_lost_update(tab)


@pytest.mark.local_only
async def test_work_that_outlasts_settle_timeout_returns_unsettled_value(start_runtime, backend, dispatch):
    url = backend.page(
        f'for (const [name, more] of [["write"], ["read", {READ_ONLY}]]) register(name, () => (fetch(`/blocked?${{Math.random()}}`), 7), more)'
    )
    async with start_runtime(dispatch=dispatch, settle_timeout=0.2) as runtime:
        tab = await runtime.open_tab(url)
        timed_out, skipped, read = (
            await tab.call("write"),
            await tab.call("write", settle=False),
            await tab.call("read"),
        )
        assert (timed_out.value, timed_out.settled, timed_out.settle_time >= 0.2) == (7, False, True)
        assert (skipped.value, skipped.settled, skipped.settle_time) == (7, False, 0)
        assert (read.value, read.settled, read.settle_time) == (7, True, 0)
    async with start_runtime(dispatch=dispatch, settle_timeout=3600) as runtime:
        tab = await runtime.open_tab(url)
        rows = await tab.call_many("write", [{}] * 2, timeout=1)
        assert [(row.value, row.settled) for row in rows] == [(7, False)] * 2


@pytest.mark.parametrize("value", [-1, float("inf"), float("nan")])
@pytest.mark.local_only
async def test_invalid_settle_timeout_is_rejected(start_runtime, value):
    with pytest.raises(ValueError, match="settle_timeout must be"):
        async with start_runtime(settle_timeout=value):
            pass


async def test_tab_closed_while_settling_keeps_the_value(open_page, backend, start_call):
    tab = await open_page('register("write", () => (fetch("/blocked"), 7))')
    call = await start_call(tab.call, "write")
    await backend.wait_for_request("forever")
    await evaluate(tab, "0")
    await tab.aclose()
    result = await call.wait()
    assert (result.value, result.settled) == (7, False)


async def test_failed_call_settles_before_the_next_call(open_page):
    tab = await open_page(
        f'let count = 0; register("fail", () => {{ const previous = count, commit = () => count++; {POST_MESSAGE}; throw previous + 1 }})'
    )
    errors = await tab.call_many("fail", [{}] * 3, stop_on_error=False)
    assert [error.message for error in errors] == [f"fail failed: {n}" for n in (1, 2, 3)]


async def test_route_change_reports_url_and_tool_changes(open_page, backend):
    tab = await open_page("""let route = new AbortController();
        for (const name of ["old", "edited", "same"]) register(name, () => 0, {}, route);
        register("go", () => void import("/chunk.js").then(() => {
          history.pushState(0, "", "/next");
          route.abort();
          register("new", () => 0), register("same", () => 0), register("edited", () => 0, {description: "edited again"});
        }))""")
    async with tab.events() as events:
        result = await tab.call("go")
        assert (await wait_for_event(events, "tab.url_changed")).data == {"url": f"{backend.origin}/next"}
    assert (result.url, result.settled, result.navigated) == (f"{backend.origin}/next", True, False)
    assert (result.tools_added, result.tools_changed, result.tools_removed) == (["new"], ["edited"], ["old"])
    assert list_tool_names(tab) == ["edited", "go", "new", "same"]
    unchanged = await tab.call("same")
    assert (unchanged.url, unchanged.tools_added, unchanged.tools_removed) == (result.url, [], [])


@direct_only
@pytest.mark.parametrize("tail", ["7", "waitForever()"])
async def test_call_that_loads_another_document_waits_for_its_tools(open_page, backend, tail):
    url = backend.page('import("/chunk.js").then(() => fetch("/data")).then(() => register("next", () => 0))')
    tab = await open_page(f'register("go", () => (location = "{url}", {tail}))')
    result = await tab.call("go")
    assert (result.url, result.settled, result.tools_added, result.tools_removed) == (
        url,
        True,
        ["next"],
        ["go"],
    )


async def test_missing_tool_after_call_waits_for_debounced_registration(open_page):
    tab = await open_page(
        'register("open", () => void setTimeout(() => register("confirm", () => "confirmed"), 300))'
    )
    await tab.wait_until_settled()
    await tab.call("open")
    assert (await tab.call("confirm")).value == "confirmed"
    assert summarize_error(await capture_error(tab.call("absent"))) == ("unavailable", False)


async def test_wait_until_settled_on_idle_page_counts_quiet_from_the_call(open_page):
    tab = await open_page('register("first", () => 0)')
    await tab.wait_until_settled()
    await evaluate(tab, 'void setTimeout(() => register("late", () => 0), 100)')
    assert [tool.name for tool in await tab.wait_until_settled(quiet=0.5)] == ["first", "late"]


@direct_only
async def test_wait_for_tools_until_holds_missing_tool_until_promise_resolves(open_page, start_call):
    tab = await open_page('register("first", () => 0)')
    await evaluate(
        tab,
        'document.modelContext.waitForToolsUntil(waitForBarrier("ready").then(() => register("late", () => "ran")))',
    )
    call = await start_call(tab.call, "late")
    error = await capture_error(tab.call("absent", timeout=0.7))
    assert (error.code, "waitForToolsUntil" in error.message, call.done.is_set()) == ("timeout", True, False)
    await evaluate(tab, 'releaseBarrier("ready")')
    assert (await call.wait()).value == "ran"


async def test_form_tool_with_deferred_commit_is_visible_to_next_call(open_page, backend):
    script = """let count = 0; document.forms[0].onsubmit = event => {
        const next = count + 1; event.preventDefault(); event.respondWith(Promise.resolve(next));
        fetch(`/data?${next}`).then(() => count = next) }"""
    await assert_no_lost_update(
        await open_page(script, "<form toolname=increment tooldescription=d toolautosubmit></form>")
    )


@pytest.mark.parametrize("host", ["127.0.0.1", "insecure.test"])
async def test_script_tool_with_deferred_commit_is_visible_to_next_call(runtime, backend, host):
    script = Script(
        "() => { const next = count + 1; fetch(`/data?${next}`).then(() => count = next); return next }"
    )
    catalog = Catalog([define_web_tool(id="increment", description="d", execute=script)])
    url = backend.page("var count = 0", origin=f"http://{host}:{backend.port}")
    await assert_no_lost_update(await runtime.open_tab(url, catalog=catalog))


@pytest.mark.local_only
async def test_python_tool_that_uses_its_tab_settles(runtime, backend):
    async def increment(_, ctx):
        return await evaluate(
            ctx.tab, "(next => (fetch(`/data?${next}`).then(() => count = next), next))(count + 1)"
        )

    catalog = Catalog([define_web_tool(id="increment", description="d", execute=increment)])
    await assert_no_lost_update(await runtime.open_tab(backend.page("var count = 0"), catalog=catalog))


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize("startup", ["", "history.replaceState(0, ''); import('/chunk.js')"])
async def test_call_that_schedules_nothing_sends_one_message_and_does_not_wait(open_page, backend, startup):
    tab = await open_page(f'register("echo", input => input); {startup}')
    await tab.call("echo")
    sent = record_commands(tab)
    result = await tab.call("echo")
    assert (result.settled, result.settle_time) == (True, 0)
    assert len([command for command in sent if b'"Network.' not in command]) == 1


@direct_only
async def test_wrapped_page_functions_keep_their_behavior(open_page, backend):
    tab = await open_page("""register("probe", async () => {
        const seen = [];
        clearTimeout(setTimeout(() => seen.push("cancelled")));
        await new Promise(resolve => setTimeout(function (a, b) { "use strict"; seen.push([a, b, this === window]); resolve() }, 1, "a", "b"));
        class Channel extends MessageChannel {}
        seen.push(new Channel() instanceof Channel, new MessageChannel().constructor === MessageChannel);
        seen.push(await fetch("/data", {signal: AbortSignal.abort()}).catch(error => error.name));
        seen.push(await fetch().catch(error => error.name), await fetch(Object.create(null)).catch(error => error.name));
        seen.push(await scheduler.postTask(() => 5), fetch.name, fetch.length, /native code/.test(fetch));
        return seen })""")
    expected = [["a", "b", True], True, True, "AbortError", "TypeError", "TypeError", 5, "fetch", 1, True]
    assert ((await tab.call("probe")).value, tab.errors()) == (expected, [])


@direct_only
async def test_array_to_json_hook_does_not_alter_schemas_results_or_navigation(open_page, site):
    tab = await open_page(f"""Array.prototype.toJSON = function () {{ return "hooked" }};
        register("list", () => ({{items: [[1], new Date(0)]}}), {{inputSchema: {{required: ["id"]}}}});
        register("leave", () => (location = "{site.page()}", waitForever()))""")
    assert (await tab.call("list", {"id": 1})).value == {"items": [[1], "1970-01-01T00:00:00.000Z"]}
    assert (await capture_error(tab.call("list"))).code == "invalid_input"
    assert (await tab.call("leave")).navigated


async def test_open_tab_on_app_that_starts_after_load_event_lists_its_tools(open_page, backend):
    tab = await open_page(
        'onload = () => import("/chunk.js").then(() => fetch("/data")).then(() => register("ready", () => 0))'
    )
    assert list_tool_names(tab) == ["ready"]


@direct_only
async def test_calls_in_hidden_frame_that_never_renders_settle(open_page, site):
    inner = site.page(
        'register("draw", () => void requestAnimationFrame(() => {}))', origin=site.other_origin
    )
    tab = await open_page(body=f'<iframe hidden allow="tools" src="{inner}"></iframe>')
    assert [result.settled for result in await tab.call_many("draw", [{}] * 3)] == [True] * 3


@direct_only
async def test_history_back_on_page_that_replaces_navigation_global_settles(open_page):
    tab = await open_page(
        'var navigation = [], scheduler = null; history.pushState(0, "", "?next"); register("back", () => history.back())'
    )
    result = await tab.call("back")
    assert (result.settled, "?next" in result.url) == (True, False)


@direct_only
@pytest.mark.parametrize(
    ("startup", "deferral"),
    [
        ("", POST_MESSAGE),
        (
            "history.replaceState(0, '')",
            "(async () => {for (let i = 0; i < 500; i++) await 0; setTimeout(commit)})()",
        ),
    ],
)
async def test_tool_that_first_leaves_work_within_a_batch_loses_no_update(open_page, startup, deferral):
    tab = await open_page(define_counter(f"if (count < 7) commit(); else {deferral}") + f"; {startup}")
    assert [row.value for row in await tab.call_many("increment", [{}] * 12)] == list(range(1, 13))


def define_request(kind, url, on_done):
    """Return an expression that starts a request, and evaluates to a function that aborts it."""
    if kind == "fetch":
        return f"(controller => (fetch({url}, controller).then({on_done}, () => {{}}), () => controller.abort()))(new AbortController())"
    return f"(xhr => (xhr.open('GET', {url}), xhr.onload = {on_done}, xhr.send(), () => xhr.abort()))(new XMLHttpRequest())"


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize("kind", ["fetch", "XHR"])
async def test_call_that_aborts_earlier_request_waits_for_its_own_request(open_page, backend, kind):
    load = define_request(kind, "'/blocked?own'", "() => {}")
    tab = await open_page(f"""var abort;
        register("prefetch", () => void (abort = {define_request(kind, "'/blocked'", "() => {}")}));
        register("search", () => void setTimeout(async () => {{ abort(); for (let i = 0; i < 9; i++) await 0; {load} }}))""")
    await tab.call("prefetch", settle=False)
    assert not (await tab.call("search", timeout=1)).settled


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize(
    "statement",
    [
        "clearTimeout(String(setTimeout(() => {})))",
        "try { ({setTimeout}).setTimeout(() => {}) } catch {}",
        """(function poll() { const xhr = new XMLHttpRequest();
          xhr.onreadystatechange = () => xhr.readyState === 4 && poll(); xhr.open("GET", "/data"); xhr.send() })()""",
    ],
    ids=["timer cancelled by string id", "illegal setTimeout call", "onreadystatechange poll"],
)
async def test_call_after_work_that_never_completes_settles(open_page, backend, statement):
    tab = await open_page(
        f'register("start", () => {{ {statement} }}); register("write", () => void setTimeout(() => {{}}))'
    )
    assert [(await tab.call(name)).settled for name in ("start", "write")] == [True, True]


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize(
    "request_expression",
    [
        "fetch(new Request('/query', {method: 'POST', body: `${step}`}))",
        "fetch('/query', {method: 'POST', body: new URLSearchParams({step})})",
    ],
    ids=["Request", "URLSearchParams"],
)
async def test_third_post_to_one_url_with_another_body_holds_the_call(open_page, backend, request_expression):
    backend.routes["/query"] = lambda request: backend.routes[
        "/blocked" if b"3" in request.body else "/data"
    ](request)
    tab = await open_page(
        f'register("load", () => void setTimeout(async () => {{ for (const step of [1, 2, 3]) await {request_expression} }}))'
    )
    assert not (await tab.call("load", timeout=1)).settled


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize(
    ("method", "path", "is_long_poll"),
    [
        ("GET", "/search?q=watch", False),
        ("GET", "/products/smart-watch", False),
        ("POST", "/newsletter/subscribe", False),
        ("POST", "/poll/7/vote", False),
        ("GET", "/socket.io/?EIO=4&transport=polling", True),
        ("GET", "/pods?watch=true", True),
        ("POST", "/bus/7/poll", True),
    ],
)
async def test_slow_request_holds_the_call_unless_url_names_a_long_poll(
    open_page, backend, method, path, is_long_poll
):
    backend.routes[path.partition("?")[0]] = backend.routes["/blocked"]
    tab = await open_page(f'register("send", () => void fetch("{path}", {{method: "{method}"}}))')
    assert (await tab.call("send", timeout=30 if is_long_poll else 1)).settled == is_long_poll


MESSAGE_SOURCES = {
    "worker port": """const {port1, port2} = new MessageChannel();
        const source = "onmessage = ({ports}) => setInterval(() => ports[0].postMessage(0), 10)";
        new Worker(URL.createObjectURL(new Blob([source]))).postMessage(0, [port2]);
        port1.onmessage = () => onMessage()""",
    "frame": """onmessage = () => onMessage();
        const frame = document.documentElement.appendChild(document.createElement("iframe"));
        frame.contentWindow.eval("setInterval(() => parent.postMessage(0), 10)")""",
}


@direct_only
@pytest.mark.local_only
@pytest.mark.parametrize("source", MESSAGE_SOURCES)
async def test_call_on_page_that_debounces_pushed_messages_settles(open_page, source):
    tab = await open_page(f"""var timer, onMessage;
        function start() {{ {MESSAGE_SOURCES[source]} }}
        {define_counter("setTimeout(commit, 50)")}""")
    debounce = "(clearTimeout(timer), timer = setTimeout(() => {}, 90), releaseBarrier('received'))"
    await evaluate(tab, f"(onMessage = () => {debounce}, start(), waitForBarrier('received'))")
    await assert_no_lost_update(tab)


@direct_only
@pytest.mark.local_only
async def test_work_scheduled_as_tool_returns_from_pushed_message_holds_the_call(open_page):
    tab = await open_page("""let count = 0;
        const receiver = new BroadcastChannel("replies");
        register("increment", async () => {
          await new Promise(resolve => (receiver.onmessage = resolve, new BroadcastChannel("replies").postMessage(0)));
          const next = count + 1;
          Promise.resolve().then().then().then(() => setTimeout(() => (count = next), 50));
          return next })""")
    await assert_no_lost_update(tab)


@pytest.mark.local_only
async def test_request_that_follows_cookie_store_read_is_visible_to_next_call(open_page, backend):
    # A single read often completes before the page is idle.
    reads = "Promise.all(Array.from({length: 100}, () => cookieStore.get('token')))"
    deferral = f"{reads}.then(() => fetch(`/data?${{count}}`)).then(commit)"
    tab = await open_page(define_counter(deferral), '<script src="/chunk.js"></script>')
    assert [row.value for row in await tab.call_many("increment", [{}] * 20)] == list(range(1, 21))


@direct_only
@pytest.mark.local_only
async def test_undelivered_messages_on_idle_tab_are_not_retained(open_page):
    tab = await open_page("""function postMessages() {
        for (let i = 0; i < 100; i++) {
          const {port1, port2} = new MessageChannel();
          port1.close(), port2.close();
          for (let j = 0; j < 500; j++) port1.postMessage(0);
        } }""")

    async def measure_heap_bytes():
        await evaluate(tab, "postMessages()")
        await tab.cdp("HeapProfiler.collectGarbage")
        return (await tab.cdp("Runtime.getHeapUsage"))["usedSize"]

    initial_bytes = await measure_heap_bytes()
    assert await measure_heap_bytes() - initial_bytes < 1_000_000
