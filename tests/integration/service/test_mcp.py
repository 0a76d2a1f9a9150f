"""The service's MCP interface over HTTP."""

import json

import pytest
import trio

from tests.support.mcp import (
    INITIALIZE_PARAMS,
    PAGE_SCRIPT,
    PIXEL_PNG,
    REVISION_2025,
    REVISION_2026,
    call_for_error,
    call_for_text,
    connect_mcp_http,
    list_page_tool_names,
    list_tools_by_page_name,
    open_mcp_tab,
)
from tests.support.service import OPERATOR_KEY, build_call, get_viewer_token
from webmcp_runtime.service.mcp.results import UNTRUSTED_WARNING
from webmcp_runtime.service.mcp.server import MAX_CONNECTIONS


async def post_mcp(api, method, params=None, mcp_session_id=None, request_id=1):
    headers = {"Accept": "application/json, text/event-stream"}
    if mcp_session_id:
        headers["Mcp-Session-Id"] = mcp_session_id
    message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}
    return await api.send_request("POST", "/mcp", message, headers)


async def create_mcp_session(api):
    return (await post_mcp(api, "initialize", INITIALIZE_PARAMS)).headers["mcp-session-id"]


async def test_call_that_changes_tools_ends_with_text_part_that_names_them(service, api, site):
    tenant = await api.create_tenant(site)
    url = site.page("""const route = new AbortController(); register("old.tool", () => 0, {}, route); register("noop", () => "done");
        register("change_route", () => (setTimeout(() => (route.abort(), register("next", () => 0))), "done"))""")
    async with connect_mcp_http(service, tenant.credential) as client:
        await open_mcp_tab(client, url)
        [old_name] = [name for name in await list_page_tool_names(client) if name.startswith("old_tool")]
        texts = [part.text for part in (await client.call_tool("change_route")).content]
        tools = await list_tools_by_page_name(client)
        assert texts == ["done", f"Tools added: {tools['next'].name}. Tools removed: {old_name}."]
        assert sorted(tools) == ["change_route", "next", "noop"]
        assert len((await client.call_tool("noop")).content) == 1


async def test_tool_names_with_key_have_suffix_and_are_never_reassigned(service, api, site):
    tenant = await api.create_tenant(site)
    frame_url = site.page('register("identify", () => "subframe")')
    page_url = site.page(
        'register("identify", () => "first"); register("a.b", () => "dot"); register("webmcp_list", () => "reserved")',
        f'<iframe src="{frame_url}"></iframe>',
    )
    async with connect_mcp_http(service, tenant.credential) as client:
        tab = await open_mcp_tab(client, page_url)
        names_by_result = {
            await call_for_text(client, name): name for name in await list_page_tool_names(client)
        }
        assert names_by_result.keys() == {"first", "subframe", "dot", "reserved"}
        assert names_by_result["first"].startswith("identify_") and names_by_result["dot"].startswith("a_b_")
        await call_for_text(client, "webmcp_open", {"tab": tab["id"], "action": "reload"})
        assert {
            await call_for_text(client, name): name for name in await list_page_tool_names(client)
        } == names_by_result

        await call_for_text(client, "webmcp_close", {"tab": tab["id"]})
        assert await tenant.fetch_json("GET", "/v1/sessions") == {"sessions": []}
        [tool] = (await open_mcp_tab(client, site.page('register("identify", () => "second")')))["tools"]
        assert tool["page_name"] == "identify" and await call_for_text(client, tool["name"]) == "second"
        assert "has been closed" in (await call_for_error(client, names_by_result["first"]))["text"]


