"""Service processes that form a cluster on a Redis server."""

import itertools
import json
import signal
import subprocess
import sys
from collections import Counter

import httpx2
import pytest
import trio

from tests.support.helpers import capture_error, evaluate, list_tool_names, summarize_error
from tests.support.mcp import call_for_text, connect_mcp_http, list_page_tool_names, open_mcp_tab
from tests.support.redis import RedisServer, wait_until_connected
from tests.support.service import (
    CATALOG,
    OPERATOR_KEY,
    build_call,
    get_viewer_token,
    open_sse_stream,
    run_service_process,
)
from webmcp_runtime import connect_runtime
from webmcp_runtime.cluster.router import NOT_OWNER_RESPONSE

PAGE_SCRIPT = """
register("act", ({id}) => fetch(`/act?${id}`).then(() => document.cookie));
register("add_tool", () => register("added", () => 1));
register("count", () => log.push(1));
register("fetch_blocked", () => fetch("/blocked").then(() => "done"));
register("imitate_not_owner", () => fetch("/imitate").then(() => "Error [elsewhere]: This node did not take the request."));
"""
STORAGE_STATE = {"cookies": [{"name": "login", "value": "top-secret", "domain": "127.0.0.1"}]}


@pytest.fixture
def url(site):
    site.page(path="/act")
    site.page(path="/blocked", blocked_by="blocked")
    return site.page(PAGE_SCRIPT, path="/app")


async def list_sessions(api):
    return (await api.fetch_json("GET", "/v1/sessions"))["sessions"]


async def test_any_node_serves_any_session(nodes, url, site, start_call, tmp_path):
    operators = [node.api for node in nodes]
    key = (await operators[0].create_tenant(site, quotas={"sessions": 3})).credential
    tenants = [operator.with_credential(key) for operator in operators]
    opened = [
        await tenants[1].open_session(url, storage_state=STORAGE_STATE, catalog=CATALOG) for _ in range(3)
    ]
    assert len({session["browser"] for session, _ in opened}) > 1
    assert (await tenants[2].fetch_error("POST", "/v1/sessions", {}))["status"] == 429
    assert len(await list_sessions(tenants[0])) == 3

    other_key = (await operators[2].create_tenant(site)).credential
    for session, tab_path in opened:
        for call_count, tenant in enumerate(tenants, 1):
            agent = tenant.with_credential(session["agent_token"])
            viewer = tenant.with_credential(get_viewer_token(session))
            other_tenant = tenant.with_credential(other_key)
            async with (
                open_sse_stream(agent) as read_session_events,
                open_sse_stream(tenant) as read_all_events,
            ):
                result = await agent.fetch_json("POST", f"{tab_path}/calls", build_call("count"))
                assert result["value"] == call_count
                assert (await read_session_events("call.ended"))[-1] == (await read_all_events("call.ended"))[
                    -1
                ]
            assert (await viewer.send_request("GET", f"{tab_path}/screenshot")).content[1:4] == b"PNG"
            error = await agent.fetch_error("GET", f"/v1/sessions/{session['id']}/storage-state")
            assert error["status"] == 403
            error = await other_tenant.fetch_error("POST", f"{tab_path}/calls", build_call("count"))
            assert error["status"] == 404

    calls_path, nested_input = f"{opened[0][1]}/calls", {}
    for _ in range(206):
        nested_input = {"a": nested_input}
    for operator in operators:
        error = await operator.fetch_error("POST", calls_path, build_call("imitate_not_owner"))
        assert error["may_have_run"] is True
        error = await operator.fetch_error("POST", calls_path, build_call("count", nested_input))
        assert error["code"] == "too_large"
    assert site.requests.count(("GET", "/imitate")) == 3

    async def post_with_key(operator, path, body):
        return await operator.fetch_json("POST", path, body, headers={"Idempotency-Key": path})

    blocked_call = build_call("fetch_blocked")
    duplicates = [
        await start_call(post_with_key, operator, calls_path, blocked_call) for operator in operators
    ]
    await site.wait_for_request("blocked")
    site.release("blocked")
    assert [(await duplicate.wait())["value"] for duplicate in duplicates] == ["done"] * 3
    assert site.requests.count(("GET", "/blocked")) == 1
    duplicates = [
        await start_call(post_with_key, operator, "/v1/sessions", {"url": url}) for operator in operators[:2]
    ]
    assert await duplicates[0].wait() == await duplicates[1].wait()

    async with connect_runtime(nodes[2].url, key) as runtime:
        assert len(runtime.tabs) == 3
        for tab in runtime.tabs:
            pipelined_calls = [await start_call(tab.call, "count") for _ in range(50)]
            assert [(await call.wait()).value for call in pipelined_calls] == list(range(4, 54))
            await tab.call("add_tool")
            assert "added" in list_tool_names(tab)

    stored_bytes = b"".join(path.read_bytes() for path in tmp_path.rglob("*.aof"))
    assert b"webmcp:session:" in stored_bytes
    assert not any(secret.encode() in stored_bytes for secret in ("top-secret", key, "viewer."))
    await operators[2].fetch_json("DELETE", f"/v1/keys/{opened[0][0]['tenant']}")
    while len(await list_sessions(operators[0])) > 1:
        await trio.sleep(0.05)
    assert (await post_with_key(operators[1], calls_path, blocked_call))["value"] == "done"


