"""A cluster whose store fails, whose secret is rotated, and whose addresses a page requests."""

import subprocess
from contextlib import asynccontextmanager

import pytest
import trio

from tests.site import BROWSER_ARGS
from tests.support.redis import wait_until_connected
from tests.support.service import (
    OPERATOR_KEY,
    build_call,
    open_api_client,
    run_service_process,
    wait_for_readiness,
)
from webmcp_runtime import Pool
from webmcp_runtime.cluster.node import open_cluster
from webmcp_runtime.cluster.store import open_cluster_store
from webmcp_runtime.service.app import serve
from webmcp_runtime.service.config import Config, ConfigError


@pytest.fixture
def url(site):
    return site.page('register("count", () => log.push(1)); register("read", () => document.cookie);')


@asynccontextmanager
async def open_node(store_url, *cluster_secrets):
    """Run a node in this process, and yield its `Service` with an added `api` attribute."""
    config = Config(port=0, browser_args=BROWSER_ARGS, pool=Pool(warm=0), drain=0, cluster=store_url, lease=2)
    async with (
        open_cluster(store_url, cluster_secrets or ["secret"], require_durable=True) as cluster,
        serve(config, OPERATOR_KEY, cluster) as service,
        open_api_client(service) as service.api,
    ):
        yield service


async def call_when_available(api, tab_path, tool):
    while not (response := await api.send_request("POST", f"{tab_path}/calls", build_call(tool))).is_success:
        assert response.json()["error"]["may_have_run"] is False
        await trio.sleep(0.05)
    return response.json()["value"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("CONFIG SET appendfsync everysec", "appendfsync must be always, got everysec"),
        ("CONFIG SET maxmemory 1gb maxmemory-policy allkeys-lru", "must be noeviction"),
        ("ACL SETUSER default -config", "denies CONFIG GET"),
    ],
)
async def test_store_that_can_lose_writes_is_rejected_unless_allowed(redis, command, cause):
    redis.run_command(*command.split())
    with pytest.raises(ConfigError, match=cause):
        async with open_cluster_store(redis.url, ["secret"]):
            pass
    async with open_cluster_store(redis.url, ["secret"], require_durable=False) as store:
        assert await store.load_documents("key") == {}


async def test_node_with_failing_store_reports_cause_and_keeps_keys_and_sessions(redis, url, site):
    async def wait_for_reason(text):
        while text not in (await wait_for_readiness(api, 503))["reason"]:
            await trio.sleep(0.05)

    with run_service_process(
        f"--cluster={redis.url}", stderr=subprocess.PIPE, WEBMCP_RUNTIME_LEASE="2"
    ) as node:
        async with open_api_client(node) as api:
            tenant = await api.create_tenant(site)
            _, tab_path = await tenant.open_session(url)
            assert await call_when_available(tenant, tab_path, "count") == 1
            redis.run_command("CONFIG", "SET", "maxmemory", "1")
            await wait_for_reason("maxmemory")
            redis.kill()
            await wait_for_reason("connection")
            await trio.to_thread.run_sync(redis.start, "--appendonly", "no")
            await wait_for_reason("not durable")
            assert (await api.fetch_error("GET", "/v1/keys"))["code"] == "no_store"
            redis.kill()
            await trio.to_thread.run_sync(redis.start)
            await wait_for_readiness(api, 200)
            assert await call_when_available(tenant, tab_path, "count") == 2
        node.kill()
        log = await trio.to_thread.run_sync(node.stderr.read)
    assert all(text in log for text in ("maxmemory", "connection", "not durable", "store.recovered")), log


async def test_corrupt_session_in_cluster_is_listed_and_deletable_through_any_node(redis, site):
    async with open_node(redis.url) as node:
        tenant = await node.api.create_tenant(site)
        id = (await tenant.fetch_json("POST", "/v1/sessions", {}))["id"]
    redis.run_command("HSET", f"webmcp:session:{id}", "body", "corrupt")
    async with open_node(redis.url) as owner, open_node(redis.url) as node:
        await wait_until_connected([owner, node])
        tenant = node.api.with_credential(tenant.credential)
        [session] = (await tenant.fetch_json("GET", "/v1/sessions"))["sessions"]
        assert "corrupt" in session["restore_error"]
        await tenant.fetch_json("DELETE", f"/v1/sessions/{id}")
        assert redis.run_command("EXISTS", f"webmcp:session:{id}").strip() == b"0"


