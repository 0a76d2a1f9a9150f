"""Measure the overhead of a cluster on loopback: ``python -m benchmarks.cluster``.

It requires the dev extra and redis-server, which ``make test`` installs.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import Any, NamedTuple

import coredis
import trio

from tests.site import Site
from tests.support.redis import DURABLE_FLAGS, RedisServer, wait_until_connected
from tests.support.service import OPERATOR_KEY, open_api_client, run_service_process
from webmcp_runtime import connect_runtime
from webmcp_runtime.cluster.membership import NodeStatus
from webmcp_runtime.cluster.store import open_cluster_store
from webmcp_runtime.util.json import encode_json

_NODE_COUNT = 3
_SESSION_COUNT = 9
_CALL_COUNT = 500
_IDEMPOTENT_CALL_COUNT = 100
_WINDOW_SECONDS = 3.0
_LEASE_MILLISECONDS = 60_000
_TOOLS_SCRIPT = """
register("get_one", () => 1);
register("start_writing", () => {
  window.timer = setInterval(() => localStorage.n = Math.random(), 50);
  return 1;
});
register("stop_writing", () => { clearInterval(window.timer); return 1 });
"""
_STORAGE_STATE = {"cookies": [{"name": "login", "value": "x" * 64, "domain": "127.0.0.1"}]}

type AsyncAction = Callable[[], Awaitable[object]]


class _RedisUsage(NamedTuple):
    request_count: int  # EVALSHA requests from the nodes.
    command_count: int  # Commands that the scripts executed.
    seconds: float


async def _measure_medians(*actions: AsyncAction, sample_count: int = _CALL_COUNT) -> list[float]:
    """Return the median duration of each action in milliseconds, after a warm-up of 10%.

    The actions are interleaved, so that system noise affects all of them equally.
    """
    durations: list[list[float]] = [[] for _ in actions]
    for _ in range(sample_count + sample_count // 10):
        for action, action_durations in zip(actions, durations, strict=True):
            start_time = time.perf_counter()
            await action()
            action_durations.append((time.perf_counter() - start_time) * 1000)
    return [statistics.median(action_durations[-sample_count:]) for action_durations in durations]


async def _fetch_command_statistics(redis: Any) -> dict[str, Any]:
    command_statistics = await redis.info("commandstats")
    return {name: entry for name, entry in command_statistics.items() if name != "cmdstat_info"}


async def _measure_redis_usage(redis: Any, action: AsyncAction) -> _RedisUsage:
    before = await _fetch_command_statistics(redis)
    start_time = time.perf_counter()
    await action()
    seconds = time.perf_counter() - start_time
    call_counts = {
        name: entry["calls"] - before.get(name, {"calls": 0})["calls"]
        for name, entry in (await _fetch_command_statistics(redis)).items()
    }
    request_count = call_counts.pop("cmdstat_evalsha")
    return _RedisUsage(request_count, sum(call_counts.values()), seconds)


async def _call_tool(node: Any, tab_id: str, tool: str, **options: Any) -> None:
    await node.api.fetch_json("POST", f"/v1/tabs/{tab_id}/calls", {"tool": tool}, **options)


async def _report_heartbeat_latency(redis_url: str, redis: Any) -> None:
    print("One heartbeat, with synthetic node statuses of 400 sessions and 10 tenants each (ms)")
    usage = {f"key_{index:012x}": (1_000_000, 10) for index in range(10)}
    status = encode_json(
        NodeStatus("node_000000000000", "https://node-000.cluster.example", 400, 100, usage, 10**6)
    )
    async with open_cluster_store(redis_url, [OPERATOR_KEY]) as store:
        send_heartbeat = partial(store.execute_script, "send_heartbeat", _LEASE_MILLISECONDS, status, 0, 16)
        for node_count in range(1, 251):
            store.regenerate_node_id()
            await store.execute_script("join_cluster", _LEASE_MILLISECONDS, status)
            if node_count not in (3, 50, 250):
                continue
            before = (await _fetch_command_statistics(redis))["cmdstat_evalsha"]
            [client_median] = await _measure_medians(send_heartbeat, sample_count=50)
            after = (await _fetch_command_statistics(redis))["cmdstat_evalsha"]
            server_mean = (after["usec"] - before["usec"]) / (after["calls"] - before["calls"]) / 1000
            print(
                f"  {node_count:3} nodes: median {client_median:.3f} at the node, "
                f"mean {server_mean:.3f} in the store, {node_count * len(status):,} bytes of statuses"
            )
    await redis.flushall()


async def _report_forwarding_latency(owner_node: Any, other_node: Any, tab_id: str) -> None:
    print(f"Median of {_CALL_COUNT} calls (ms)    owner  other node   added (target: under 1)")
    async with (
        connect_runtime(owner_node.url, OPERATOR_KEY) as owner_runtime,
        connect_runtime(other_node.url, OPERATOR_KEY) as other_runtime,
    ):
        tabs = [tab for runtime in (owner_runtime, other_runtime) for tab in runtime.tabs if tab.id == tab_id]
        actions_by_transport: dict[str, list[AsyncAction]] = {
            "WebSocket": [partial(tab.call, "get_one") for tab in tabs],
            "HTTP": [partial(_call_tool, node, tab_id, "get_one") for node in (owner_node, other_node)],
        }
        for transport, actions in actions_by_transport.items():
            direct, forwarded = await _measure_medians(*actions)
            print(f"  {transport:24} {direct:7.3f} {forwarded:11.3f} {forwarded - direct:7.3f}")


async def _report_session_size(redis: Any) -> None:
    keys = [
        key for key in await redis.keys("webmcp:*") if key.split(b":")[1] in (b"session", b"tabs", b"owned")
    ]
    byte_count = sum([await redis.memory_usage(key) for key in keys]) / _SESSION_COUNT
    print(f"Store memory per session with one tab and one cookie: {byte_count:,.0f} bytes")


async def _report_store_load(
    redis: Any, heartbeats: _RedisUsage, owner_node: Any, owned_tab_id: str, tab_ids: list[str]
) -> None:
    """Print the store's load in several situations, without the load that `heartbeats` measured."""
    wait_for_window = partial(trio.sleep, _WINDOW_SECONDS)

    def print_row(label: str, request_count: float, command_count: float, divisor: float) -> None:
        print(f"  {label:48} {request_count / divisor:8.2f} {command_count / divisor:9.2f}")

    async def report_usage(label: str, action: AsyncAction, call_count: int = 0) -> None:
        usage = await _measure_redis_usage(redis, action)
        heartbeat_scale = usage.seconds / heartbeats.seconds
        request_count = usage.request_count - heartbeats.request_count * heartbeat_scale
        command_count = usage.command_count - heartbeats.command_count * heartbeat_scale
        print_row(label, request_count, command_count, call_count or _SESSION_COUNT * usage.seconds)

    async def make_idempotent_calls() -> None:
        for key in range(_IDEMPOTENT_CALL_COUNT):
            await _call_tool(owner_node, owned_tab_id, "get_one", headers={"Idempotency-Key": str(key)})

    print(f"{'Store load (only the first row has heartbeats)':50} requests  commands")
    node_seconds = heartbeats.seconds * _NODE_COUNT
    print_row(
        "heartbeats, per node and second", heartbeats.request_count, heartbeats.command_count, node_seconds
    )
    await report_usage("idle, per session and second", wait_for_window)
    await report_usage("one call with an idempotency key", make_idempotent_calls, _IDEMPOTENT_CALL_COUNT)
    for tab_id in tab_ids:
        await _call_tool(owner_node, tab_id, "start_writing")
    await report_usage("storage writes, per session and second", wait_for_window)
    for tab_id in tab_ids:
        await _call_tool(owner_node, tab_id, "stop_writing")


