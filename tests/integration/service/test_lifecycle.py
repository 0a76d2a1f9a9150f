"""Restarting and draining the service, and its static tabs."""

import json
import signal
import subprocess
import sys

import trio

from tests.support.service import (
    CATALOG,
    OPERATOR_KEY,
    build_call,
    open_api_client,
    run_service_process,
    start_service,
)
from webmcp_runtime.browser.find import find_browser
from webmcp_runtime.service.config import load_config


async def test_service_after_sigkill_restores_keys_sessions_and_records(app_url, site, tmp_path, start_call):
    state_flag = f"--state-dir={tmp_path}"

    async def call_with_key(fetch, tool):
        return await fetch("POST", f"{tab_path}/calls", build_call(tool), headers={"Idempotency-Key": tool})

    with run_service_process(state_flag) as process:
        async with open_api_client(process) as operator:
            tenant = await operator.create_tenant(site)
            session, tab_path = await tenant.open_session(app_url, catalog=CATALOG)
            first_result = await call_with_key(tenant.fetch_json, "count")
            # The first request refreshes the checkpoint, and the second saves it.
            await tenant.fetch_json("GET", f"/v1/sessions/{session['id']}/storage-state")
            await tenant.fetch_json("PUT", f"{tab_path}/catalog", {"catalog": CATALOG})
            unfinished = await start_call(call_with_key, tenant.send_request, "fetch_blocked")
            await site.wait_for_request("blocked")
            unfinished.scope.cancel()
    assert not any(tenant.credential.encode() in path.read_bytes() for path in tmp_path.iterdir())
    assert {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}

    with run_service_process(state_flag) as process:
        async with open_api_client(process) as operator:
            tenant = operator.with_credential(tenant.credential)
            agent = operator.with_credential(session["agent_token"])
            assert await call_with_key(tenant.fetch_json, "count") == first_result
            error = await call_with_key(tenant.fetch_error, "fetch_blocked")
            assert (error["code"], error["may_have_run"]) == ("interrupted", True)
            assert site.requests.count(("GET", "/blocked")) == 1
            assert (await agent.fetch_error("POST", f"{tab_path}/calls", build_call("count")))[
                "reason"
            ] == "page_reset"
            for tool, expected in [("count", 2), ("get_path", "/app")]:
                assert (await agent.fetch_json("POST", f"{tab_path}/calls", build_call(tool)))[
                    "value"
                ] == expected
            command = [sys.executable, "-m", "webmcp_runtime", "serve", "--port=0", state_flag]
            second_process = await trio.run_process(command, capture_stderr=True, check=False)
            assert second_process.returncode == 2 and b"another service" in second_process.stderr


async def test_service_on_sigterm_drains_running_call_and_writes_audit_line(app_url, site, start_call):
    with run_service_process(stderr=subprocess.PIPE, WEBMCP_RUNTIME_KEY="") as process:
        generated_key = process.stdout.readline().split()[-1]
        async with open_api_client(process) as api:
            api = api.with_credential(generated_key)
            _, tab_path = await api.open_session(app_url)
            call = build_call("fetch_blocked", {"password": "hunter2"})
            running = await start_call(api.send_request, "POST", f"{tab_path}/calls", call)
            await site.wait_for_request("blocked")
            process.send_signal(signal.SIGTERM)
            while (await api.send_request("GET", "/readyz")).status_code == 200:
                pass
            assert (await api.fetch_error("POST", f"{tab_path}/calls", build_call("count")))[
                "code"
            ] == "overloaded"
            site.release("blocked")
            response = await running.wait()
        log = process.stderr.read()
        assert (response.json()["value"], process.wait()) == (1, 0)
    entries = map(json.loads, log.splitlines())
    [entry] = [entry for entry in entries if entry["event"] == "call" and entry["tool"] == "fetch_blocked"]
    assert (entry["who"], entry["origin"], entry["outcome"]) == ("operator", site.origin, "ok")
    assert len(entry["digest"]) == 64 and entry["request"] == response.headers["x-request-id"]
    assert "hunter2" not in log and generated_key not in log


async def test_static_tab_after_its_session_is_deleted_reopens(app_url, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(CATALOG))
    config_path = tmp_path / "service.toml"
    config_path.write_text(f'[[tabs]]\nurl = "{app_url}"\ncatalog = "tools.json"', encoding="utf-8-sig")
    async with (
        start_service(tabs=load_config(config_path, {}, {}).tabs) as service,
        open_api_client(service) as api,
    ):
        for _ in range(2):
            sessions_with_tabs = []
            while not sessions_with_tabs:
                sessions = (await api.fetch_json("GET", "/v1/sessions"))["sessions"]
                sessions_with_tabs = [session for session in sessions if session["tabs"]]
            [session] = sessions_with_tabs
            await api.fetch_json("POST", f"/v1/tabs/{session['tabs'][0]['id']}/wait", {"tool": "get_path"})
            await api.fetch_json("DELETE", f"/v1/sessions/{session['id']}")


async def test_catalogs_with_ids_after_restart_keep_their_origins(app_url, site, tmp_path):
    def build_catalog(id, **options):
        return {"tools": [{"id": id, "description": "d", "execute": "() => 1"}], **options}

    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        _, tab_path = await api.open_session(app_url)
        for id, options in {"here": {}, "there": {"origins": [site.other_origin]}}.items():
            await api.fetch_json(
                "PUT", f"{tab_path}/catalog", {"id": id, "catalog": build_catalog(id, **options)}
            )
    async with start_service(state_dir=str(tmp_path)) as service, open_api_client(service) as api:
        await api.fetch_json("POST", f"{tab_path}/wait", {"tool": "here"})
        await api.fetch_json("POST", f"{tab_path}/navigate", {"url": site.page(origin=site.other_origin)})
        tools = (await api.fetch_json("POST", f"{tab_path}/wait", {"quiet": 0.1}))["tools"]
        assert [tool["name"] for tool in tools] == ["there"]


def test_browser_does_not_inherit_the_operator_key(tmp_path):
    # Chromium overwrites its environment block with its process title, so a wrapper records it.
    wrapper = tmp_path / "browser"
    wrapper.write_text(f'#!/bin/sh\nenv > "{tmp_path}/environment"\nexec "{find_browser()}" "$@"')
    wrapper.chmod(0o700)
    with run_service_process(f"--browser={wrapper}"):
        environment = (tmp_path / "environment").read_text()
    assert "BREAKPAD_DUMP_LOCATION=" in environment and OPERATOR_KEY not in environment
