"""Background tasks: periodic saving and store maintenance, and the static tabs of the configuration."""

from contextlib import suppress
from typing import NoReturn

import msgspec
import trio

from webmcp_runtime import wire
from webmcp_runtime.api.catalog_file import load_catalog, serialize_catalog
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.model.storage_state import read_storage_state
from webmcp_runtime.service.auth.principal import OPERATOR
from webmcp_runtime.service.config import StaticTabConfig
from webmcp_runtime.service.core.context import Service
from webmcp_runtime.service.core.persistence import save_all_sessions
from webmcp_runtime.util.tasks import compute_backoff
from webmcp_runtime.wire.errors import EXPECTED_ERRORS

_SAVE_INTERVAL_SECONDS = 0.5
_SAVES_PER_STORE_MAINTENANCE = 20
_MAX_BACKOFF_SECONDS = 30.0


async def run_periodic_maintenance(service: Service) -> NoReturn:
    while True:
        for _ in range(_SAVES_PER_STORE_MAINTENANCE):
            await trio.sleep(_SAVE_INTERVAL_SECONDS)
            await save_all_sessions(service)
            if service.store.health.failure_reason is not None:
                break
        with suppress(WebToolError):  # The store logs its failures.
            await service.store.run_maintenance()


async def supervise_static_tab(
    service: Service, config: StaticTabConfig, task_status: trio.TaskStatus[None]
) -> NoReturn:
    """Open a static tab, and reopen it whenever it closes. An invalid file raises before the task starts."""
    catalog_file = serialize_catalog(load_catalog(config.catalog)) if config.catalog else None
    state = msgspec.to_builtins(read_storage_state(config.storage_state)) if config.storage_state else None
    task_status.started()
    directory, settings, attempt = service.directory, wire.SessionSettings(), 0
    while True:
        await trio.sleep(compute_backoff(attempt, _MAX_BACKOFF_SECONDS))
        attempt += 1
        try:
            managed = await directory.open_session(None, settings, state, DEFAULT_TIMEOUT)
            managed.is_persistent = False
            async with managed.session:
                tab = await directory.open_tab(OPERATOR, managed, config.url, catalog_file, DEFAULT_TIMEOUT)
                attempt = 1
                await tab.wait_until_closed()
        except EXPECTED_ERRORS as error:
            service.telemetry.log.warning("static_tab.open_failed", url=config.url, reason=str(error))
