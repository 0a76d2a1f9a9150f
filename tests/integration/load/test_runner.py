"""`run_load` on real pages, compared with the backend's request log."""

import json
from collections import Counter

import pytest

from tests.support.load import BACKEND_TOOLS_SCRIPT, LoggingBackend
from webmcp_runtime.load import Expect, Journey, Load, LoadError, Scenario, Step, read_scenario, run_load


@pytest.fixture
def backend(site):
    return LoggingBackend(site)


@pytest.mark.parametrize("rate", [None, 100])
async def test_report_counts_equal_backend_request_log(runtime, backend, rate):
    backend.failure_interval = 7
    journeys = [Journey(steps=[Step(call="write", input={})])]
    load = Load(users=3, rate=rate, duration=0.5, grace=60)
    report = await run_load(runtime, Scenario(url=backend.url, journeys=journeys, load=load))
    outcomes = Counter(entry["ok"] for entry in backend.request_log)
    assert (report.calls, report.ok) == (len(backend.request_log), outcomes[True])
    assert report.errors.get("failed", 0) == outcomes[False]
    assert report.calls == 50 if rate else report.calls >= 3
    assert runtime.sessions == []


async def test_journey_with_navigation_uses_per_user_storage_state_and_rows(runtime, site, backend, tmp_path):
    site.page(f"setTimeout(() => {{ {BACKEND_TOOLS_SCRIPT} }}, 50)", path="/late")
    (tmp_path / "people.csv").write_text("Id;Count\n007;1\n008;2\n")
    for name in ("007", "008"):
        cookie = {"name": "who", "value": name, "domain": "127.0.0.1"}
        (tmp_path / f"{name}.json").write_text(json.dumps({"cookies": [cookie]}))
    (file := tmp_path / "test.toml").write_text("""
        storage_state = "${me.id}.json"
        load = {users = 2, rate = 8, duration = "500ms", grace = 60}
        data.me = {file = "people.csv", per = "user"}
        [[journeys]]
        steps = [
          {call = "read", input = {id = "${me.id}", n = "${me.count}"}, save = "found"},
          {navigate = "/late?who=${me.id}"},
          {call = "write", input = {id = "${found.ticket}"}, expect = [{path = "ticket", equals = "no"}]},
          {call = "never"},
        ]
    """)
    report = await run_load(runtime, read_scenario(file, url=backend.url))
    assert (report.calls, report.errors) == (8, {"check_failed": 4})
    reads = {f"t{n}": entry for n, entry in enumerate(backend.request_log, 1) if entry["name"] == "read"}
    assert {(entry["cookie"], entry["input"]["id"], entry["input"]["n"]) for entry in reads.values()} == {
        ("who=007", "007", 1),
        ("who=008", "008", 2),
    }
    writes = [entry for entry in backend.request_log if entry["name"] == "write"]
    assert [reads.pop(entry["input"]["id"])["cookie"] for entry in writes] == [
        entry["cookie"] for entry in writes
    ]
    assert report.pages["/late?who=${me.id}"].ok == report.pages["(back to the start)"].ok == 4


async def test_failed_setup_raises_and_closes_sessions(runtime, backend):
    setup = [Step(call="write", input={}, expect=[Expect(path="token")])]
    with pytest.raises(LoadError, match=r"setup of user 1 failed.*token is missing"):
        await run_load(runtime, Scenario(url=backend.url, setup=setup, load=Load(users=3)))
    assert (len(backend.request_log), runtime.sessions) == (1, [])


async def test_failed_setup_of_later_users_raises_one_error_and_closes_sessions(runtime, backend):
    setup = [Step(call="write", input={}, expect=[Expect(path="ticket", equals="t1")])]
    with pytest.raises(LoadError, match=r"setup of user [23] failed"):
        await run_load(runtime, Scenario(url=backend.url, setup=setup, load=Load(users=3)))
    assert runtime.sessions == []