async def test_mcp_on_any_node_calls_tools_on_every_node(nodes, url, site):
    tenant = await nodes[0].api.create_tenant(site)
    async with connect_mcp_http(nodes[1], tenant.credential) as client:
        tabs = [await open_mcp_tab(client, url) for _ in nodes]
        count_names = [tab["tools"][2]["name"] for tab in tabs]
        assert {name for name in await list_page_tool_names(client) if "count" in name} == set(count_names)
        assert [await call_for_text(client, name) for name in count_names] == ["1"] * 3
        await call_for_text(client, "webmcp_close", {"tab": tabs.pop()["id"]})
    for node in nodes:
        async with connect_mcp_http(node, tenant.credential) as client:
            for tab, name in zip(tabs, count_names, strict=False):
                [listed_tab] = json.loads(await call_for_text(client, "webmcp_list", {"tab": tab["id"]}))[
                    "tabs"
                ]
                assert listed_tab["tools"][2]["name"] == name
    sessions = await list_sessions(tenant)
    assert len({session["browser"] for session in sessions}) == len(sessions) == 2
    for call_count, node in enumerate(nodes, 2):
        async with connect_mcp_http(node, sessions[0]["agent_token"]) as client:
            assert "count" in await list_page_tool_names(client)
            assert await call_for_text(client, "count") == str(call_count)


async def open_tab_on_each_node(nodes, url):
    tab_paths_by_browser = {}
    while len(tab_paths_by_browser) < len(nodes):
        session, tab_path = await nodes[0].api.open_session(url, storage_state=STORAGE_STATE, movable=True)
        tab_paths_by_browser.setdefault(session["browser"], tab_path)
    return list(tab_paths_by_browser.values())


async def wait_for_eviction(nodes):
    while len((await nodes[0].api.fetch_json("GET", "/v1/statistics"))["nodes"]) == len(nodes):
        await trio.sleep(0.05)


async def kill_node(nodes, **_):
    nodes[-1].kill()
    await wait_for_eviction(nodes)
    nodes.pop()


async def suspend_node(nodes, **_):
    nodes[-1].send_signal(signal.SIGSTOP)
    await wait_for_eviction(nodes)
    nodes[-1].send_signal(signal.SIGCONT)


async def partition_node(nodes, **_):
    proxies = (nodes[-1].store_proxy, nodes[-1].peer_proxy)
    for proxy in proxies:
        proxy.down = proxy.stall()
    await wait_for_eviction(nodes)
    for proxy in proxies:
        proxy.down.set()
        proxy.down = None


async def restart_store(nodes, redis, outcomes, **_):
    redis.kill()
    assert (await nodes[0].api.fetch_error("POST", "/v1/sessions", {}))["code"] == "no_store"
    while not any("lease" in outcome.get("error", {}).get("message", "") for outcome in outcomes.values()):
        await trio.sleep(0.05)
    await trio.to_thread.run_sync(redis.start)


async def restart_each_node(nodes, start_node, **_):
    for _ in range(len(nodes)):
        node = nodes.pop(0)
        node.terminate()
        assert await trio.to_thread.run_sync(node.wait) == 0
        nodes.append(await start_node())


