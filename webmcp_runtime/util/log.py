"""The library's logger. It changes no logging configuration, and imports structlog on first use."""

from typing import Any
lazy import logging

lazy import structlog


def get_logger() -> Any:
    if structlog.is_configured():
        return structlog.get_logger("webmcp_runtime")
    # By default structlog prints to stdout, which the application may use for its own output.
    renderer = structlog.processors.KeyValueRenderer(key_order=["event"])
    return structlog.wrap_logger(
        logging.getLogger("webmcp_runtime"), [structlog.processors.format_exc_info, renderer]
    )
