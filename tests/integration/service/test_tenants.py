"""A tenant's restrictions and quotas, and the isolation between tenants."""

import pytest

from tests.support.service import (
    CATALOG,
    build_call,
    check_polls_after_session_closes,
    get_viewer_token,
    open_sse_stream,
)
from webmcp_runtime import BrowserError, connect_runtime

PAGE_SCRIPT = 'register("echo", input => input); register("hang", hang)'


async def test_tenant_pages_reach_only_key_egress_and_never_service(api, service, site):
    url = site.page(path="/private")
    denied_tenant = await api.create_tenant(site, egress=[])
    assert "loopback" in (await denied_tenant.fetch_error("POST", "/v1/sessions", {"url": url}))["message"]
    for options in ({"egress": [site.origin]}, {"proxy": site.origin}):
        assert (await denied_tenant.fetch_error("POST", "/v1/sessions", {"url": url, **options}))[
            "status"
        ] == 403
    assert site.requests == []
    allowed_tenant = await api.create_tenant(site, egress=["127.0.0.0/8"])
    _, tab_path = await allowed_tenant.open_session(url)
    error = await allowed_tenant.fetch_error(
        "POST", f"{tab_path}/navigate", {"url": f"{service.url}/healthz"}
    )
    assert error["status"] == 403


async def test_tenant_with_origins_cannot_load_list_or_call_other_origin(api, site):
    other_url = site.page('register("other_tool", () => 1)', origin=site.other_origin)
    tenant = await api.create_tenant(site, origins=[site.origin], egress=[site.origin, site.other_origin])
    assert (await tenant.fetch_error("POST", "/v1/sessions", {"url": other_url}))["status"] == 403
    _, tab_path = await tenant.open_session(site.page(status=302, headers={"Location": other_url}))
    assert (await tenant.fetch_json("GET", f"{tab_path}/tools"))["tools"] == []
    assert (await tenant.fetch_error("POST", f"{tab_path}/calls", build_call("other_tool")))[
        "code"
    ] == "forbidden"


async def test_tenant_catalog_with_pattern_is_rejected(api, site):
    tenant = await api.create_tenant(site)
    _, tab_path = await tenant.open_session(site.page())
    catalog = {"tools": [CATALOG["tools"][0] | {"match": {"pattern": "(a+)+$"}}]}
    assert (
        "pattern" in (await tenant.fetch_error("PUT", f"{tab_path}/catalog", {"catalog": catalog}))["message"]
    )


@pytest.mark.parametrize("quota", ["sessions", "tabs", "pending_requests", "request_rate"])
async def test_tenant_at_quota_gets_429_without_affecting_viewer_or_other_tenant(api, site, quota):
    url = site.page(PAGE_SCRIPT)
    tenant, other_tenant = await api.create_tenant(site, quotas={quota: 1}), await api.create_tenant(site)
    session, tab_path = await tenant.open_session(url)
    if quota == "pending_requests":
        await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("hang", detach=True))
    for _ in range(50):
        response = await tenant.send_request("POST", "/v1/sessions", {"url": url} if quota == "tabs" else {})
        if not response.is_success:
            break
    assert (response.status_code, response.headers["retry-after"]) == (429, "1")
    assert response.json()["error"]["retryable"] is True
    await other_tenant.open_session(url)
    await api.with_credential(get_viewer_token(session)).fetch_json("GET", f"{tab_path}/tools")


async def test_popups_in_any_session_count_against_tenant_tab_quota(api, site):
    url = site.page(f'register("open_popup", () => void open("{site.page()}"))')
    tenant = await api.create_tenant(site, quotas={"tabs": 3})
    first_session, first_tab_path = await tenant.open_session(url)
    second_session, second_tab_path = await tenant.open_session(url)

    async def open_popup(tab_path):
        async with open_sse_stream(tenant) as read_until:
            await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("open_popup"))
            return (await read_until("tab.opened", "popup.blocked"))[-1]["type"]

    assert [await open_popup(first_tab_path), await open_popup(second_tab_path)] == [
        "tab.opened",
        "popup.blocked",
    ]
    await tenant.fetch_json("DELETE", f"/v1/sessions/{first_session['id']}")
    assert await open_popup(second_tab_path) == "tab.opened"
    assert len((await tenant.fetch_json("GET", f"/v1/sessions/{second_session['id']}"))["tabs"]) == 2


