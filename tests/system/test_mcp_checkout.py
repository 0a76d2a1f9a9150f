"""A scripted agent on the official MCP client orders from the React shop."""

import pytest

from tests.support.mcp import REVISIONS, connect_mcp_stdio, list_page_tool_names

CUSTOMER = {"name": "Test Customer", "email": "customer@example.test", "address": "1 Test Road"}
OPTIONS = {"country": "CA", "shipping": "express", "gift": True, "newsletter": False, "samples": ["wax"]}


class ScriptedAgent:
    """Calls only tools from the latest listing, and never retries or waits."""

    def __init__(self, client, offered_tools):
        self._client = client
        self.offered_tools = set(offered_tools)

    async def call_tool(self, name, input=None):
        assert name in self.offered_tools
        result = await self._client.call_tool(name, input)
        assert not result.is_error, result
        previous_tools = self.offered_tools
        self.offered_tools = set(await list_page_tool_names(self._client))
        for changed_name in self.offered_tools ^ previous_tools:
            assert changed_name in result.content[-1].text
        return result.structured_content


@pytest.mark.parametrize("revision", REVISIONS)
async def test_agent_using_only_offered_tools_completes_checkout(start_app, revision):
    app = start_app("react", latency=0.02, jitter=0.04)
    async with connect_mcp_stdio([app.get_url()], revision) as client:
        agent = ScriptedAgent(client, await list_page_tool_names(client))
        assert "add_to_cart" not in agent.offered_tools
        await agent.call_tool("search_products", {"query": "jacket"})
        [product_id] = (await agent.call_tool("list_results"))["ids"]
        await agent.call_tool("open_product", {"id": product_id})
        await agent.call_tool("increase_quantity")
        await agent.call_tool("open_size_dialog")
        await agent.call_tool("choose_size", {"size": "L"})
        await agent.call_tool("add_to_cart")
        await agent.call_tool("open_cart")
        await agent.call_tool("start_checkout", {"payment": "invoice"})
        assert await agent.call_tool("pay_by_invoice", CUSTOMER | OPTIONS) == {"id": 1, "total": 37000}
        assert agent.offered_tools == {"get_order", "open_cart", "open_catalog", "open_product"}
        assert (await agent.call_tool("get_order"))["id"] == 1

    state = await app.fetch_state()
    [order] = state["orders"]
    assert state["cart"] == []
    assert order["lines"] == [{"product": "jacket", "quantity": 2, "size": "L"}]
    assert order["payment"] == "invoice"
    assert {name: order["details"][name] for name in CUSTOMER | OPTIONS} == CUSTOMER | OPTIONS
