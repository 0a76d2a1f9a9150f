"""Configures the service's log as JSON Lines on stderr."""

import logging
import sys

import msgspec
import structlog


def configure_json_logs() -> None:
    encode = msgspec.json.Encoder(enc_hook=repr).encode
    shared_processors: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared_processors, structlog.processors.JSONRenderer(lambda event, **_: encode(event))],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )
    # The HTTP server and the MCP SDK write to the standard library's log.
    handler = logging.StreamHandler()
    renderer = structlog.processors.JSONRenderer()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared_processors)
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
