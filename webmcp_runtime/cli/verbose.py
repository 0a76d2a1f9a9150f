"""Logs the runtime's events on stderr, for ``--verbose``."""

import sys

import structlog
import trio

from webmcp_runtime import Runtime


def configure_logging() -> None:
    structlog.configure(
        processors=[
            structlog.processors.TimeStamper(fmt="%H:%M:%S.%f", utc=False),
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            # This renderer formats each value with repr, which escapes control and bidi characters.
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "level", "event"]),
        ],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )


async def log_events(runtime: Runtime, task_status: trio.TaskStatus[None]) -> None:
    log = structlog.get_logger()
    async with runtime.events() as events:
        task_status.started()
        async for event in events:
            # A URL can contain a credential or form input, and a dialog message can repeat input.
            fields = {"tab": event.tab, "tool": event.tool, **event.data, "url": None, "message": None}
            log.info(event.type, **{key: value for key, value in fields.items() if value is not None})