async def test_websocket_beyond_pending_requests_quota_gets_429(service, api, site):
    key = (await api.create_tenant(site, quotas={"pending_requests": 1})).credential
    async with connect_runtime(service.url, key):
        with pytest.raises(BrowserError, match="429"):
            async with connect_runtime(service.url, key):
                pass


async def test_tenant_receives_only_own_events_and_loses_access_when_revoked(api, site):
    url = site.page(PAGE_SCRIPT)
    tenant, other_tenant = await api.create_tenant(site), await api.create_tenant(site)
    async with open_sse_stream(tenant) as read_until:
        await other_tenant.open_session(url)
        session, tab_path = await tenant.open_session(url)
        await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("echo"))
        assert {event["session"] for event in await read_until("call.ended")} == {session["id"]}
        await api.fetch_json("DELETE", f"/v1/keys/{session['tenant']}")
    for credential in (tenant.credential, session["agent_token"]):
        assert (await api.with_credential(credential).fetch_error("GET", f"{tab_path}/tools"))[
            "status"
        ] == 401
    assert (await api.fetch_error("GET", tab_path))["status"] == 404


async def test_tenant_can_load_as_many_tabs_at_once_as_its_quota(api, site, start_call):
    tenant = await api.create_tenant(site, quotas={"tabs": 3})
    path = f"/v1/sessions/{(await tenant.fetch_json('POST', '/v1/sessions', {}))['id']}/tabs"
    requests = []
    for barrier in "abc":
        requests.append(
            await start_call(tenant.fetch_json, "POST", path, {"url": site.page(blocked_by=barrier)})
        )
        await site.wait_for_request(barrier)
    assert (await tenant.fetch_error("POST", path, {}))["status"] == 429
    for barrier, request in zip("abc", requests, strict=True):
        site.release(barrier)
        assert (await request.wait())["state"] == "ready"


async def test_concurrent_tab_requests_do_not_exceed_quota(api, site, start_call):
    tenant = await api.create_tenant(site, quotas={"tabs": 3})
    path = f"/v1/sessions/{(await tenant.fetch_json('POST', '/v1/sessions', {}))['id']}/tabs"
    requests = [await start_call(tenant.send_request, "POST", path, {}) for _ in range(8)]
    assert sorted([(await request.wait()).status_code for request in requests]) == [201] * 3 + [429] * 5


async def test_tenant_session_beyond_a_limit_is_rejected_with_that_limit(api, site):
    tenant = await api.create_tenant(site, quotas={"session_idle": 60})
    for settings, expected in [
        ({"idle_timeout": 61}, "session_idle=60"),
        ({"viewport": [8000, 8000]}, "25,000,000"),
    ]:
        error = await tenant.fetch_error("POST", "/v1/sessions", settings)
        assert error["status"] == 400 and expected in error["message"]
    await tenant.fetch_json("POST", "/v1/sessions", {"idle_timeout": 60})


async def test_tenant_screenshot_of_a_very_tall_page_is_too_large(api, site):
    tenant = await api.create_tenant(site)
    for height, status in [(120_000, 413), (2000, 200)]:
        _, tab_path = await tenant.open_session(site.page(body=f"<div style='height: {height}px'></div>"))
        assert (
            await tenant.send_request("GET", f"{tab_path}/screenshot?full_page=true")
        ).status_code == status
        assert (await tenant.send_request("GET", f"{tab_path}/screenshot")).status_code == 200


async def test_detached_result_after_session_closes_is_available_only_to_its_owners(api, site):
    await check_polls_after_session_closes(api, api, site)
