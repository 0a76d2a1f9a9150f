"""Runs the command line with no network access beyond 127.0.0.1, since fuzzed requests can name any host."""

import socket
import sys
from typing import Any

from webmcp_runtime.cli import main


def deny_other_hosts(event: str, args: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise socket.gaierror(socket.EAI_NONAME, "The fuzzer resolves no hostnames")
    if event == "socket.connect" and isinstance(args[1], tuple) and args[1][0] != "127.0.0.1":
        raise ConnectionRefusedError("The fuzzer connects only to 127.0.0.1")


if __name__ == "__main__":
    sys.addaudithook(deny_other_hosts)
    main()
