"""The current code opens the files of release 0.1.0. Only public interfaces are used, so renames do not affect this module."""

import base64
import errno
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest

from tests.site import BROWSER_ARGS
from webmcp_runtime import load_catalog, open_runtime, web_tool_signature
from webmcp_runtime.load import read_report

FIXTURES = Path(__file__).parent / "fixtures" / "0.1.0"
SITE_PORT = 28461
SITE_ORIGIN = f"http://127.0.0.1:{SITE_PORT}"
OPERATOR_KEY = "fixture-operator-key"
COMMAND = [sys.executable, "-m", "webmcp_runtime"]
BROWSER_FLAGS = [f"--browser-arg={arg}" for arg in BROWSER_ARGS]
FIELD_INPUT = {"address": "1 High St", "count": 3, "note": "unwritten"}
FIELD_VALUES = ["1 High St", "3", "1 HIGH ST"]


class SiteHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_echo = self.path == "/headers"
        body = json.dumps(dict(self.headers)).encode() if is_echo else (FIXTURES / "site.html").read_bytes()
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if is_echo else "text/html")
        if self.path == "/sign-in":
            self.send_header("Set-Cookie", "token=secret; HttpOnly; SameSite=Strict")
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.server.orders.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(204)
        self.end_headers()

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


@contextmanager
def serve_site():
    """Yield the list of received orders. Encrypted fixtures contain SITE_PORT, so concurrent tests wait for it."""
    while True:
        try:
            server = ThreadingHTTPServer(("127.0.0.1", SITE_PORT), SiteHandler)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            time.sleep(0.05)
    server.orders = []
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.orders
        finally:
            server.shutdown()


@pytest.fixture
def orders():
    with serve_site() as orders:
        yield orders