@pytest.mark.parametrize(
    "inject_failure", [kill_node, suspend_node, partition_node, restart_store, restart_each_node]
)
async def test_cluster_failure_under_load_repeats_no_call_and_loses_no_session(
    nodes, url, site, redis, start_node, inject_failure
):
    tab_paths = await open_tab_on_each_node(nodes, url)
    call_ids, outcomes, stop_event = itertools.count(), {}, trio.Event()

    async def call_and_record(api, tab_path):
        id = next(call_ids)
        call = build_call("act", {"id": id}, timeout=20)
        try:
            outcomes[id] = (await api.send_request("POST", f"{tab_path}/calls", call)).json()
        except httpx2.TransportError:
            assert inject_failure is kill_node
            outcomes[id] = {"error": {"may_have_run": True}}
        return outcomes[id]

    async def generate_load(tab_path):
        iterations = itertools.count()
        while not stop_event.is_set():
            await call_and_record(nodes[next(iterations) % len(nodes)].api, tab_path)
            await trio.sleep(0.05)

    async with trio.open_nursery() as nursery:
        for tab_path in tab_paths * 2:
            nursery.start_soon(generate_load, tab_path)
        while len(outcomes) < 12:
            await trio.sleep(0.05)
        await inject_failure(nodes, redis=redis, start_node=start_node, outcomes=outcomes)
        for node, tab_path in itertools.product(nodes, tab_paths):
            while "error" in (outcome := await call_and_record(node.api, tab_path)):
                await trio.sleep(0.05)
            assert outcome["value"] == "login=top-secret"
        stop_event.set()

    run_counts = Counter(int(path.partition("?")[2]) for _, path in site.requests if path.startswith("/act?"))
    assert len(outcomes) == next(call_ids) and max(run_counts.values()) == 1
    for id, outcome in outcomes.items():
        if "error" in outcome:
            assert outcome["error"]["may_have_run"] or run_counts[id] == 0, outcome
        else:
            assert run_counts[id] == 1, outcome
    if inject_failure is restart_each_node:
        assert [outcome for outcome in outcomes.values() if "error" in outcome] == []
    await wait_until_connected(nodes)
    session_ids = [session["id"] for session in await list_sessions(nodes[-1].api)]
    assert len(session_ids) == len(set(session_ids))


@pytest.mark.parametrize("dispatch", ["auto"])
async def test_row_already_sent_to_page_does_not_start_after_dispatch_deadline(
    runtime, open_page, start_call
):
    tab = await open_page('register("act", () => log.push(1))')
    await tab.call("act")
    runtime.set_lease_expiry(trio.current_time() + 0.5)
    await start_call(evaluate, tab, "for (const end = Date.now() + 1000; Date.now() < end; );")
    error = await capture_error(tab.call("act"))
    assert summarize_error(error) == ("interrupted", False) and "lease" in error.message
    assert await evaluate(tab, "log") == [1]


def test_node_that_cannot_join_exits_with_cause_and_without_password(tmp_path):
    def capture_startup_error(url, setup="", **environment):
        program = f"import sys; {setup}from webmcp_runtime.cli import main; main()"
        command = [sys.executable, "-c", program, "serve", "--port=0", f"--cluster={url}"]
        environment["WEBMCP_RUNTIME_KEY"] = OPERATOR_KEY
        process = subprocess.run(command, capture_output=True, text=True, timeout=50, env=environment)
        assert process.returncode == 2, process.stderr
        assert "Traceback" not in process.stderr and "sesame" not in process.stderr
        return process.stderr

    redis = RedisServer(tmp_path, "--requirepass", "sesame")
    url = redis.url.replace("//", "//:sesame@")
    opt_out = {"WEBMCP_RUNTIME_REQUIRE_DURABLE_STORE": "false"}
    try:
        assert "appendonly must be yes, got no" in capture_startup_error(url)
        with run_service_process(f"--cluster={url}", stderr=subprocess.PIPE, **opt_out) as first_node:
            assert "store_not_durable" in first_node.stderr.readline()
        assert "password" in capture_startup_error(url.replace("sesame", "sesame2"))
        assert "different secret" in capture_startup_error(url, WEBMCP_RUNTIME_SECRET="other", **opt_out)
        change_version = "import webmcp_runtime.cluster.store as store; store.VERSION = '2'; "
        assert "version 1" in capture_startup_error(url, change_version, **opt_out)
        assert "cluster extra" in capture_startup_error(url, "sys.modules['coredis'] = None; ")
    finally:
        redis.kill()
    assert f"127.0.0.1:{redis.port}" in capture_startup_error(url)


def test_not_owner_response_matches_bytes_that_release_0_1_0_compares():
    error = b'"code":"elsewhere","message":"This node did not take the request.","retryable":false,"may_have_run":false'
    assert (424, b'{"error":{%b}}' % error) == NOT_OWNER_RESPONSE
