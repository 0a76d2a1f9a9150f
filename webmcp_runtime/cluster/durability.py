"""Checks that a Valkey or Redis server keeps every write that it acknowledges."""

import coredis
from coredis.exceptions import ResponseError


async def find_durability_problem(client: coredis.Redis[bytes]) -> str | None:
    """Return why the server can lose a write, or None if it cannot. Errors of the Redis client propagate."""
    await client.ping()  # Distinguishes a missing password from a disabled CONFIG command.
    try:
        settings = await client.config_get(["append*"]) | await client.config_get(["maxmemory*"])
    except ResponseError:
        return "it denies CONFIG GET, so its persistence cannot be verified"
    required_values = {b"appendonly": b"yes", b"appendfsync": b"always"}
    if settings.get(b"maxmemory") != b"0":
        required_values[b"maxmemory-policy"] = b"noeviction"
    problems = [
        f"{name.decode()} must be {required.decode()}, got {settings.get(name, b'no value').decode()}"
        for name, required in required_values.items()
        if settings.get(name) != required
    ]
    return "; ".join(problems) or None
