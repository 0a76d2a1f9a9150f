"""Saves sessions to the store, and restores them after a restart or on another node."""

from contextlib import suppress

import msgspec
import trio

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.options import DEFAULT_TIMEOUT
from webmcp_runtime.service.auth.principal import OPERATOR
from webmcp_runtime.service.core.context import Service
from webmcp_runtime.service.sessions.failed import FailedSession
from webmcp_runtime.service.sessions.record import SavedSession
from webmcp_runtime.service.sessions.session import ManagedSession
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.wire.errors import EXPECTED_ERRORS

_MAX_CONCURRENT_RESTORES = 8


class _SessionOwner(msgspec.Struct):
    tenant: str | None


async def save_session(service: Service, managed: ManagedSession) -> None:
    """Write a session to a durable store, if it has changed since it was last saved."""
    if service.is_durable and managed.is_persistent and not managed.session.closed:
        body = encode_json(managed.build_record())
        if hash(body) != managed.saved_hash or managed.save_lock.locked():
            async with managed.save_lock:
                if hash(body) != managed.saved_hash and not managed.session.closed:
                    managed.saved_hash = None  # After a failure, the stored version is unknown.
                    await service.store.save_document("session", managed.session.id, body)
                    managed.saved_hash = hash(body)


async def try_save_session(service: Service, managed: ManagedSession) -> None:
    """Save a session, without raising a store failure. The store logs it, and `save_all_sessions` retries."""
    with suppress(WebToolError):
        await save_session(service, managed)


async def save_all_sessions(service: Service) -> None:
    """Delete the closed sessions from the store, and save the open ones."""
    async with service.save_lock:
        await _delete_closed_sessions(service)
        if service.is_durable:
            for managed in list(service.directory.sessions.values()):
                await try_save_session(service, managed)
                await trio.lowlevel.checkpoint()


async def _delete_closed_sessions(service: Service) -> None:
    directory = service.directory
    for managed in directory.remove_closed_sessions():
        try:
            async with managed.save_lock:
                await service.store.delete_document("session", managed.session.id)
        except WebToolError:
            directory.sessions.setdefault(managed.session.id, managed)  # The next call retries.
    for failed in list(directory.failed_sessions.values()):
        # The tenant id of a corrupt session may itself be corrupt.
        if service.credentials.is_revoked(failed.tenant_id) and not failed.is_corrupt:
            with suppress(WebToolError):
                await delete_failed_session(service, failed.id)


async def delete_failed_session(service: Service, id: str) -> None:
    # Remove it first, so that a cluster node does not release it for another attempt during the deletion.
    if (failed := service.directory.failed_sessions.pop(id, None)) is not None:
        try:
            await service.store.delete_document("session", id)
        except BaseException:
            service.directory.failed_sessions[id] = failed
            raise


async def restore_all_sessions(service: Service) -> None:
    limiter = trio.CapacityLimiter(_MAX_CONCURRENT_RESTORES)

    async def restore_with_limit(id: str, body: bytes) -> None:
        async with limiter:
            await restore_session(service, id, body)

    async with trio.open_nursery() as nursery:
        for id, body in (await service.store.load_documents("session")).items():
            nursery.start_soon(restore_with_limit, id, body)


def _read_tenant_id(body: bytes) -> str | None:
    """Return the tenant id of a stored session, or None if it has none or cannot be decoded."""
    try:
        return msgspec.json.decode(body, type=_SessionOwner).tenant
    except ValueError, RecursionError:
        return None


async def restore_session(service: Service, id: str, body: bytes) -> FailedSession | None:
    """Reopen a stored session and its tabs with their saved ids, or delete it if its key was revoked.

    Returns:
        The failure, if the session could not be opened. It is logged and added to the directory, and the
        session remains in the store for the next attempt.
    """
    try:
        saved = msgspec.json.decode(body, type=SavedSession)
        if saved.id != id:
            raise ValueError("its id differs from the id of its row")
    except (ValueError, RecursionError) as error:
        reason = f"The stored session is corrupt: {error}."
        return record_failed_session(
            service, FailedSession(id, _read_tenant_id(body), reason, is_corrupt=True)
        )
    try:
        if service.credentials.is_revoked(saved.tenant):
            await service.store.delete_document("session", id)
        else:
            await _open_saved_session(service, saved)
    except Exception as error:
        if not isinstance(error, EXPECTED_ERRORS):
            service.telemetry.log.exception("session.restore_crashed", session=id)
        # Remove the session first, because `save_all_sessions` deletes a closed one from the store.
        if (managed := service.directory.sessions.pop(id, None)) is not None:
            managed.session.close("its session could not be restored")
            managed.tasks.cancel()
        return record_failed_session(service, FailedSession(id, saved.tenant, str(error)))
    return None


def record_failed_session(service: Service, failed: FailedSession) -> FailedSession:
    service.telemetry.log.error("session.restore_failed", session=failed.id, reason=failed.reason)
    service.directory.failed_sessions[failed.id] = failed
    return failed


async def _open_saved_session(service: Service, saved: SavedSession) -> None:
    directory, tenant = service.directory, service.credentials.tenants.get(saved.tenant or "")
    if saved.tenant is not None and tenant is None:
        raise ValueError(f"The stored key {saved.tenant} is corrupt.")
    managed = await directory.open_session(
        tenant, saved.settings, saved.storage_state, DEFAULT_TIMEOUT, saved
    )
    managed.session.header_origins.update(saved.header_origins)
    for saved_tab in saved.tabs:
        tab = await directory.open_tab(
            OPERATOR, managed, None, saved_tab.catalog, DEFAULT_TIMEOUT, saved_tab.id
        )
        for id, catalog_file in saved_tab.catalogs_by_id.items():
            tab.attach_catalog(managed.store_catalog(tab.id, id, catalog_file), None)
        if saved_tab.url is not None:
            # The URL loads in the background with retries, so an unreachable site does not lose the tab.
            tab.restore(saved_tab.url, is_reset=saved_tab.is_reset)
    managed.is_persistent = True
