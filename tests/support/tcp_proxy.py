"""A TCP proxy on loopback that can stall or drop its connections."""

from contextlib import suppress
from functools import partial

import trio


class TcpProxy:
    """Forwards to an endpoint such as ws://127.0.0.1:1/path. New connections wait for `down`, if it is an event."""

    down = None

    @classmethod
    async def start(cls, nursery, endpoint):
        self = cls()
        scheme, _, address, path = endpoint.split("/", 3)
        self.port = int(address.partition(":")[2])
        self._connections = []
        listeners = await nursery.start(partial(trio.serve_tcp, self._relay, 0, host="127.0.0.1"))
        self.endpoint = f"{scheme}//127.0.0.1:{listeners[0].socket.getsockname()[1]}/{path}"
        return self

    def disconnect(self):
        for connection in self._connections:
            connection["scope"].cancel()

    def stall(self):
        """Stop forwarding on the open connections until the returned event is set. New ones work."""
        resume = trio.Event()
        for connection in self._connections:
            connection["stall"] = resume
        return resume

    async def _relay(self, client):
        connection = {"scope": trio.CancelScope(), "stall": self.down}
        self._connections.append(connection)

        async def copy_stream(source, sink):
            with suppress(trio.BrokenResourceError):
                while True:
                    data = await source.receive_some()
                    if connection["stall"] is not None:
                        await connection["stall"].wait()
                    if not data:
                        break
                    await sink.send_all(data)
            connection["scope"].cancel()

        with connection["scope"], suppress(OSError):
            async with (
                await trio.open_tcp_stream("127.0.0.1", self.port) as server,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(copy_stream, client, server)
                nursery.start_soon(copy_stream, server, client)
        self._connections.remove(connection)
