"""Two nodes behind deploy/Caddyfile. Clients, the store and the nodes' peers all connect with TLS."""

import json
import ssl
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager
from functools import partial
from http.client import HTTPSConnection
from types import SimpleNamespace

import httpx2
import pytest
import trio

from tests.deployment.servers import POLL_SECONDS, find_free_ports, run_caddy, run_node, run_valkey
from tests.site import BROWSER_ARGS
from tests.support.console import PageDriver, evaluate_remotely
from tests.support.helpers import list_tool_names
from tests.support.mcp import PAGE_SCRIPT, REVISIONS, call_for_text, connect_mcp_http
from tests.support.mcp_checks import check_python_client, check_typescript_client
from tests.support.service import OPERATOR_KEY, ApiClient, build_call
from webmcp_runtime import connect_runtime

READY_TIMEOUT_SECONDS = 60  # The timeout of each test does not cover its fixtures.
COUNT_SCRIPT = 'register("count", () => log.push(1)); register("echo", ({text}) => text)'


@contextmanager
def run_deployment(directory):
    """Yield the public `url`, Caddy's `root_certificate`, the `nodes` and `start_node`, which takes an index."""
    public_port, *ports = find_free_ports(5)
    node_ports, peer_ports, url = ports[:2], ports[2:], f"https://127.0.0.1:{public_port}"
    with ExitStack() as stack:
        store_url = stack.enter_context(run_valkey(directory)) + f"?ssl_ca_certs={directory}/ca.pem"
        caddy = run_caddy(directory, public_port, dict(zip(peer_ports, node_ports, strict=True)))
        root_certificate = str(stack.enter_context(caddy))

        def start_node(index):
            node = run_node(
                store_url,
                port=node_ports[index],
                WEBMCP_RUNTIME_PUBLIC_URL=url,
                WEBMCP_RUNTIME_NODE_URL=f"https://127.0.0.1:{peer_ports[index]}",
                SSL_CERT_FILE=root_certificate,
            )
            return stack.enter_context(node)

        nodes = [start_node(0), start_node(1)]
        yield SimpleNamespace(url=url, root_certificate=root_certificate, nodes=nodes, start_node=start_node)


@asynccontextmanager
async def open_operator_client(deployment):
    context = ssl.create_default_context(cafile=deployment.root_certificate)
    options = {"base_url": deployment.url, "verify": context, "timeout": 60, "trust_env": False}
    async with httpx2.AsyncClient(**options) as client:
        yield ApiClient(client, OPERATOR_KEY)


async def wait_for_both_nodes(api):
    """Wait until Caddy uses both nodes, and each is connected to the other."""
    process_ids = set()
    with trio.fail_after(READY_TIMEOUT_SECONDS):
        while len(process_ids) < 2:
            response = await api.send_request("GET", "/v1/statistics")
            if response.is_success and len(response.json()["browsers"]) == 2:
                process_ids.add(get_process_id(response))
            await trio.sleep(POLL_SECONDS)


def get_process_id(response):
    """Return the part of the request id that identifies the node process that Caddy chose."""
    return response.headers["x-request-id"].partition("-")[0]


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with run_deployment(tmp_path_factory.mktemp("deployment")) as deployment:
        yield deployment


@pytest.fixture
async def api(deployment, monkeypatch):
    for variable in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(variable, deployment.root_certificate)
    async with open_operator_client(deployment) as api:
        await wait_for_both_nodes(api)
        yield api


@pytest.fixture
async def tenant(api, site):
    return await api.create_tenant(site)


async def open_session_on_each_node(api, url, **options):
    """Return two pairs of a session and the URL path of its tab."""
    opened_by_node = {}
    while len(opened_by_node) < 2:
        session, tab_path = await api.open_session(url, **options)
        if opened_by_node.setdefault(session["node"], (session, tab_path))[0] is not session:
            await api.fetch_json("DELETE", f"/v1/sessions/{session['id']}")
    return list(opened_by_node.values())


async def test_http_call_with_idempotency_key_runs_once_on_either_node(tenant, site):
    _, tab_path = await tenant.open_session(site.page(COUNT_SCRIPT))
    path, process_ids = f"{tab_path}/calls", set()
    while len(process_ids) < 2:
        response = await tenant.send_request("POST", path, build_call("count"), {"Idempotency-Key": "1"})
        assert response.json()["value"] == 1
        process_ids.add(get_process_id(response))
    assert (await tenant.fetch_json("POST", path, build_call("count")))["value"] == 2
    text = "x" * 900_000
    assert (await tenant.fetch_json("POST", path, build_call("echo", {"text": text})))["value"] == text