async def test_session_that_cannot_be_opened_in_cluster_is_listed_and_retried(redis, site):
    async with open_node(redis.url) as node:
        tenant = await node.api.create_tenant(site)
        session = await tenant.fetch_json("POST", "/v1/sessions", {})
    stored_key = redis.run_command("HGET", "webmcp:keys", session["tenant"]).strip()
    redis.run_command("HSET", "webmcp:keys", session["tenant"], "corrupt")
    async with open_node(redis.url) as node:
        session_path = f"/v1/sessions/{session['id']}"
        assert session["tenant"] in (await node.api.fetch_json("GET", session_path))["restore_error"]
        redis.run_command("HSET", "webmcp:keys", session["tenant"], stored_key)
        await node.api.fetch_json("GET", "/v1/keys")  # Reloads the keys.
        while "restore_error" in await node.api.fetch_json("GET", session_path):
            await trio.sleep(0.05)


async def test_rolling_rotation_keeps_sessions_and_revokes_tokens_of_old_secret(redis, url):
    state = {"cookies": [{"name": "login", "value": "ada", "domain": "127.0.0.1"}]}

    async def send_keyed_call(api):
        return await api.send_request(
            "POST", f"{tab_path}/calls", build_call("read"), {"Idempotency-Key": "1"}
        )

    async def run_old_node(task_status):
        async with open_node(redis.url, "old") as old_node:
            task_status.started(old_node)
            await stop_old_node.wait()

    stop_old_node = trio.Event()
    async with trio.open_nursery() as nursery:
        old_node = await nursery.start(run_old_node)
        session, tab_path = await old_node.api.open_session(url, storage_state=state)
        session_path = f"/v1/sessions/{session['id']}"
        first_response = await send_keyed_call(old_node.api)
        async with open_node(redis.url, "new", "old") as node:
            await wait_until_connected([old_node, node])
            assert await call_when_available(node.api, tab_path, "read") == "login=ada"
            stop_old_node.set()
            while (await node.api.fetch_json("GET", session_path))["agent_token"] == session["agent_token"]:
                await trio.sleep(0.05)
            new_token = (await node.api.fetch_json("GET", session_path))["agent_token"]
            await node.api.with_credential(session["agent_token"]).fetch_json("GET", session_path)
            assert (await send_keyed_call(node.api)).json() == first_response.json()
    with pytest.raises(ConfigError, match="different secret"):
        async with open_cluster_store(redis.url, ["old"]):
            pass
    async with open_node(redis.url, "new") as node:
        assert await call_when_available(node.api.with_credential(new_token), tab_path, "read") == "login=ada"
        old_agent = node.api.with_credential(session["agent_token"])
        assert (await old_agent.fetch_error("GET", session_path))["status"] == 401
        assert (await send_keyed_call(node.api)).json()["error"]["code"] == "interrupted"


async def test_operator_key_of_cluster_without_own_secret_can_be_replaced(redis):
    async with open_node(redis.url, "old-key") as node:
        session_path = f"/v1/sessions/{(await node.api.fetch_json('POST', '/v1/sessions', {}))['id']}"
    with run_service_process(f"--cluster={redis.url}", WEBMCP_RUNTIME_PREVIOUS_KEY="old-key") as process:
        async with open_api_client(process) as api:
            for key in (OPERATOR_KEY, "old-key"):
                assert "restore_error" not in await api.with_credential(key).fetch_json("GET", session_path)
    async with open_cluster_store(redis.url, [OPERATOR_KEY]):
        pass


async def test_page_with_allowed_network_cannot_reach_store_or_node_that_joins_later(redis, url):
    async with open_node(redis.url.replace("127.0.0.1", "localhost")) as node:
        key = await node.api.fetch_json("POST", "/v1/keys", {"name": "t", "egress": ["127.0.0.0/8"]})
        tenant = node.api.with_credential(key["secret"])
        _, tab_path = await tenant.open_session(url)
        async with open_node(redis.url) as other_node:
            await wait_until_connected([node, other_node])
            for target_url in (f"http://127.0.0.1:{redis.port}/", f"{other_node.url}/healthz"):
                error = await tenant.fetch_error("POST", f"{tab_path}/navigate", {"url": target_url})
                assert "part of the service's cluster" in error["message"]
