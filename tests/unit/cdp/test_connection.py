"""Command ids, replies and events on a connection without a browser."""

import json
import socket

import pytest
import trio
import trio.testing

from webmcp_runtime import CdpError
from webmcp_runtime.cdp.connection import Connection
from webmcp_runtime.cdp.messages import DetachedFromTarget
from webmcp_runtime.cdp.pipe import PipeTransport

MAX_MESSAGE_BYTES = 300_000


class ConnectionHarness:
    """A connection, and the browser's end of its pipe."""

    def __init__(self, runtime_socket, browser_socket):
        self.connection = Connection(PipeTransport(runtime_socket, lambda: False, MAX_MESSAGE_BYTES))
        self.browser_stream = trio.SocketStream(trio.socket.from_stdlib_socket(browser_socket))

    def send_command(self):
        replies = []
        return self.connection.browser_session.send("A.b", on_reply=replies.append), replies

    async def send_from_browser(self, *messages):
        await self.browser_stream.send_all(b"".join(message + b"\0" for message in messages))
        await trio.testing.wait_all_tasks_blocked()


@pytest.fixture
async def harness(nursery):
    runtime_socket, browser_socket = socket.socketpair()
    harness = ConnectionHarness(runtime_socket, browser_socket)
    nursery.start_soon(harness.connection.run)
    with runtime_socket:
        async with harness.browser_stream:
            yield harness
            nursery.cancel_scope.cancel()


@pytest.mark.parametrize(
    "body",
    [b'"%b"' % (b"x" * 3 * MAX_MESSAGE_BYTES), b"{nope", b"[" * 100_000, b'1,"error":7'],
    ids=["oversize", "not JSON", "deep", "wrong type"],
)
async def test_invalid_reply_fails_only_its_command(harness, body):
    (first_id, first_replies), (second_id, second_replies) = harness.send_command(), harness.send_command()
    await harness.send_from_browser(
        b'{"id":%d,"result":%b}' % (first_id, body), b'{"id":%d,"result":{}}' % second_id
    )
    assert [type(reply) for reply in first_replies] == [CdpError]
    assert [bytes(reply) for reply in second_replies] == [b"{}"]


async def test_invalid_events_and_unknown_replies_are_ignored(harness):
    events = []
    harness.connection.browser_session.on(DetachedFromTarget, events.append)
    event = b'{"method":"Target.detachedFromTarget","params":{"sessionId":%b}}'
    invalid_messages = [
        b"",
        b"[]",
        b'{"id":99}',
        b'{"error":{"code":-32700}}',
        event % b"1",
        event % b'"\xff"',
    ]
    await harness.send_from_browser(*invalid_messages, event % b'"\\ud83c"')
    assert events == [DetachedFromTarget("\ufffd")]


async def test_command_ids_wrap_around_and_skip_pending_ids(harness):
    assert harness.send_command()[0] == 1
    harness.connection._last_command_id = 2**31 - 2
    assert [harness.send_command()[0], harness.send_command()[0]] == [2**31 - 1, 2]


async def test_cancelled_command_is_unregistered_and_its_reply_is_ignored(harness):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(harness.connection.browser_session.call, "A.b")
        id = json.loads((await harness.browser_stream.receive_some())[:-1])["id"]
        nursery.cancel_scope.cancel()
    assert not harness.connection.sessions_by_command_id
    await harness.send_from_browser(b'{"id":%d,"result":{}}' % id)
    assert harness.connection.browser_session.close_reason is None
