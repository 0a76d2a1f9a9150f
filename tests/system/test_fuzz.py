"""A short run of `benchmarks.fuzz`, and tests of its checks."""

import socket

import pytest

from benchmarks.fuzz.loopback_service import deny_other_hosts
from benchmarks.fuzz.runner import find_logged_errors, run_fuzzer


async def test_service_survives_malformed_messages_in_every_protocol():
    results = await run_fuzzer(message_count=1200, seed=1)
    assert results.failures == {}
    assert set(results.message_counts.values()) == {200}
    assert all(
        results.status_counts[status] for status in ("http 200", "http 400", "mcp 200", "websocket 101")
    )


def test_log_check_reports_errors_and_unstructured_output():
    lines = [
        '{"level": "info", "event": "call"}',
        '{"level": "error", "event": "request.crashed"}',
        "Traceback",
    ]
    assert list(find_logged_errors("\n".join(lines)).values()) == lines[1:]


def test_audit_hook_denies_lookups_and_connections_beyond_loopback():
    deny_other_hosts("socket.connect", (None, ("127.0.0.1", 80)))
    with pytest.raises(ConnectionRefusedError):
        deny_other_hosts("socket.connect", (None, ("192.0.2.1", 80)))
    with pytest.raises(socket.gaierror):
        deny_other_hosts("socket.getaddrinfo", (b"shop.test", 80))
