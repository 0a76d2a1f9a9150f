"""The user's approval of a tenant's calls to consequential tools."""

import pytest
import trio

from tests.support.service import build_call, get_viewer_token, open_sse_stream

PAGE_SCRIPT = 'register("pay", input => (log.push(input), log), {annotations: {consequentialHint: true}})'


async def test_consequential_call_runs_only_after_approval(api, site, start_call):
    tenant = await api.create_tenant(site)
    session, tab_path = await tenant.open_session(site.page(f"setTimeout(() => {{ {PAGE_SCRIPT} }}, 200)"))
    agent, viewer = (
        api.with_credential(session["agent_token"]),
        api.with_credential(get_viewer_token(session)),
    )
    approvals_path = f"/v1/sessions/{session['id']}/approvals"

    async def call_and_decide(route, body, *, approve):
        async with open_sse_stream(viewer) as read_until:
            pending = await start_call(agent.send_request, "POST", f"{tab_path}/{route}", body)
            await read_until("call.waiting")
        [approval] = (await viewer.fetch_json("GET", approvals_path))["approvals"]
        assert approval["inputs"] == body.get("inputs", [body.get("input")])
        await viewer.fetch_json("POST", f"{approvals_path}/{approval['id']}", {"approve": approve})
        return (await pending.wait()).json()

    declined = (await call_and_decide("calls", build_call("pay", {"n": 1}), approve=False))["error"]
    assert (declined["code"], declined["may_have_run"]) == ("cancelled", False)
    expired = await agent.fetch_error("POST", f"{tab_path}/calls", build_call("pay", {"n": 2}, timeout=0.1))
    assert (expired["code"], expired["may_have_run"]) == ("needs_user", False)
    assert (await call_and_decide("calls", build_call("pay", {"n": 3}), approve=True))["value"] == [{"n": 3}]
    bulk_call = {"tool": "pay", "inputs": [{"n": 4}, {"n": 5}], "stop_on_error": False}
    outcomes = (await call_and_decide("bulk-calls", bulk_call, approve=True))["outcomes"]
    assert outcomes[1]["value"] == [{"n": 3}, {"n": 4}, {"n": 5}]


async def test_consequential_call_with_approval_disabled_runs_immediately(api, site):
    tenant = await api.create_tenant(site, approval=False)
    _, tab_path = await tenant.open_session(site.page(PAGE_SCRIPT))
    assert (await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("pay")))["value"] == [{}]


@pytest.mark.parametrize("resource", ["session", "tab"])
async def test_call_awaiting_approval_when_its_resource_is_deleted_is_interrupted(
    api, site, start_call, resource
):
    tenant = await api.create_tenant(site)
    session, tab_path = await tenant.open_session(site.page(PAGE_SCRIPT))
    async with open_sse_stream(tenant) as read_until:
        pending = await start_call(
            tenant.fetch_error, "POST", f"{tab_path}/calls", build_call("pay", timeout=3600)
        )
        await read_until("call.waiting")
    await tenant.fetch_json("DELETE", tab_path if resource == "tab" else f"/v1/sessions/{session['id']}")
    with trio.fail_after(10):
        error = await pending.wait()
    assert (error["code"], error["may_have_run"]) == ("interrupted", False)
