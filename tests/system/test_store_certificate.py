"""The verification of the store's certificate by a node."""

import ssl
from contextlib import suppress
from functools import partial

import trio
import trustme

from tests.support.cli import run_cli
from tests.support.service import OPERATOR_KEY


async def test_store_with_certificate_for_other_host_is_rejected_before_password_is_sent(nursery, tmp_path):
    authority, context, received = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("other.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def record_first_message(stream):
        with suppress(trio.BrokenResourceError):
            received.append(await stream.receive_some())

    serve = partial(trio.serve_ssl_over_tcp, record_first_message, 0, context, host="127.0.0.1")
    [listener] = await nursery.start(serve)
    port = listener.transport_listener.socket.getsockname()[1]
    url = f"rediss://:sesame@127.0.0.1:{port}?ssl_ca_certs={tmp_path}/ca.pem"
    run_node = partial(run_cli, "serve", "--port=0", f"--cluster={url}", WEBMCP_RUNTIME_KEY=OPERATOR_KEY)
    process = await trio.to_thread.run_sync(run_node)
    assert process.returncode == 2 and "its certificate is invalid: IP address mismatch" in process.stderr
    assert received == []
