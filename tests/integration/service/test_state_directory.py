"""A service whose state directory is unwritable or corrupt, and what it keeps on disk."""

import os
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import trio

from tests.support.service import (
    APPEND_SCRIPT,
    build_call,
    open_api_client,
    run_pipelined_calls,
    run_service_process,
    start_service,
    wait_for_readiness,
)

STORAGE_STATE = {"cookies": [{"name": "login", "value": "top-secret", "domain": "127.0.0.1"}]}


async def test_unwritable_store_is_logged_fails_readiness_recovers_and_fails_exit(app_url, tmp_path):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    with run_service_process(f"--state-dir={tmp_path}", stderr=subprocess.PIPE) as process:

        def limit_file_size(max_bytes):
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (max_bytes, hard_limit))

        async with open_api_client(process) as api:
            _, tab_path = await api.open_session(app_url)
            request = ("POST", f"{tab_path}/calls", build_call("count"))
            limit_file_size(1)
            error = await api.fetch_error(*request, headers={"Idempotency-Key": "1"})
            assert (error["code"], error["may_have_run"]) == ("no_store", False)
            assert (await api.fetch_json(*request))["value"] == 1
            assert "database" in (await wait_for_readiness(api, 503))["reason"]
            limit_file_size(hard_limit)
            await wait_for_readiness(api, 200)
            limit_file_size(1)
            await api.fetch_json(*request)
        process.terminate()
        log = await trio.to_thread.run_sync(process.stderr.read)
        assert process.wait() == 1
    assert (log.count("store.failed"), log.count("store.recovered")) == (2, 1)
    assert "may not have been saved" in log and "Traceback" not in log


async def test_sessions_that_cannot_be_restored_are_listed_and_deletable(app_url, site, tmp_path):
    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as operator:
        tenant, corrupt_tenant = [await operator.create_tenant(site) for _ in range(2)]
        _, tab_path = await tenant.open_session(app_url)
        truncated, mistyped, unopenable = [(await tenant.open_session(app_url))[0]["id"] for _ in range(3)]
        keyless = await corrupt_tenant.fetch_json("POST", "/v1/sessions", {})
    invalid_catalog = '{"tools": [{"id": "a b", "description": ""}]}'
    with closing(sqlite3.connect(tmp_path / "state.sqlite", autocommit=True)) as database:
        for id, expression in [
            (truncated, "substr(body, 1, length(body) - 9)"),
            (mistyped, "json_set(CAST(body AS TEXT), '$.opened', 'x')"),
            (unopenable, f"json_set(CAST(body AS TEXT), '$.tabs[0].catalog', json('{invalid_catalog}'))"),
            (keyless["tenant"], "x'ff'"),
        ]:
            database.execute(f"UPDATE documents SET body = {expression} WHERE id = ?", (id,))

    async def list_failed_ids(api):
        sessions = (await api.fetch_json("GET", "/v1/sessions"))["sessions"]
        return {session["id"] for session in sessions if "restore_error" in session}

    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as operator:
        tenant = operator.with_credential(tenant.credential)
        await wait_for_readiness(operator, 200)
        assert (await tenant.fetch_json("POST", f"{tab_path}/calls", build_call("count")))["value"] == 1
        assert await list_failed_ids(operator) == {truncated, mistyped, unopenable, keyless["id"]}
        assert await list_failed_ids(tenant) == {mistyped, unopenable}
        assert "corrupt" in (await tenant.fetch_json("GET", f"/v1/sessions/{mistyped}"))["restore_error"]
        assert (
            "not restored"
            in (await tenant.fetch_error("POST", f"/v1/sessions/{mistyped}/tabs", {}))["message"]
        )
        assert (await tenant.fetch_error("DELETE", f"/v1/sessions/{keyless['id']}"))["code"] == "not_found"
        await tenant.fetch_json("DELETE", f"/v1/sessions/{mistyped}")
        await operator.fetch_json("DELETE", f"/v1/sessions/{truncated}")
        await operator.fetch_json("DELETE", f"/v1/keys/{keyless['tenant']}")
    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as operator:
        assert await list_failed_ids(operator) == {unopenable}


async def test_deleted_session_leaves_no_cookie_in_state_directory(app_url, tmp_path):
    def is_cookie_on_disk():
        return any(b"top-secret" in path.read_bytes() for path in tmp_path.iterdir())

    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        session, _ = await api.open_session(app_url, storage_state=STORAGE_STATE)
        assert is_cookie_on_disk()
        await api.fetch_json("DELETE", f"/v1/sessions/{session['id']}")
        assert not is_cookie_on_disk()


async def test_pipelined_calls_with_durable_records_start_in_the_order_sent(site, tmp_path):
    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        session, _ = await api.open_session(site.page(APPEND_SCRIPT))
        assert await run_pipelined_calls(service.url, session["tabs"][0]["id"], 200) == list(range(200))


async def test_sigterm_to_process_group_drains_running_call(app_url, site, tmp_path, start_call):
    with run_service_process(f"--state-dir={tmp_path}", process_group=0) as process:
        async with open_api_client(process) as api:
            _, tab_path = await api.open_session(app_url)
            running = await start_call(
                api.fetch_json, "POST", f"{tab_path}/calls", build_call("fetch_blocked")
            )
            await site.wait_for_request("blocked")
            os.killpg(process.pid, signal.SIGTERM)
            await wait_for_readiness(api, 503)
            site.release("blocked")
            assert (await running.wait())["value"] == 1
        assert await trio.to_thread.run_sync(process.wait) == 0
