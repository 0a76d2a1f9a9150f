"""The CDP pipe transport of a launched browser."""

import os
import select
import socket
import time
from collections.abc import Callable

import trio

from webmcp_runtime.net.transport import MAX_MESSAGE_BYTES

_ID_PREFIX_BYTES = 64
_POLL_SECONDS = 0.0006
_MAX_SKIPPED_POLLS = 256


class PipeTransport:
    """Carries NUL-terminated messages on a socket that the caller owns.

    It uses the socket directly because a stream's checkpoints would add two event loop iterations
    to every round trip. It polls for a reply only while ``has_single_pending_call`` returns true.
    """

    def __init__(
        self,
        pipe: socket.socket,
        has_single_pending_call: Callable[[], bool],
        max_message_bytes: int = MAX_MESSAGE_BYTES,
    ) -> None:
        pipe.setblocking(False)
        self._has_single_pending_call = has_single_pending_call
        self._poller = select.poll()
        self._poller.register(pipe, select.POLLIN)
        self._skip_backoff = 0
        self._polls_to_skip = 0
        self._pipe = pipe
        self._max_message_bytes = max_message_bytes
        self._buffer = memoryview(bytearray(2**18))
        self._partial_chunks: list[bytes] = []
        self._partial_bytes = 0

    async def send(self, messages: list[bytes]) -> None:
        unsent = memoryview(b"\0".join([*messages, b""]))
        while unsent:
            try:
                unsent = unsent[self._pipe.send(unsent) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._pipe)
        if self._polls_to_skip:
            self._polls_to_skip -= 1
        elif self._has_single_pending_call():
            self._busy_poll()

    def _busy_poll(self) -> None:
        """Poll briefly for an imminent reply, because waking a sleeping core doubles the round-trip time."""
        deadline = time.perf_counter() + _POLL_SECONDS
        while not self._poller.poll(0):
            if time.perf_counter() > deadline:
                self._polls_to_skip = self._skip_backoff
                self._skip_backoff = min(2 * self._skip_backoff + 1, _MAX_SKIPPED_POLLS)
                return
            os.sched_yield()
        self._skip_backoff = 0

    async def receive(self) -> list[bytes]:
        while True:
            await trio.lowlevel.wait_readable(self._pipe)
            byte_count = self._pipe.recv_into(self._buffer)
            if not byte_count:
                raise ConnectionError("the browser closed its pipe")
            messages = self._buffer[:byte_count].tobytes().split(b"\0")
            remainder = messages.pop()
            if messages and self._partial_chunks:
                self._append_partial(messages[0])
                messages[0] = b"".join(self._partial_chunks)
                self._partial_chunks, self._partial_bytes = [], 0
            if remainder:
                self._append_partial(remainder)
            if messages:
                return messages

    def _append_partial(self, chunk: bytes) -> None:
        self._partial_bytes += len(chunk)
        if self._partial_bytes <= self._max_message_bytes:
            self._partial_chunks.append(chunk)
        else:
            # Keep only the prefix with the id, so that the connection can fail the matching command.
            self._partial_chunks = [
                b"".join([*self._partial_chunks[:_ID_PREFIX_BYTES], chunk])[:_ID_PREFIX_BYTES]
            ]
