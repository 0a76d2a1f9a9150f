"""Check the features of an installed wheel that need data files. Run it with that installation's Python."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

COMMAND = Path(sys.executable).with_name("webmcp-runtime")
LOOPBACK_ONLY_FLAG = (
    "--browser-arg=--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
)
OPERATOR_KEY = "the-operators-key"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run_command(*arguments):
    subprocess.run(
        [COMMAND, *arguments, LOOPBACK_ONLY_FLAG], check=True, stdout=subprocess.DEVNULL, timeout=120
    )


@contextmanager
def start_command(*arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"WEBMCP_RUNTIME_KEY": OPERATOR_KEY}
    with subprocess.Popen([COMMAND, *arguments, LOOPBACK_ONLY_FLAG], env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def read_url(process):
    return re.search(r"http://[\w.:]+", process.stdout.readline())[0]


def fetch_text(url, body=None):
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), {"Authorization": f"Bearer {OPERATOR_KEY}"}
    )
    with OPENER.open(request, timeout=60) as response:
        return response.read().decode()


def check_service(site_url):
    with start_command("serve", "--port=0") as service:
        url = read_url(service)
        assets = re.findall(r'(?:src|href)="/?([\w/.]+\.(?:js|css))"', fetch_text(url))
        assert assets and all(fetch_text(f"{url}/{asset}") for asset in assets)
        [tab] = json.loads(fetch_text(f"{url}/v1/sessions", {"url": site_url}))["tabs"]
        call = {"tool": "add_idea", "input": {"title": "Paint a mural"}}
        assert "Paint a mural" in json.loads(fetch_text(f"{url}/v1/tabs/{tab['id']}/calls", call))["text"]


def check_mcp(site_url):
    with start_command("mcp", site_url) as server:

        def send_request(method, **params):
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=server.stdin, flush=True)
            responses = map(json.loads, server.stdout)
            return next(response for response in responses if response.get("id") == method)["result"]

        send_request(
            "initialize",
            protocolVersion="2025-11-25",
            capabilities={},
            clientInfo={"name": "t", "version": "1"},
        )
        result = send_request("tools/call", name="add_idea", arguments={"title": "Paint a mural"})
        assert not result.get("isError") and "Paint a mural" in str(result["content"]), result


def check_load(site_url):
    run_command(
        "load",
        site_url,
        "--tool=board_summary",
        "--tabs=2",
        "--duration=1s",
        "--html=load.html",
        "--json=load.json",
    )
    assert json.loads(Path("load.json").read_text())["ok"] > 0 and "<svg" in Path("load.html").read_text()


if __name__ == "__main__":
    run_command("demo", "--tabs=2")
    with start_command("demo", "--serve", "--port=0") as demo:
        site_url = read_url(demo)
        for check_feature in (check_service, check_mcp, check_load):
            check_feature(site_url)
    print(f"The installed wheel works on Python {sys.version.split()[0]}.")