async def test_http_request_without_credential_or_from_other_origin_is_rejected(api):
    assert (await api.with_credential(None).fetch_error("GET", "/v1/sessions"))["status"] == 401
    error = await api.fetch_error("GET", "/v1/sessions", headers={"Origin": "https://other.example"})
    assert error["status"] == 403


async def test_websocket_client_pipelines_calls_to_tabs_on_both_nodes(deployment, tenant, site, start_call):
    await open_session_on_each_node(tenant, site.page(COUNT_SCRIPT))
    async with connect_runtime(deployment.url, tenant.credential) as runtime:
        assert len(runtime.tabs) == 2
        for tab in runtime.tabs:
            assert "count" in list_tool_names(tab)
            calls = [await start_call(tab.call, "count") for _ in range(50)]
            assert [(await call.wait()).value for call in calls] == list(range(1, 51))


async def test_event_stream_delivers_events_of_both_nodes_without_buffering(tenant, site):
    opened = await open_session_on_each_node(tenant, site.page(COUNT_SCRIPT))
    with closing(HTTPSConnection("127.0.0.1", tenant.client.base_url.port, timeout=60)) as connection:
        connection.request("GET", "/v1/events", headers={"Authorization": f"Bearer {tenant.credential}"})
        with connection.getresponse() as lines:
            assert next(lines) == b": listening\n"
            for session, tab_path in opened:
                await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("count"))
                line = next(line for line in lines if b'"call.ended"' in line)
                assert json.loads(line.removeprefix(b"data: "))["session"] == session["id"]


async def test_live_view_shows_page_and_forwards_click(deployment, api, tenant, site, start_runtime):
    url = site.page(
        "", """<button id=buy style="margin: 120px" onclick="releaseBarrier('clicked')">Buy</button>"""
    )
    # Chromium reads extra root certificates only from the user's trust store.
    async with start_runtime(browser_args=[*BROWSER_ARGS, "--ignore-certificate-errors"]) as runtime:
        for session, tab_path in await open_session_on_each_node(tenant, url):
            assert session["viewer_url"].startswith(f"{deployment.url}/")
            page = PageDriver(await runtime.open_tab(session["viewer_url"], viewport=(1400, 1000)))
            await page.wait_until(f"document.querySelector('.address')?.textContent == {url!r}")
            await page.click_point(await page.locate_in_screenshot(api, tab_path, "#buy"))
            assert await evaluate_remotely(api, tab_path, "waitForBarrier('clicked').then(() => 1)") == 1
            assert page.tab.errors() == []


@pytest.mark.parametrize("revision", REVISIONS)
async def test_official_mcp_clients_list_call_and_cancel(deployment, tenant, site, revision):
    await tenant.open_session(site.page(PAGE_SCRIPT))
    await check_typescript_client(revision, url=f"{deployment.url}/mcp", key=tenant.credential)
    await check_python_client(partial(connect_mcp_http, deployment, tenant.credential), revision)


@pytest.mark.parametrize("revision", REVISIONS)
async def test_mcp_client_with_tenant_key_calls_listed_names_on_either_node(
    deployment, tenant, site, revision
):
    url = site.page('const id = crypto.randomUUID(); register("identify", () => id)')
    await open_session_on_each_node(tenant, url)
    async with connect_mcp_http(deployment, tenant.credential, revision) as client:
        names = [tool.name for tool in (await client.list_tools()).tools if tool.name.startswith("identify")]
        results = [{await call_for_text(client, name) for _ in range(20)} for name in names]
    assert [len(ids) for ids in results] == [1, 1] and results[0] != results[1]


async def test_rolling_restart_under_load_fails_no_call_and_repeats_none(tmp_path, site):
    site.page(path="/act")
    url = site.page('register("act", () => fetch("/act").then(() => "done"))')
    async with AsyncExitStack() as stack:
        deployment = stack.enter_context(run_deployment(tmp_path))
        api = await stack.enter_async_context(open_operator_client(deployment))
        await wait_for_both_nodes(api)
        responses, stop_event = [], trio.Event()

        async def generate_load(tab_path):
            while not stop_event.is_set():
                responses.append(await api.send_request("POST", f"{tab_path}/calls", build_call("act")))
                await trio.sleep(POLL_SECONDS)

        async with trio.open_nursery() as nursery:
            for _, tab_path in await open_session_on_each_node(api, url, movable=True):
                nursery.start_soon(generate_load, tab_path)
            for index, node in enumerate(deployment.nodes):
                node.terminate()
                assert await trio.to_thread.run_sync(node.wait) == 0
                await trio.to_thread.run_sync(deployment.start_node, index)
                await wait_for_both_nodes(api)
            stop_event.set()
    assert [(response.status_code, response.text) for response in responses if not response.is_success] == []
    assert site.requests.count(("GET", "/act")) == len(responses)
