"""Keep several sessions open in a pool of browsers, and call a tool in all of them concurrently.

webmcp-runtime demo --serve --port 8000
python examples/fleet.py http://localhost:8000
"""

import sys

import trio

from webmcp_runtime import Pool, WebToolError, open_runtime


async def main(url: str, session_count: int = 4) -> None:
    async with open_runtime(pool=Pool(browsers=2, max_age=6 * 3600)) as runtime:
        for idea_count in range(session_count):
            tab = await runtime.open_tab(url, block=["image", "font"], movable=True)
            await tab.call_many("add_idea", [{"title": f"Idea {index}"} for index in range(idea_count)])

        # Each session migrates to a new browser with its cookies. The calls below wait for the migration.
        runtime.recycle()
        async with runtime.fan_out("list_ideas", retries=2) as outcomes:
            async for tab, outcome in outcomes:
                has_failed = isinstance(outcome, WebToolError)
                print(tab.id, outcome if has_failed else f"{len(outcome.value['ideas'])} ideas")


if __name__ == "__main__":
    trio.run(main, sys.argv[1])
