"""Runs one costly validation job in a separate process, which a timeout can terminate."""

import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import msgspec
import trio

from webmcp_runtime.schema import ecmascript, engine, worker_main
from webmcp_runtime.schema.engine import ErrorDetail, Matches, MatchRequest, Program, ValidationResult
from webmcp_runtime.util.json import decode_json, encode_json

WORKER_TIMEOUT_SECONDS = 5.0

_MAX_WORKERS = 4
_LIMITER = trio.lowlevel.RunVar[trio.CapacityLimiter]("validation worker limiter")


class ValidationCostError(Exception):
    """An input could not be validated within the limits. The message gives the cause."""


async def validate_in_worker(
    program: Program, text: bytes, matches: Matches, detail: ErrorDetail
) -> ValidationResult:
    """Run `Engine.validate` on the JSON ``text``. Raises `ValidationCostError`."""
    job = {"path": engine.__file__, "program": program, "matches": list(matches.items()), "detail": detail}
    return msgspec.convert(await _run_worker(job, text), ValidationResult)


async def match_in_worker(requests: Sequence[MatchRequest], flags: Sequence[str]) -> list[bool]:
    """Match deferred patterns where there is no page. Raises `ValidationCostError`."""
    job = {"path": ecmascript.__file__, "requests": requests, "flags": flags}
    results: list[bool] = await _run_worker(job, b"")
    return results


async def _kill_process(process: trio.Process) -> None:
    process.kill()


async def _run_worker(job: dict[str, Any], text: bytes) -> Any:
    try:
        limiter = _LIMITER.get()
    except LookupError:
        limiter = trio.CapacityLimiter(_MAX_WORKERS)
        _LIMITER.set(limiter)
    try:
        async with limiter:
            process = await trio.run_process(
                [sys.executable, "-P", worker_main.__file__],
                stdin=b"%b\n%b" % (encode_json(job | {"timeout": WORKER_TIMEOUT_SECONDS}), text),
                capture_stdout=True,
                stderr=subprocess.DEVNULL,
                check=False,
                deliver_cancel=_kill_process,
                process_group=0,  # A SIGTERM to the service's group must not fail a call that is draining.
            )
    except OSError as error:
        raise ValidationCostError(f"the validation process did not start ({error})") from None
    complete_lines = process.stdout.split(b"\n")[:-1]
    if not complete_lines:
        raise ValidationCostError(
            f"validation did not finish within {WORKER_TIMEOUT_SECONDS:g} s and its memory limit"
        )
    return decode_json(complete_lines[-1])
