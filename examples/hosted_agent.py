"""Open a session for one user of a platform, and give the user's agent access to only that session.

webmcp-runtime serve
WEBMCP_RUNTIME_KEY=… python examples/hosted_agent.py http://localhost:8750 http://localhost:8000
"""

import sys

import trio

from webmcp_runtime import connect_runtime, export_tool


async def main(service_url: str, site_url: str) -> None:
    async with connect_runtime(service_url) as platform:
        # With `egress`, this site is the only private address that the session's pages can reach.
        session = (await platform.open_tab(site_url, egress=[site_url])).session
        print("Live view for the user:", session.viewer_url)

        async with connect_runtime(service_url, session.agent_token) as agent:
            [tab] = agent.tabs
            tools = [export_tool(tool, "anthropic") for tool in await tab.wait_until_settled()]
            print("Tools for the model:", ", ".join(tool["name"] for tool in tools))
            # With the model's tool call id as the idempotency key, a retry does not repeat the call.
            for _ in range(2):
                result = await tab.call("add_idea", {"title": "Paint a mural"}, idempotency_key="call-1")
                print("Added idea", result.value["id"])


if __name__ == "__main__":
    trio.run(main, sys.argv[1], sys.argv[2])