@contextmanager
def run_service(*flags):
    """Run `serve`, and yield an HTTP client that sends the operator's key by default."""
    environment = os.environ | {
        "WEBMCP_RUNTIME_KEY": OPERATOR_KEY,
        "WEBMCP_RUNTIME_SECRET": "fixture-cluster-secret",
        "WEBMCP_RUNTIME_POOL__WARM": "0",
        "WEBMCP_RUNTIME_DRAIN": "0",
    }
    command = [*COMMAND, "serve", "--port=0", *BROWSER_FLAGS, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Listening on "), f"serve {flags} did not start"
            options = {"headers": build_headers(OPERATOR_KEY), "timeout": 60, "trust_env": False}
            with httpx2.Client(base_url=line.split()[-1], **options) as client:
                yield client
        finally:
            process.terminate()


@contextmanager
def run_redis(directory):
    """Run a durable Redis server, and yield its port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    flags = f"--bind 127.0.0.1 --port {port} --appendonly yes --appendfsync always".split()
    with subprocess.Popen(["redis-server", *flags], cwd=directory, stdout=subprocess.PIPE) as process:
        try:
            assert any(b"Ready to accept" in line for line in process.stdout)
            yield port
        finally:
            process.kill()


def restore_redis(port, commands):
    """Replay `commands`, whose arguments are text or {"base64": ...}. Each EXPIRE counts from now."""
    payload = b""
    for command in commands:
        payload += b"*%d\r\n" % len(command)
        for argument in command:
            data = argument.encode() if isinstance(argument, str) else base64.b64decode(argument["base64"])
            payload += b"$%d\r\n%b\r\n" % (len(data), data)
    subprocess.run(["redis-cli", "-h", "127.0.0.1", "-p", str(port), "--pipe"], input=payload, check=True)


def read_json(path):
    return json.loads((FIXTURES / path).read_bytes())


def build_headers(credential):
    return {"Authorization": f"Bearer {credential}"}


def run_command(*arguments):
    process = subprocess.run([*COMMAND, *arguments, *BROWSER_FLAGS], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def assert_contains(actual, expected, path="$"):
    """Assert that `actual` equals `expected`, except that its objects may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{path}.{key} is missing from {actual}"
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == expected, path


def assert_signed_in(state):
    assert state["cart"] == "Café ☕ ada"
    assert sorted(state["headers"]["Cookie"].split("; ")) == ["account=ada", "token=secret"]


def call_tool(client, tab_id, tool, input=None, credential=OPERATOR_KEY):
    body = {"tool": tool, "input": input}
    response = client.post(f"/v1/tabs/{tab_id}/calls", json=body, headers=build_headers(credential))
    assert response.is_success, response.text
    return response.json()["value"]


def wait_for_sessions(client, *, session_count, tab_count):
    while True:
        sessions = client.get("/v1/sessions").json()["sessions"]
        states = [tab["state"] for session in sessions for tab in session["tabs"]]
        if len(sessions) == session_count and states == ["ready"] * tab_count:
            return sessions
        time.sleep(0.05)


def assert_store_restored(client, recorded, orders):
    wait_for_sessions(client, session_count=2, tab_count=3)
    assert_contains(client.get("/v1/keys").json(), recorded["keys"])
    assert client.get("/v1/whoami", headers=build_headers(recorded["revoked_key"])).status_code == 401

    for session in recorded["sessions"]:
        path = f"/v1/sessions/{session['id']}"
        viewer_token = session["viewer_url"].partition("#")[2]
        for credential in (session["owner_key"], session["agent_token"], viewer_token):
            restored = client.get(path, headers=build_headers(credential)).json()
            assert_contains(restored, {"id": session["id"], "tabs": session["tabs"]})
        tab_id, agent_token = session["tabs"][0]["id"], session["agent_token"]
        state = call_tool(client, tab_id, "get_state", credential=agent_token)
        assert_signed_in(state)
        assert_contains(
            state, {"viewport": [900, 700], "headers": {"X-Team": "7", "User-Agent": "Fixture/1"}}
        )
        assert call_tool(client, tab_id, "read_fields", FIELD_INPUT, agent_token) == FIELD_VALUES
        tools = client.get(f"/v1/tabs/{tab_id}/tools").json()["tools"]
        signatures = {tool["name"]: tool["signature"] for tool in tools if tool["kind"] == "defined"}
        assert signatures == session["signatures"]
        # Without a reload, read_fields has changed the document, and the next start reports a page reset.
        assert client.post(f"/v1/tabs/{tab_id}/navigate", json={"action": "reload"}).is_success

    for request in recorded["requests"]:
        response = client.request(
            request["method"], request["path"], json=request["body"], headers=request["headers"]
        )
        assert response.status_code == request["status"], (request["headers"], response.text)
        assert_contains(response.json(), request["response"])
        if "timeout" in (request["body"] or {}):
            changed = client.post(
                request["path"], json=request["body"] | {"timeout": 1}, headers=request["headers"]
            )
            assert changed.json()["error"]["code"] == "invalid_input"
    assert orders == []
    assert len(client.get("/v1/sessions").json()["sessions"]) == 2


def test_state_directory_from_0_1_0_restores_keys_sessions_and_records(tmp_path, orders):
    shutil.copy(FIXTURES / "service/state.sqlite", tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.sqlite", autocommit=True)) as database:
        database.execute("UPDATE records SET created = ?", (time.time(),))  # Records expire after 24 hours.
    # The second start opens what the first one migrated or saved.
    for _ in range(2):
        with run_service(f"--state-dir={tmp_path}") as client:
            assert_store_restored(client, read_json("service/requests.json"), orders)


def test_cluster_store_from_0_1_0_restores_keys_sessions_and_records(tmp_path, orders):
    with run_redis(tmp_path) as port:
        restore_redis(port, read_json("cluster/redis.json"))
        with run_service(f"--cluster=redis://127.0.0.1:{port}/0") as client:
            assert_store_restored(client, read_json("cluster/requests.json"), orders)


def test_service_config_from_0_1_0_opens_its_static_tab(orders):
    with run_service(f"--config={FIXTURES / 'service/config.toml'}") as client:
        [session] = wait_for_sessions(client, session_count=1, tab_count=1)
        tab_id = session["tabs"][0]["id"]
        assert client.post(f"/v1/tabs/{tab_id}/wait", json={"tool": "get_state"}).is_success
        assert_signed_in(call_tool(client, tab_id, "get_state"))
        assert call_tool(client, tab_id, "get_path") == "/shop"


async def test_storage_state_from_0_1_0_restores_every_entry(orders):
    async with open_runtime(browser_args=BROWSER_ARGS) as runtime:
        tab = await runtime.open_tab(f"{SITE_ORIGIN}/shop", storage_state=FIXTURES / "storage-state.json")
        assert_signed_in((await tab.call("get_state")).value)
        actual, expected = await tab.session.storage_state(), read_json("storage-state.json")
    for state in (actual, expected):
        state["cookies"].sort(key=lambda cookie: cookie["name"])
        state["origins"].sort(key=lambda entry: entry["origin"])
    assert_contains(actual, expected)


@pytest.mark.parametrize("name", ["catalog.toml", "catalog.json"])
async def test_catalog_from_0_1_0_keeps_signatures_and_runs(name, orders):
    catalog = load_catalog(FIXTURES / "catalogs" / name)
    assert {tool.id: web_tool_signature(tool) for tool in catalog.tools} == read_json(
        "catalogs/signatures.json"
    )
    async with open_runtime(browser_args=BROWSER_ARGS) as runtime:
        tab = await runtime.open_tab(f"{SITE_ORIGIN}/shop", catalog=catalog)
        assert (await tab.call("read_fields", FIELD_INPUT)).value == FIELD_VALUES
        await tab.navigate(f"{SITE_ORIGIN}/help")
        assert [tool.name for tool in tab.tools() if tool.kind == "defined"] == ["get_path"]


@pytest.mark.parametrize("dispatch", ["auto", "native"])
def test_snapshot_from_0_1_0_matches_unchanged_site(dispatch, orders):
    snapshot = FIXTURES / "snapshots" / f"{dispatch}.json"
    flags = [f"--snapshot={snapshot}", f"--dispatch={dispatch}", "--watch=0", "--json"]
    assert_contains(
        json.loads(run_command("check", f"{SITE_ORIGIN}/shop", *flags)),
        {"ok": True, "tools": 6, "changes": []},
    )


@pytest.mark.parametrize("name", ["arrivals.toml", "users.py", "search.toml"])
def test_scenario_from_0_1_0_runs_and_compares_with_its_report(name, tmp_path, orders):
    scenario, output = FIXTURES / "scenarios" / name, tmp_path / "report.json"
    baseline = FIXTURES / "reports" / f"{scenario.stem}.json"
    # A search fails its trial on a busy machine, so its exit status says nothing about the format.
    command = [*COMMAND, "load", scenario, f"--compare={baseline}", f"--json={output}", *BROWSER_FLAGS]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode in ((0, 99) if name == "search.toml" else (0,)), process.stdout + process.stderr
    report, expected = json.loads(output.read_bytes()), json.loads(baseline.read_bytes())
    assert report["ok"] == report["calls"] > 0
    assert report["comparison"]
    assert report.keys() >= expected.keys()
    assert report["tools"].keys() == expected["tools"].keys()
    assert_contains(report["load"], expected["load"])


@pytest.mark.parametrize("name", ["arrivals", "users", "search", "errors"])
def test_load_report_from_0_1_0_keeps_every_value(name):
    report = read_report(FIXTURES / "reports" / f"{name}.json")
    assert_contains(json.loads(report.to_json()), read_json(f"reports/{name}.json"))
    report.raw.merge(read_report(FIXTURES / "reports/users.json").raw)