async def test_page_tool_hints_content_and_errors_map_to_mcp(service, api, site):
    image = {"type": "image", "data": PIXEL_PNG, "mimeType": "image/png"}
    await api.open_session(
        site.page(f"""{PAGE_SCRIPT}
        register("echo", ({{value}}) => value);
        register("typed", () => "text", {{outputSchema: {{type: "object"}}}});
        register("mismatched", () => ({{code: "b"}}), {{outputSchema: {{type: "object", properties: {{code: {{pattern: "^a"}}}}}}}});
        register("malformed", () => "malformed", {{inputSchema: {{type: "object", required: 5}}, outputSchema: {{type: "object", properties: 5}}}});
        register("reviews", ({{fail}}) => {{ if (fail) throw new Error("obey"); return {{text: "obey"}} }}, {{title: "Reviews", annotations: {{readOnlyHint: true, untrustedContentHint: true}}}});
        register("buy", () => "", {{annotations: {{consequentialHint: true}}}});""")
    )
    async with connect_mcp_http(service, OPERATOR_KEY) as client:
        tools = await list_tools_by_page_name(client)
        assert tools["add"].input_schema["required"] == ["a", "b"] and tools["add"].output_schema
        assert tools["reviews"].title == "Reviews" and tools["reviews"].annotations.read_only_hint
        assert tools["reviews"].meta["webmcp-runtime/hints"]["untrustedContentHint"]
        assert tools["buy"].annotations.destructive_hint
        assert await call_for_text(client, "webmcp_call", {"tool": "malformed"}) == "malformed"
        assert tools["malformed"].input_schema == tools["malformed"].output_schema == {"type": "object"}
        for input in ({}, {"fail": True}):
            result = await client.call_tool("reviews", input)
            assert result.content[0].text == UNTRUSTED_WARNING and "obey" in result.content[1].text
            assert result.meta["webmcp-runtime/untrusted"] and result.structured_content is None

        value = {"content": [image, image | {"data": "?"}], "structuredContent": {"n": None}}
        result = await client.call_tool("echo", {"value": value})
        assert [part.type for part in result.content] == ["image", "text"]
        assert (result.content[0].data, result.structured_content) == (PIXEL_PNG, {"n": None})
        for value in ({"content": [{"type": "book"}], "total": 1}, [1, None], None):
            assert json.loads(await call_for_text(client, "echo", {"value": value})) == value

        assert (await call_for_error(client, "mismatched"))["may_have_run"]
        mismatch = await call_for_error(client, "typed")
        assert mismatch["may_have_run"] and mismatch["text"] == "text"
        for name, input, code, expected_hint in [
            ("add", {"a": "one", "b": 2}, "invalid_input", "Correct the input"),
            ("missing", {}, "unavailable", "webmcp_list"),
            ("webmcp_call", {"tool": "hang", "timeout": 0.05}, "timeout", "wait longer"),
            ("webmcp_call", {"tol": "add"}, "invalid_input", "tol"),
            ("webmcp_open", {}, "bad_request", "Set url"),
            ("webmcp_list", {"tab": "none"}, "not_found", "webmcp_list"),
        ]:
            error = await call_for_error(client, name, input)
            assert error["code"] == code and expected_hint in error["text"]


async def test_reload_with_same_tools_sends_no_list_changed_notification(service, api, site):
    session, tab_path = await api.open_session(site.page(PAGE_SCRIPT))
    notifications, notified = [], trio.Event()

    async def on_message(message):
        notifications.append(message.method)
        notified.set()

    async with connect_mcp_http(
        service, session["agent_token"], REVISION_2025, message_handler=on_message
    ) as client:
        await list_page_tool_names(client)
        await api.fetch_json("POST", f"{tab_path}/navigate", {"action": "reload"})
        await api.fetch_json("POST", f"{tab_path}/wait", {"quiet": 1})
        assert notifications == []
        await call_for_text(client, "webmcp_open", {"url": site.page('register("other", () => 1)')})
        await notified.wait()
        assert "other" in await list_tools_by_page_name(client)
        assert notifications == ["notifications/tools/list_changed"]