async def _report_failover_time(owner_node: Any, other_node: Any, owned_tab_ids: list[str]) -> None:
    start_time = time.perf_counter()
    owner_node.kill()
    with trio.fail_after(30):
        for tab_id in owned_tab_ids:
            send_call = partial(
                other_node.api.send_request, "POST", f"/v1/tabs/{tab_id}/calls", {"tool": "get_one"}
            )
            while not (await send_call()).is_success:  # noqa: ASYNC110  # Another process can only be polled.
                await trio.sleep(0.05)
    seconds = time.perf_counter() - start_time
    print(
        f"From SIGKILL until the node's {len(owned_tab_ids)} sessions respond: {seconds:.1f} s (target: 10)"
    )


async def _report_session_costs(nodes: list[Any], redis: Any, page_url: str) -> None:
    other_node, *_, owner_node = nodes
    heartbeats = await _measure_redis_usage(redis, partial(trio.sleep, _WINDOW_SECONDS))
    sessions = [
        (await other_node.api.open_session(page_url, storage_state=_STORAGE_STATE))[0]
        for _ in range(_SESSION_COUNT)
    ]
    node_statistics = (await other_node.api.fetch_json("GET", "/v1/statistics"))["nodes"]
    owner_id = next(node["id"] for node in node_statistics if node["url"] == owner_node.url)
    tab_ids = [session["tabs"][0]["id"] for session in sessions]
    owned_tab_ids = [session["tabs"][0]["id"] for session in sessions if session["node"] == owner_id]
    await trio.sleep(1)
    await _report_forwarding_latency(owner_node, other_node, owned_tab_ids[0])
    await _report_session_size(redis)
    await _report_store_load(redis, heartbeats, owner_node, owned_tab_ids[0], tab_ids)
    await _report_failover_time(owner_node, other_node, owned_tab_ids)


async def main(site: Site, redis_directory: str) -> None:
    async with AsyncExitStack() as stack:
        redis_server = RedisServer(redis_directory, *DURABLE_FLAGS)
        stack.callback(redis_server.kill)
        redis = await stack.enter_async_context(coredis.Redis.from_url(redis_server.url))
        await _report_heartbeat_latency(redis_server.url, redis)
        nodes = []
        for _ in range(_NODE_COUNT):
            # The node still writes an audit record for each call, but to /dev/null.
            process = run_service_process(
                f"--cluster={redis_server.url}", stderr=subprocess.DEVNULL, WEBMCP_RUNTIME_POOL__WARM="0"
            )
            node = stack.enter_context(process)
            node.api = await stack.enter_async_context(open_api_client(node))
            nodes.append(node)
        with trio.fail_after(20):
            await wait_until_connected(nodes)
        await _report_session_costs(nodes, redis, site.page(_TOOLS_SCRIPT))


if __name__ == "__main__":
    with closing(Site()) as site, tempfile.TemporaryDirectory() as redis_directory:
        trio.run(main, site, redis_directory)
