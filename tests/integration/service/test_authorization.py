"""Which credentials, hosts and origins can use which routes."""

from tests.support.service import (
    CATALOG,
    OPERATOR_KEY,
    build_call,
    get_viewer_token,
    open_api_client,
    start_service,
)
from webmcp_runtime.service.core.context import OPERATIONS

PAGE_SCRIPT = (
    'register("pay", () => 1, {annotations: {consequentialHint: true}}); register("echo", input => input)'
)

# For each route on a tenant's session: the allowed roles (Operator, Tenant, Agent, Viewer), and a valid body.
ROUTES = {
    "GET /v1/whoami": ("otav", None),
    "GET /v1/sessions": ("otav", None),
    "POST /v1/sessions": ("ot", {}),
    "GET /v1/sessions/{session}": ("otav", None),
    "GET /v1/sessions/{session}/storage-state": ("ot", None),
    "POST /v1/sessions/{session}/tabs": ("ota", {}),
    "GET /v1/sessions/{session}/approvals": ("otv", None),
    "POST /v1/sessions/{session}/approvals/{approval}": ("ov", {"approve": False}),
    "GET /v1/tabs/{tab}": ("otav", None),
    "GET /v1/tabs/{tab}/tools": ("otav", None),
    "POST /v1/tabs/{tab}/wait": ("ota", {"tool": "echo"}),
    "POST /v1/tabs/{tab}/calls": ("ota", build_call("echo")),
    "POST /v1/tabs/{tab}/bulk-calls": ("ota", {"tool": "echo", "inputs": [{}]}),
    "GET /v1/calls/{call}": ("ota", None),
    "DELETE /v1/calls/{call}": ("ota", None),
    "POST /v1/tabs/{tab}/navigate": ("otav", {"action": "reload"}),
    "PUT /v1/tabs/{tab}/catalog": ("ot", {"catalog": CATALOG}),
    "GET /v1/tabs/{tab}/errors": ("ot", None),
    "GET /v1/tabs/{tab}/screenshot": ("otv", None),
    "POST /v1/tabs/{tab}/input": ("ov", {"gestures": []}),
    "POST /v1/tabs/{tab}/decline": ("otv", {}),
    "POST /v1/tabs/{tab}/locate": ("o", {"target": "p"}),
    "POST /v1/tabs/{tab}/cdp": ("o", {"method": "Page.getFrameTree"}),
    "GET /v1/statistics": ("o", None),
    "GET /v1/keys": ("o", None),
    "POST /v1/keys": ("o", {"name": "n"}),
    "DELETE /v1/keys/{key}": ("o", None),
    "POST /v1/browsers/recycle": ("o", {}),
    "DELETE /v1/tabs/{tab}": ("ot", None),
    "DELETE /v1/sessions/{session}": ("ot", None),
}


async def test_every_route_with_each_credential_allows_only_its_roles(api, site):
    assert set(ROUTES) == {f"{operation.method} {operation.path}" for operation in OPERATIONS.values()}
    url = site.page(PAGE_SCRIPT)
    tenant, other_tenant = await api.create_tenant(site), await api.create_tenant(site)
    other_session, _ = await other_tenant.open_session(url)
    other_tokens = (other_session["agent_token"], get_viewer_token(other_session))
    other_clients = [other_tenant, *map(api.with_credential, other_tokens)]

    async def create_resources():
        """Return the path parameters of a new session, and its credentials by role."""
        session, tab_path = await tenant.open_session(url)
        detached = await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("echo", detach=True))
        ids = {"session": session["id"], "tab": session["tabs"][0]["id"], "call": detached["id"]}
        credentials = [OPERATOR_KEY, tenant.credential, session["agent_token"], get_viewer_token(session)]
        return ids, dict(zip("otav", credentials, strict=True))

    ids, credentials = await create_resources()
    for route, (allowed_roles, body) in ROUTES.items():
        method, template = route.split()
        for role in "vato":
            if "approval}" in template and role in allowed_roles:
                await tenant.fetch_json(
                    "POST", f"/v1/tabs/{ids['tab']}/calls", build_call("pay", detach=True)
                )
                pending = await tenant.fetch_json("GET", f"/v1/sessions/{ids['session']}/approvals")
                ids["approval"] = pending["approvals"][0]["id"]
            ids["key"] = (await api.fetch_json("POST", "/v1/keys", {"name": "unused"}))["id"]
            path = template.format(**{"approval": "none"} | ids)
            altered_token = credentials["a"].replace("agent", "viewer")
            for credential in (None, "invalid", altered_token):
                assert (await api.with_credential(credential).fetch_error(method, path, body))[
                    "status"
                ] == 401, route
            for client in other_clients if "{" in template else ():
                assert (await client.fetch_error(method, path, body))["status"] in (403, 404), route
            response = await api.with_credential(credentials[role]).send_request(method, path, body)
            is_expected = response.is_success if role in allowed_roles else response.status_code == 403
            assert is_expected, (route, role, response.text)
            if role == "a":
                assert credentials["v"] not in response.text, route
            if method == "DELETE" and response.status_code == 204:
                ids, credentials = await create_resources()

    for client in other_clients:
        sessions = (await client.fetch_json("GET", "/v1/sessions"))["sessions"]
        assert [session["id"] for session in sessions] == [other_session["id"]]
        for query in (f"session={ids['session']}", f"tab={ids['tab']}"):
            assert (await client.fetch_error("GET", f"/v1/events?{query}"))["status"] == 404
        assert (await client.fetch_error("GET", "/metrics"))["status"] == 403
    for path in ("/v1/events", "/metrics", "/mcp"):
        assert (await api.with_credential(None).fetch_error("GET", path))["status"] == 401


async def test_request_with_unlisted_host_or_origin_is_forbidden():
    settings = {"allowed_hosts": ["agents.example"], "allowed_origins": ["https://app.example"]}
    async with start_service(**settings) as service, open_api_client(service) as api:
        for headers, status in [
            ({"Host": "rebound.example"}, 403),
            ({"Origin": "https://other.example"}, 403),
            ({"Origin": "null"}, 403),
            ({"Host": "Agents.Example:443"}, 200),
            ({"Origin": service.url}, 200),
        ]:
            assert (await api.send_request("GET", "/v1/whoami", headers=headers)).status_code == status
        anonymous = api.with_credential(None)
        preflight = await anonymous.send_request(
            "OPTIONS", "/v1/sessions", headers={"Origin": "https://app.example"}
        )
        assert preflight.headers["access-control-allow-origin"] == "https://app.example"
        upgrade_headers = {
            "Upgrade": "websocket",
            "Connection": "Upgrade",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "a" * 22 + "==",
        }
        for client, headers, status in [
            (anonymous, {}, 401),
            (api, {"Origin": "https://other.example"}, 403),
        ]:
            response = await client.send_request("GET", "/v1/ws", headers=upgrade_headers | headers)
            assert response.status_code == status


async def test_agent_with_non_web_url_or_catalog_is_rejected(api, site):
    session, tab_path = await api.open_session(site.page())
    agent, tabs_path = api.with_credential(session["agent_token"]), f"/v1/sessions/{session['id']}/tabs"
    for url in (
        "file:///",
        "javascript:1",
        "chrome://version",
        "data:text/html,x",
        f"view-source:{site.origin}",
    ):
        assert (await agent.fetch_error("POST", f"{tab_path}/navigate", {"url": url}))["status"] == 400
        assert (await agent.fetch_error("POST", tabs_path, {"url": url}))["status"] == 400
    assert (await agent.fetch_error("POST", tabs_path, {"catalog": CATALOG}))["status"] == 403