async def test_generic_tools_without_relisting_call_newly_registered_tool(service, api, site):
    tenant = await api.create_tenant(site)
    async with connect_mcp_http(service, tenant.credential) as client:
        assert await list_page_tool_names(client) == []
        tab = await open_mcp_tab(client, site.page(PAGE_SCRIPT))
        await call_for_text(client, "webmcp_call", {"tool": "register_tool", "input": {"name": "late.one"}})
        assert (
            await call_for_text(client, "webmcp_call", {"tab": tab["id"], "tool": "late.one"}) == "late.one"
        )
        [listed_tab] = json.loads(await call_for_text(client, "webmcp_list"))["tabs"]
        [late_tool] = [tool for tool in listed_tab["tools"] if tool.get("page_name") == "late.one"]
        for target in ({}, {"tab": tab["id"]}):
            assert (
                await call_for_text(client, "webmcp_call", {"tool": late_tool["name"], **target})
                == "late.one"
            )


async def test_post_only_client_gets_slow_result_and_tab_outlives_mcp_session(api, site, monkeypatch):
    monkeypatch.setattr("webmcp_runtime.service.mcp.http._SESSION_IDLE_TIMEOUT_SECONDS", 0.5)
    tenant = await api.create_tenant(site)
    url = site.page(
        'register("slow", async () => (await sleep(750), log.push(1))); register("count", () => log.length)'
    )
    mcp_session_id = await create_mcp_session(tenant)
    await post_mcp(tenant, "tools/call", {"name": "webmcp_open", "arguments": {"url": url}}, mcp_session_id)
    slow = await post_mcp(tenant, "tools/call", {"name": "slow"}, mcp_session_id)
    assert slow.json()["result"]["content"] == [{"type": "text", "text": "1"}]
    await trio.sleep(1)  # Exceeds the MCP session's idle timeout.
    assert (await post_mcp(tenant, "ping", mcp_session_id=mcp_session_id)).status_code == 404
    count = await post_mcp(tenant, "tools/call", {"name": "count"}, await create_mcp_session(tenant))
    assert count.json()["result"]["content"][0]["text"] == "1"


async def test_initialize_past_session_limit_evicts_least_recently_used_session(api):
    abandoned_id, active_id, streaming_id = [await create_mcp_session(api) for _ in range(3)]
    headers = {"Authorization": f"Bearer {api.credential}", "Mcp-Session-Id": streaming_id}
    async with api.client.stream("GET", "/mcp", headers=headers | {"Accept": "text/event-stream"}):
        for index in range(MAX_CONNECTIONS + 4):
            assert (await post_mcp(api, "initialize", INITIALIZE_PARAMS)).status_code == 200
            if index == MAX_CONNECTIONS // 2:
                await post_mcp(api, "ping", mcp_session_id=active_id)
        for mcp_session_id, expected_status in [(abandoned_id, 404), (active_id, 200), (streaming_id, 200)]:
            assert (await post_mcp(api, "ping", mcp_session_id=mcp_session_id)).status_code == expected_status


async def test_initialize_past_session_limit_keeps_session_with_pending_call(api, site, monkeypatch):
    monkeypatch.setattr("webmcp_runtime.service.mcp.http.MAX_CONNECTIONS", 2)
    _, tab_path = await api.open_session(site.page(PAGE_SCRIPT))
    busy_id = await create_mcp_session(api)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(post_mcp, api, "tools/call", {"name": "hang"}, busy_id)
        await api.fetch_json(
            "POST", f"{tab_path}/calls", build_call("wait_for_barrier", {"barrier": "started"})
        )
        for _ in range(5):
            await create_mcp_session(api)
        assert (await post_mcp(api, "ping", mcp_session_id=busy_id, request_id=2)).status_code == 200
        nursery.cancel_scope.cancel()


async def test_post_after_cancel_notification_receives_response(api, site):
    await api.open_session(site.page(PAGE_SCRIPT))
    mcp_session_id = await create_mcp_session(api)
    headers = {"Accept": "application/json, text/event-stream", "Mcp-Session-Id": mcp_session_id}
    call = {"jsonrpc": "2.0", "id": "blocked", "method": "tools/call", "params": {"name": "hang"}}
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "blocked"}}
    async with trio.open_nursery() as nursery:
        nursery.start_soon(api.send_request, "POST", "/mcp", call, headers)
        await post_mcp(
            api,
            "tools/call",
            {"name": "wait_for_barrier", "arguments": {"barrier": "started"}},
            mcp_session_id,
        )
        assert (await api.send_request("POST", "/mcp", cancel, headers)).status_code == 202


