"""Sends ``notifications/progress`` during a long call, so that its client can extend its timeout."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import trio
from mcp.server.context import ServerRequestContext

from webmcp_runtime.service.mcp.streaming import RESPONSE_SCOPE_KEY
from webmcp_runtime.util.tasks import open_background_nursery

_INTERVAL_SECONDS = 2


@asynccontextmanager
async def report_progress(
    mcp_context: ServerRequestContext[Any], token: str | int, get_message: Callable[[], str]
) -> AsyncIterator[None]:
    """Report the elapsed seconds to the request's progress ``token`` until the block ends."""

    async def send_periodically() -> None:
        for seconds in itertools.count(_INTERVAL_SECONDS, _INTERVAL_SECONDS):
            await trio.sleep(_INTERVAL_SECONDS)
            if mcp_context.request is None:
                await mcp_context.session.report_progress(seconds, message=get_message())
            else:  # In JSON response mode, the SDK drops a request's notifications.
                params = {"progressToken": token, "progress": seconds, "message": get_message()}
                mcp_context.request.scope[RESPONSE_SCOPE_KEY].send_notification(
                    "notifications/progress", params
                )

    async with open_background_nursery() as nursery:
        nursery.start_soon(send_periodically)
        yield
