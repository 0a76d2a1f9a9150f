"""Fixtures for a cluster of service processes."""

from contextlib import AsyncExitStack

import pytest
import trio

from tests.support.redis import DURABLE_FLAGS, RedisServer, wait_until_connected
from tests.support.service import open_api_client, run_service_process
from tests.support.tcp_proxy import TcpProxy

NODE_ENVIRONMENT = {
    "WEBMCP_RUNTIME_LEASE": "4",
    "WEBMCP_RUNTIME_POOL__WARM": "0",
    "WEBMCP_RUNTIME_DRAIN": "10",
}


@pytest.fixture
def redis(tmp_path):
    redis = RedisServer(tmp_path, *DURABLE_FLAGS)
    yield redis
    redis.kill()


@pytest.fixture
async def start_node(redis, nursery):
    """Return a function that starts a node and returns its process.

    The process has an `api` client. It connects to Redis through `store_proxy`, and the other nodes connect
    to it through `peer_proxy`, so a test can partition it.
    """
    async with AsyncExitStack() as stack:

        async def start_node():
            store_proxy = await TcpProxy.start(nursery, redis.url)
            peer_proxy = await TcpProxy.start(nursery, "http://127.0.0.1:0/")
            environment = NODE_ENVIRONMENT | {"WEBMCP_RUNTIME_NODE_URL": peer_proxy.endpoint}
            manager = run_service_process(f"--cluster={store_proxy.endpoint}", **environment)
            node = await trio.to_thread.run_sync(stack.enter_context, manager)
            peer_proxy.port = int(node.url.rpartition(":")[2])
            node.store_proxy, node.peer_proxy = store_proxy, peer_proxy
            node.api = await stack.enter_async_context(open_api_client(node))
            return node

        yield start_node


@pytest.fixture
async def nodes(start_node):
    """Three connected nodes."""
    nodes = []

    async def add_node():
        nodes.append(await start_node())

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(add_node)
    await wait_until_connected(nodes)
    return nodes
