"""The demo command."""

import json
import signal

from tests.support.cli import run_cli, start_cli
from tests.support.helpers import direct_only
from webmcp_runtime.cli.commands.demo import has_ideas_in_order
from webmcp_runtime.demo import serve_demo


def test_demo_passes_all_checks(dispatch):
    process = run_cli("demo", "--tabs", "2", "--json", "--dispatch", dispatch)
    assert process.returncode == 0, process.stdout + process.stderr
    report = json.loads(process.stdout)
    passed = {check["name"] for check in report["checks"] if check["ok"]}
    assert {"Form tool", "Cross-origin", "Cancellation", "Dynamic tool", "Order"} <= passed
    assert report["tabs"] == 2


@direct_only
async def test_order_check_with_swapped_lost_or_repeated_calls_fails(runtime, nursery):
    tab = await runtime.open_tab(await nursery.start(serve_demo))
    one, two, three = (f"Numbered idea {n}" for n in (1, 2, 3))
    await tab.call_many("add_idea", [{"title": title} for title in (one, two, two)])
    assert await has_ideas_in_order(tab, [one, two, two], 30)
    for titles in ([two, one, two], [one, two, two, three], [one, two]):
        assert not await has_ideas_in_order(tab, titles, 30)


def test_demo_serve_accepts_calls_and_rejects_second_server_on_its_port():
    with start_cli("demo", "--serve") as server:
        url = server.stdout.readline().strip()
        assert json.loads(run_cli("call", url, "vote", '{"id": 1}').stdout) == {"id": 1, "votes": 6}
        second = run_cli("demo", "--serve", "--port", url.rstrip("/").rpartition(":")[2])
        assert second.returncode == 1
        assert "another --port" in second.stderr
        server.send_signal(signal.SIGINT)
        assert server.wait() == 130
