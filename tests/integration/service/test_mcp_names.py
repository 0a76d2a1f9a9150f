"""A listed MCP name runs in the same tab or fails, whichever process resolves it."""

from tests.support.mcp import call_for_error, call_for_text, connect_mcp_http, list_page_tool_names
from tests.support.service import OPERATOR_KEY, open_api_client, start_service


def create_page(site, label):
    return site.page(f'register("identify", () => "{label}", {{annotations: {{readOnlyHint: true}}}})')


async def list_names_by_label(service, credential):
    async with connect_mcp_http(service, credential) as client:
        return {await call_for_text(client, name): name for name in await list_page_tool_names(client)}


async def test_listed_name_after_restart_runs_in_same_tab_or_fails(site, tmp_path):
    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        closed_session, _ = await api.open_session(create_page(site, "closed session"))
        session = await api.fetch_json("POST", "/v1/sessions", {})
        tabs_path = f"/v1/sessions/{session['id']}/tabs"
        first_tab = await api.fetch_json("POST", tabs_path, {"url": create_page(site, "first tab")})
        second_tab = await api.fetch_json("POST", tabs_path, {"url": create_page(site, "second tab")})
        names_by_credential = {
            credential: await list_names_by_label(service, credential)
            for credential in (OPERATOR_KEY, session["agent_token"])
        }
        assert names_by_credential[session["agent_token"]]["first tab"] == "identify"
        await api.fetch_json("DELETE", f"/v1/tabs/{first_tab['id']}")
        await api.fetch_json("DELETE", f"/v1/sessions/{closed_session['id']}")

    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        await api.fetch_json("POST", f"/v1/tabs/{second_tab['id']}/wait", {"tool": "identify"})
        await api.fetch_json("POST", tabs_path, {"url": create_page(site, "new tab")})
        for credential, names_by_label in names_by_credential.items():
            async with connect_mcp_http(service, credential) as client:
                assert await call_for_text(client, names_by_label.pop("second tab")) == "second tab"
                for name in names_by_label.values():
                    assert (await call_for_error(client, name))["code"] == "unavailable"


async def test_unlisted_plain_name_in_several_tabs_fails_with_listed_names(service, api, site):
    for label in ("a", "b"):
        await api.open_session(create_page(site, label))
    async with connect_mcp_http(service, OPERATOR_KEY) as client:
        error = await call_for_error(client, "identify")
        assert all(name in error["message"] for name in await list_page_tool_names(client))


async def test_page_that_registers_listed_name_of_closed_tab_does_not_receive_its_calls(service, api, site):
    _, tab_path = await api.open_session(create_page(site, "original"))
    name = (await list_names_by_label(service, OPERATOR_KEY))["original"]
    await api.fetch_json("DELETE", tab_path)
    session, _ = await api.open_session(site.page(f'register("{name}", () => "other")'))
    for credential in (OPERATOR_KEY, session["agent_token"]):
        async with connect_mcp_http(service, credential) as client:
            assert (await call_for_error(client, name))["code"] == "unavailable"
