"""The service's HTTP interface."""

import json

from tests.support import ROOT
from tests.support.service import CATALOG, build_call, open_api_client, open_sse_stream, start_service
from webmcp_runtime import Limits
from webmcp_runtime.service.transports.openapi import build_openapi_document


async def test_session_operations_from_create_to_delete_return_expected_bodies(api, app_url, site):
    response = await api.send_request("POST", "/v1/sessions", {"url": app_url, "viewport": [400, 300]})
    session = response.json()
    session_path, tab_path = f"/v1/sessions/{session['id']}", f"/v1/tabs/{session['tabs'][0]['id']}"
    assert (response.status_code, session["tabs"][0]["url"]) == (201, app_url)
    assert await api.fetch_json("GET", session_path) == session
    tools = (await api.fetch_json("GET", f"{tab_path}/tools"))["tools"]
    assert [tool["name"] for tool in tools] == ["count", "echo", "fetch_blocked", "site_error"]

    result = await api.fetch_json("POST", f"{tab_path}/calls", build_call("echo", {"n": 1}))
    assert result | {"queue_time": 0, "run_time": 0, "settle_time": 0} == {
        "value": {"n": 1}, "text": '{"n":1}', "navigated": False, "navigated_to": None, "untrusted": False, "queue_time": 0, "run_time": 0,
        "url": app_url, "settled": True, "settle_time": 0, "tools_added": [], "tools_changed": [], "tools_removed": [], "edited_input": {},
    }  # fmt: skip
    bulk_call = {"tool": "echo", "inputs": [{"n": 1}, {"n": "x"}, {}]}
    outcomes = (await api.fetch_json("POST", f"{tab_path}/bulk-calls", bulk_call))["outcomes"]
    assert [row.get("value") or row["error"]["code"] for row in outcomes] == [
        {"n": 1},
        "invalid_input",
        "cancelled",
    ]
    await api.fetch_json("POST", f"{tab_path}/calls", build_call("count"))
    state = await api.fetch_json("GET", f"{session_path}/storage-state")
    assert state["origins"][0]["localStorage"] == [{"name": "n", "value": "1"}]
    image = await api.send_request("GET", f"{tab_path}/screenshot?format=jpeg")
    assert (image.headers["content-type"], image.content[:2]) == ("image/jpeg", b"\xff\xd8")

    assert (await api.fetch_json("PUT", f"{tab_path}/catalog", {"catalog": CATALOG}))["added"] == ["get_path"]
    assert (await api.fetch_json("PUT", f"{tab_path}/catalog", {"catalog": CATALOG}))["unchanged"] == [
        "get_path"
    ]
    await api.fetch_json("POST", f"{tab_path}/navigate", {"url": site.page(path="/next")})
    assert (await api.fetch_json("POST", f"{tab_path}/calls", build_call("get_path")))["value"] == "/next"
    assert (await api.send_request("DELETE", session_path)).status_code == 204
    assert (await api.fetch_error("GET", f"{tab_path}/tools"))["status"] == 404


async def test_failed_call_returns_error_code_and_matching_status(api, app_url):
    _, tab_path = await api.open_session(app_url)
    for body, status, code, may_have_run in [
        (build_call("echo", {"n": "x"}), 422, "invalid_input", False),
        (build_call("missing", timeout=0.05), 404, "unavailable", False),
        (build_call("fetch_blocked", timeout=0.05), 504, "timeout", True),
        (build_call("site_error"), 424, "unauthorized", True),
    ]:
        error = await api.fetch_error("POST", f"{tab_path}/calls", body)
        assert (error["status"], error["code"], error["may_have_run"]) == (status, code, may_have_run)


async def test_create_session_with_failed_navigation_leaves_no_session(api, site):
    redirect_loop_url = site.page(path="/loop", status=302, headers={"Location": "/loop"})
    error = await api.fetch_error("POST", "/v1/sessions", {"url": redirect_loop_url})
    assert error["code"] == "navigation_failed"
    assert (await api.fetch_json("GET", "/v1/sessions"))["sessions"] == []


