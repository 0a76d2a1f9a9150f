"""A node whose store is Valkey, over TLS."""

import pytest

from tests.deployment.servers import STORE_PASSWORD, run_node, run_valkey
from tests.support.cli import run_cli
from tests.support.service import OPERATOR_KEY, build_call, open_api_client

STORAGE_STATE = {"cookies": [{"name": "login", "value": "top-secret", "domain": "127.0.0.1"}]}


def capture_startup_error(store_url):
    process = run_cli("serve", "--port=0", f"--cluster={store_url}", WEBMCP_RUNTIME_KEY=OPERATOR_KEY)
    assert process.returncode == 2, process.stderr
    assert STORE_PASSWORD not in process.stderr
    return process.stderr


async def test_session_and_idempotency_record_outlive_node_that_uses_client_certificate(tmp_path, site):
    url = site.page('register("act", () => [document.cookie, log.push(1)])')
    client_file = tmp_path / "client.pem"
    query = f"?ssl_ca_certs={tmp_path}/ca.pem&ssl_certfile={client_file}&ssl_keyfile={client_file}"
    tab_path = None
    with run_valkey(tmp_path, requires_client_certificate=True) as store_url:
        for _ in range(2):
            with run_node(store_url + query) as node:
                async with open_api_client(node) as api:
                    if tab_path is None:
                        _, tab_path = await api.open_session(url, storage_state=STORAGE_STATE, movable=True)
                    call = ("POST", f"{tab_path}/calls", build_call("act"))
                    assert (await api.fetch_json(*call))["value"] == ["login=top-secret", 1]
                    assert (await api.fetch_json(*call, headers={"Idempotency-Key": "1"}))["value"][1] == 2
                node.terminate()
                assert node.wait() == 0


def test_node_trusts_store_certificate_from_ssl_cert_file(tmp_path):
    with run_valkey(tmp_path) as store_url, run_node(store_url, SSL_CERT_FILE=f"{tmp_path}/ca.pem") as node:
        assert node.url.startswith("http://127.0.0.1:")


def test_node_with_untrusted_store_certificate_exits_with_cause(tmp_path):
    with run_valkey(tmp_path) as store_url:
        assert "its certificate is invalid" in capture_startup_error(store_url)


def test_node_with_store_certificate_for_other_host_exits_with_cause(tmp_path):
    with run_valkey(tmp_path, "other.test") as store_url:
        assert "mismatch" in capture_startup_error(f"{store_url}?ssl_ca_certs={tmp_path}/ca.pem")


@pytest.mark.parametrize("scheme", ["rediss", "redis"], ids=["no_client_certificate", "no_tls"])
def test_node_that_store_disconnects_exits_with_store_address(tmp_path, scheme):
    with run_valkey(tmp_path, requires_client_certificate=True) as store_url:
        query = f"?ssl_ca_certs={tmp_path}/ca.pem" if scheme == "rediss" else ""
        message = capture_startup_error(store_url.replace("rediss", scheme) + query)
    assert store_url.partition("@")[2] in message
