"""The service's WebSocket interface, with a raw JSON-RPC client and with `connect_runtime`."""

import json

import pytest
import trio_websocket

from tests.support.helpers import capture_error, list_tool_names, summarize_error
from tests.support.service import APPEND_SCRIPT, OPERATOR_KEY, run_pipelined_calls, run_service_process
from webmcp_runtime import BrowserError, Catalog, CatalogError, Script, connect_runtime, define_web_tool


async def test_pipelined_requests_behind_blocked_call_run_in_order(service, api, app_url):
    session, _ = await api.open_session(app_url)
    tab_id, endpoint = session["tabs"][0]["id"], service.url.replace("http", "ws") + "/v1/ws"
    async with trio_websocket.open_websocket_url(endpoint, subprotocols=[f"bearer.{OPERATOR_KEY}"]) as socket:

        async def send_request(id, method="tabs.call", **params):
            await socket.send_message(
                json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
            )

        await send_request("blocked", tab=tab_id, tool="fetch_blocked")
        for id in range(1, 101):
            await send_request(id, tab=tab_id, tool="count")
        responses = [json.loads(await socket.get_message()) for _ in range(100)]
        values_by_id = {response["id"]: response["result"]["value"] for response in responses}
        assert values_by_id == {id: id for id in range(1, 101)}
        await socket.send_message("{")
        await send_request(1, "missing")
        await send_request(2, tool=1)
        await socket.send_message(json.dumps({"method": "cancel", "params": {"id": "blocked"}}))
        errors = [json.loads(await socket.get_message())["error"] for _ in range(4)]
        assert [error["code"] for error in errors] == [-32700, -32601, -32602, -32000]
        assert errors[-1]["data"]["code"] == "cancelled"


async def test_pipelined_keyed_and_detached_calls_start_in_the_order_sent(service, api, site):
    session, _ = await api.open_session(site.page(APPEND_SCRIPT))
    assert await run_pipelined_calls(service.url, session["tabs"][0]["id"], 200) == list(range(200))
    assert service.idempotency.sequencer.queues == {}


async def test_remote_runtime_syncs_catalog_and_closes_its_sessions_on_exit(service, app_url):
    def define_tools(execute):
        return [define_web_tool(id="t", description="d", execute=execute)]

    async with connect_runtime(service.url, OPERATOR_KEY) as runtime:
        catalog = Catalog(define_tools(Script("() => 1")))
        tab = await runtime.open_tab(app_url, catalog=catalog)
        await catalog.update(define_tools(Script("() => 2")))
        assert await catalog.tools[0].invoke(tab=tab) == 2
        assert [(await tab.call("count", idempotency_key="k")).value for _ in range(2)] == [1, 1]
        with pytest.raises(CatalogError, match="Python function"):
            await runtime.open_tab(app_url, catalog=Catalog(define_tools(print)))
        async with connect_runtime(service.url, tab.session.agent_token) as agent_runtime:
            assert list_tool_names(agent_runtime.tabs[0]) == list_tool_names(tab)
    assert service.runtime.sessions == []


async def test_connect_runtime_with_invalid_key_raises_401(service):
    with pytest.raises(BrowserError, match="401"):
        async with connect_runtime(service.url, "invalid"):
            pass


async def test_remote_calls_after_service_exit_are_interrupted_with_accurate_may_have_run(
    app_url, site, start_call
):
    with run_service_process() as process:
        async with connect_runtime(process.url, OPERATOR_KEY) as runtime:
            tab = await runtime.open_tab(app_url)
            running = await start_call(tab.call, "fetch_blocked")
            await site.wait_for_request("blocked")
            process.kill()
            assert summarize_error(await running.wait()) == ("interrupted", True)
            assert summarize_error(await capture_error(tab.call("count"))) == ("interrupted", False)
