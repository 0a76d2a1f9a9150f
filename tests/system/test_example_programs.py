"""The programs in examples/ that use the demo site."""

from examples import fleet, hosted_agent
from tests.support.service import OPERATOR_KEY
from webmcp_runtime.demo import serve_demo


async def test_fleet_example_after_recycling_preserves_board_of_each_session(
    nursery, start_runtime, monkeypatch, capsys
):
    monkeypatch.setattr(fleet, "open_runtime", start_runtime)
    await fleet.main(await nursery.start(serve_demo), session_count=3)
    assert sorted(line.split()[1] for line in capsys.readouterr().out.splitlines()) == ["3", "4", "5"]


async def test_hosted_agent_example_with_retry_adds_idea_once(nursery, service, monkeypatch, capsys):
    monkeypatch.setenv("WEBMCP_RUNTIME_KEY", OPERATOR_KEY)
    await hosted_agent.main(service.url, await nursery.start(serve_demo))
    viewer_line, tools_line, *result_lines = capsys.readouterr().out.splitlines()
    assert "/view#" in viewer_line
    assert "add_idea" in tools_line
    assert result_lines == ["Added idea 4"] * 2