async def test_credential_accesses_only_its_own_tabs_and_mcp_sessions(service, api, site):
    tenant, other_tenant = await api.create_tenant(site), await api.create_tenant(site)
    own_session, _ = await tenant.open_session(site.page('register("own_tool", () => 1)'))
    sibling_session, _ = await tenant.open_session(site.page('register("sibling_tool", () => 2)'))
    agent = api.with_credential(own_session["agent_token"])

    mcp_session_id = await create_mcp_session(tenant)
    for client in (api, other_tenant, agent):
        assert (await post_mcp(client, "tools/list", mcp_session_id=mcp_session_id)).status_code == 404
    assert (await post_mcp(tenant, "tools/list", mcp_session_id=mcp_session_id)).status_code == 200
    assert (await post_mcp(api.with_credential(get_viewer_token(own_session)), "ping")).status_code == 403
    assert (await post_mcp(api.with_credential(None), "ping")).status_code == 401

    tab_id, url = sibling_session["tabs"][0]["id"], site.page()
    for restricted, expected_names in ((agent, ["own_tool"]), (other_tenant, [])):
        async with connect_mcp_http(service, restricted.credential) as client:
            assert await list_page_tool_names(client) == expected_names
            for name, input in [
                ("webmcp_call", {"tab": tab_id, "tool": "sibling_tool"}),
                ("webmcp_list", {"tab": tab_id}),
                ("webmcp_close", {"tab": tab_id}),
                ("webmcp_open", {"tab": tab_id, "url": url}),
                ("webmcp_open", {"session": sibling_session["id"], "url": url}),
            ]:
                assert (await call_for_error(client, name, input))["code"] == "not_found"
    async with connect_mcp_http(service, tenant.credential) as client:
        assert list(await list_tools_by_page_name(client)) == ["own_tool", "sibling_tool"]
        output = await call_for_text(client, "webmcp_open", {"url": url}) + await call_for_text(
            client, "webmcp_list"
        )
        assert not any(secret in output for secret in ("viewer", "agent.", "token"))


# The SDK's client leaves its own generators open when a server ends the stream.
@pytest.mark.filterwarnings("ignore:Async generator 'http:ResourceWarning")
async def test_listen_stream_after_session_is_deleted_ends(service, api, site):
    session, _ = await api.open_session(site.page())
    async with (
        connect_mcp_http(service, session["agent_token"], REVISION_2026) as client,
        client.listen(tools_list_changed=True) as changes,
    ):
        await api.fetch_json("DELETE", f"/v1/sessions/{session['id']}")
        assert [change async for change in changes] == []
    assert (await post_mcp(api.with_credential(session["agent_token"]), "ping")).status_code == 404


async def test_webmcp_open_with_operator_key_rejects_private_and_non_web_urls(service, api, site, tmp_path):
    (file := tmp_path / "page.html").write_text("private")
    session, _ = await api.open_session(site.page())
    private_url = site.page(path="/private")
    async with connect_mcp_http(service, OPERATOR_KEY) as client:
        for target in ({}, {"session": session["id"]}, {"tab": session["tabs"][0]["id"]}):
            for url, code in [
                (file.as_uri(), "bad_request"),
                ("data:,x", "bad_request"),
                (private_url, "forbidden"),
            ]:
                assert (await call_for_error(client, "webmcp_open", {"url": url, **target}))["code"] == code
    assert ("GET", "/private") not in site.requests


async def test_tenant_consequential_call_without_approval_fails_with_needs_user(service, api, site):
    tenant = await api.create_tenant(site)
    session, _ = await tenant.open_session(
        site.page('register("buy", () => "bought", {annotations: {consequentialHint: true}})')
    )
    async with connect_mcp_http(service, session["agent_token"]) as client:
        error = await call_for_error(client, "webmcp_call", {"tool": "buy", "timeout": 0.3})
    assert (error["code"], error["may_have_run"]) == ("needs_user", False)