async def test_invalid_request_returns_4xx_that_names_cause(app_url):
    async with start_service(limits=Limits(input_bytes=1000)) as service, open_api_client(service) as api:
        _, tab_path = await api.open_session(app_url)
        for content, status, cause in [
            (b"{", 400, "not JSON"),
            (b'{"tool": "\xff"}', 400, "not JSON"),
            (b"[]", 400, "JSON object"),
            (b'{"tool": 1}', 400, "$.tool"),
            (b'{"tool": "echo", "inptu": {}}', 400, "inptu"),
            (b'{"tool": "echo", "timeout": -1}', 400, "$.timeout"),
            (b'{"tool": "echo", "input": %b}' % (b"[" * 5000 + b"]" * 5000), 413, "nested"),
            (b"[" * 100_000, 413, "nested"),
            (b'{"tool": "echo", "input": {"a": "%b"}}' % (b"x" * 1000), 413, "input_bytes=1000"),
            (b" " * 1_100_000, 413, "bytes"),
        ]:
            error = await api.fetch_error("POST", f"{tab_path}/calls", content=content)
            assert error["status"] == status and cause in error["message"], content[:50]
        assert (await api.fetch_error("GET", "/v1/missing"))["status"] == 404
        assert (await api.fetch_error("PUT", "/v1/sessions"))["status"] == 405


async def test_detached_call_can_be_polled_and_cancelled(api, app_url, site):
    _, tab_path = await api.open_session(app_url)
    call = build_call("fetch_blocked", detach=True)
    responses = [await api.send_request("POST", f"{tab_path}/calls", call) for _ in range(3)]
    running_path, queued_path, last_path = (f"/v1/calls/{response.json()['id']}" for response in responses)
    await site.wait_for_request("blocked")
    assert (responses[0].status_code, (await api.fetch_json("GET", running_path))["state"]) == (
        202,
        "pending",
    )
    for path, may_have_run in [(queued_path, False), (running_path, True)]:
        error = (await api.fetch_json("DELETE", path))["error"]
        assert (error["code"], error["may_have_run"]) == ("cancelled", may_have_run)
    # The abort reaches the page before this call does.
    await api.fetch_json("POST", f"{tab_path}/calls", build_call("echo"))
    site.release("blocked")
    for path in (f"{last_path}?wait=30", last_path):
        assert (await api.fetch_json("GET", path))["result"]["value"] == 1


async def test_idempotent_request_retried_after_disconnect_runs_once(api, app_url, site, start_call):
    _, tab_path = await api.open_session(app_url)

    async def call_with_key(tool, fetch=api.fetch_json):
        return await fetch("POST", f"{tab_path}/calls", build_call(tool), headers={"Idempotency-Key": "k"})

    disconnected = await start_call(call_with_key, "fetch_blocked")
    await site.wait_for_request("blocked")
    disconnected.scope.cancel()
    retries = [await start_call(call_with_key, "fetch_blocked") for _ in range(2)]
    site.release("blocked")
    results = [await retry.wait() for retry in retries] + [await call_with_key("fetch_blocked")]
    assert results == [results[0]] * 3 and site.requests.count(("GET", "/blocked")) == 1
    assert "different request" in (await call_with_key("count", api.fetch_error))["message"]


async def test_sse_stream_for_tab_has_call_events_without_input(api, app_url):
    session, tab_path = await api.open_session(app_url)
    async with open_sse_stream(api, f"?tab={session['tabs'][0]['id']}") as read_until:
        await api.fetch_json("POST", f"{tab_path}/calls", build_call("echo", {"secret": 1}))
        events = await read_until("call.ended")
    assert [event["type"] for event in events] == ["call.started", "call.ended"]
    assert "secret" not in str(events)


async def test_metrics_after_calls_count_outcomes_without_client_text(api, app_url):
    _, tab_path = await api.open_session(app_url)
    await api.fetch_json("POST", f"{tab_path}/calls", build_call("echo"))
    await api.fetch_error("POST", f"{tab_path}/calls", build_call("site_error"))
    await api.fetch_error("POST", f"{tab_path}/calls", build_call("named-by-a-client", timeout=0))
    metrics = (await api.send_request("GET", "/metrics")).text
    assert 'webmcp_calls_total{outcome="ok"} 1.0' in metrics and 'webmcp_tabs{state="ready"} 1.0' in metrics
    assert "echo" not in metrics and "named-by" not in metrics and "127.0.0.1" not in metrics


async def test_probes_and_openapi_document_require_no_credential(api):
    anonymous = api.with_credential(None)
    assert await anonymous.fetch_json("GET", "/healthz") == {"status": "ok"}
    assert await anonymous.fetch_json("GET", "/readyz") == {"status": "ready"}
    committed = json.loads((ROOT / "protocols/openapi.json").read_text())
    generated = json.loads(json.dumps(build_openapi_document()))
    assert await anonymous.fetch_json("GET", "/openapi.json") == committed == generated, (
        "run `make protocols`"
    )
