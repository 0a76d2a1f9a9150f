"""Caddy, Valkey and cluster nodes on loopback. `make deployment` installs the two programs."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import trustme

from tests.support import ROOT
from tests.support.redis import DURABLE_FLAGS
from tests.support.service import run_service_process

BIN_DIRECTORY = ROOT / ".cache" / "deployment" / "bin"
STORE_PASSWORD = "sesame"
POLL_SECONDS = 0.05
# These options confine Caddy to loopback and to its own directory. The site is the unmodified deploy/Caddyfile.
CADDY_GLOBAL_OPTIONS = """{
	admin off
	persist_config off
	local_certs
	skip_install_trust
	ocsp_stapling off
	auto_https disable_redirects
	default_bind 127.0.0.1
}"""


def find_free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


@contextmanager
def run_server(command, log_path, is_ready, environment=None):
    """Run `command`, and enter the block once `is_ready` returns true for the text of its log."""
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            while not is_ready(log_path.read_text()):
                assert process.poll() is None, log_path.read_text()
                time.sleep(POLL_SECONDS)
            yield
        finally:
            process.kill()


@contextmanager
def run_valkey(directory, certificate_name="127.0.0.1", *, requires_client_certificate=False):
    """Run a server that accepts only TLS, and yield its URL without a query.

    `directory` receives the CA's certificate as `ca.pem`, and a client's key and certificate as `client.pem`.
    """
    [port], authority = find_free_ports(1), trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    for file_name, name in (("server.pem", certificate_name), ("client.pem", "node.test")):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(directory / file_name)
    settings = {
        "bind": "127.0.0.1",
        "port": 0,
        "tls-port": port,
        "tls-cert-file": directory / "server.pem",
        "tls-key-file": directory / "server.pem",
        "tls-ca-cert-file": directory / "ca.pem",
        "tls-auth-clients": "yes" if requires_client_certificate else "no",
        "requirepass": STORE_PASSWORD,
        "dir": directory,
    }
    flags = [text for name, value in settings.items() for text in (f"--{name}", str(value))]
    command = [BIN_DIRECTORY / "valkey-server", *flags, *DURABLE_FLAGS]
    with run_server(command, directory / "valkey.log", lambda log: "Ready to accept" in log):
        yield f"rediss://:{STORE_PASSWORD}@127.0.0.1:{port}/0"


@contextmanager
def run_caddy(directory, public_port, node_ports_by_peer_port):
    """Run deploy/Caddyfile and a TLS proxy for each node, and yield the path of Caddy's root certificate."""
    peer_sites = [
        f"127.0.0.1:{peer_port} {{\n\treverse_proxy 127.0.0.1:{node_port}\n}}"
        for peer_port, node_port in node_ports_by_peer_port.items()
    ]
    config_path = directory / "Caddyfile"
    config_path.write_text(
        "\n".join([CADDY_GLOBAL_OPTIONS, f'import "{ROOT}/deploy/Caddyfile"', *peer_sites])
    )
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(directory),
        "DOMAIN": f"127.0.0.1:{public_port}",
        "NODES": " ".join(f"127.0.0.1:{port}" for port in node_ports_by_peer_port.values()),
    }
    command = [BIN_DIRECTORY / "caddy", "run", "--config", config_path]

    def is_ready(log):
        return "serving initial configuration" in log and "certificate obtained successfully" in log

    with run_server(command, directory / "caddy.log", is_ready, environment):
        [root_certificate] = directory.rglob("root.crt")
        yield root_certificate


def run_node(store_url, port=0, **environment):
    """Return a context manager that yields the process of a node."""
    environment = {"WEBMCP_RUNTIME_POOL__WARM": "0", "WEBMCP_RUNTIME_DRAIN": "10"} | environment
    return run_service_process(f"--cluster={store_url}", port=port, **environment)
