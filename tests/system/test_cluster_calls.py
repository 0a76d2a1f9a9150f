"""Keyed and detached calls in a cluster, whose store yields to other requests."""

from tests.support.redis import wait_until_connected
from tests.support.service import APPEND_SCRIPT, check_polls_after_session_closes, run_pipelined_calls


async def test_detached_calls_keep_their_order_and_results_on_every_node(start_node, site):
    nodes = [await start_node(), await start_node()]
    await wait_until_connected(nodes)
    session, tab_path = await nodes[0].api.open_session(site.page(APPEND_SCRIPT))
    for node in nodes:
        assert await run_pipelined_calls(node.url, session["tabs"][0]["id"], 100) == list(range(100))
        await node.api.fetch_json("POST", f"{tab_path}/navigate", {"action": "reload"})
    await check_polls_after_session_closes(nodes[0].api, nodes[1].api, site)
