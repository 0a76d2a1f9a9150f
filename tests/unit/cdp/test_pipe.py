"""Message framing on the CDP pipe."""

import itertools
import socket

import pytest
import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from webmcp_runtime.cdp.pipe import PipeTransport


@given(st.lists(st.binary(max_size=30).map(lambda data: data.replace(b"\0", b""))), st.data())
def test_pipe_with_arbitrary_chunking_delivers_complete_messages(messages, data):
    stream = b"".join(message + b"\0" for message in messages)
    offsets = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream))))), len(stream)]
    received = []

    async def receive_all(transport):
        with pytest.raises(ConnectionError):
            while True:
                received.extend(await transport.receive())

    async def main():
        runtime_socket, browser_socket = socket.socketpair()
        with runtime_socket:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(
                    receive_all, PipeTransport(runtime_socket, lambda: False, max_message_bytes=30)
                )
                with browser_socket:
                    for start, end in itertools.pairwise(offsets):
                        browser_socket.sendall(stream[start:end])
                        await trio.testing.wait_all_tasks_blocked()

    trio.run(main)
    assert received == messages
