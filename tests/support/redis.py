"""A Redis server on loopback, for tests and benchmarks of a cluster."""

import socket
import subprocess

import trio

DURABLE_FLAGS = ("--appendonly", "yes", "--appendfsync", "always")


class RedisServer:
    """Starts on construction. After `kill`, `start` restarts it with the same port and directory."""

    def __init__(self, directory, *flags):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._flags = [
            "--bind",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--dir",
            directory,
            "--save",
            "",
            *flags,
        ]
        self.start()

    def start(self, *extra_flags):
        self._process = subprocess.Popen(
            ["redis-server", *self._flags, *extra_flags], stdout=subprocess.PIPE, text=True
        )
        assert any("Ready to accept" in line for line in self._process.stdout)

    def run_command(self, *arguments):
        command = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), *arguments]
        return subprocess.run(command, capture_output=True, check=True).stdout

    def kill(self):
        with self._process:
            self._process.kill()


async def wait_until_connected(nodes):
    """Wait until each node's statistics include every node's browser, which requires all peer connections."""
    for node in nodes:
        while len((await node.api.fetch_json("GET", "/v1/statistics"))["browsers"]) != len(nodes):
            await trio.sleep(0.05)
