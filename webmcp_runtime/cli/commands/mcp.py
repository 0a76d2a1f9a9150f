"""``webmcp-runtime mcp``."""

import logging
import secrets
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
import structlog
import trio
from cyclopts import Parameter

from webmcp_runtime import wire
from webmcp_runtime.api.catalog_file import CatalogFile, serialize_catalog
from webmcp_runtime.cli.errors import UsageError, convert_errors
from webmcp_runtime.cli.options import DEFAULT_OPTIONS, CatalogPath, RuntimeOptions, read_catalog
from webmcp_runtime.cli.url import resolve_page_url
from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.session_options import Pool
from webmcp_runtime.model.storage_state import read_storage_state
from webmcp_runtime.service.app import open_service
from webmcp_runtime.service.auth.principal import OPERATOR
from webmcp_runtime.service.config import Config
from webmcp_runtime.service.core.context import RequestContext
from webmcp_runtime.service.core.single_node import SingleNodeRouter
from webmcp_runtime.service.egress.policy import EgressPolicy, normalize_web_url
from webmcp_runtime.service.logs import configure_json_logs
from webmcp_runtime.service.mcp.actions import TabDefaults
from webmcp_runtime.service.mcp.stdio import serve_stdio
from webmcp_runtime.service.operations.dispatch import execute_operation
from webmcp_runtime.util.origins import parse_origin
from webmcp_runtime.util.tasks import open_background_nursery

_MAX_SETTLE_SECONDS = 5


async def run_command(
    *urls: Annotated[str, Parameter(help="Pages to open. Their origins may be private.")],
    catalog: CatalogPath = None,
    storage_state: Annotated[
        Path | None, Parameter(help="The initial cookies and local storage, in Playwright's format.")
    ] = None,
    allow: Annotated[
        list[str] | None,
        Parameter(help="Another private origin, host or network that pages can reach. Can be repeated."),
    ] = None,
    options: RuntimeOptions = DEFAULT_OPTIONS,
) -> None:
    """Serve pages' tools to an MCP client on stdin and stdout. The agent can open any public site."""
    if options.connect:
        raise UsageError("mcp cannot filter the egress of a running browser. Omit --connect.")
    with convert_errors(ValueError):
        pages = [normalize_web_url(resolve_page_url(url)) for url in urls]
        origins = sorted(set(map(parse_origin, pages)))
        session = wire.NewSession(egress=[*origins, *(allow or ())], timeout=options.timeout)
        EgressPolicy(session.egress or ())  # Validates the rules before a browser starts.
        if storage_state is not None:
            session.storage_state = msgspec.to_builtins(read_storage_state(storage_state))
    catalog_file = _read_catalog_file(catalog, origins)
    config = Config(**options.build_runtime_arguments(), pool=Pool(warm=0))
    configure_json_logs()
    if not options.verbose:  # Audit logs would fill the stderr pipe of a client that never reads it.
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    async with open_background_nursery() as nursery:
        await nursery.start(_cancel_on_sigterm, nursery.cancel_scope)
        # The service opens no listening port, so the operator key is never used.
        async with open_service(config, secrets.token_urlsafe()) as service:
            context = RequestContext(service, SingleNodeRouter(service), OPERATOR, "start")
            await serve_stdio(context, await _open_pages(context, session, pages, catalog_file))


def _read_catalog_file(path: Path | None, origins: list[str]) -> CatalogFile | None:
    if (catalog := read_catalog(path)) is None:
        return None
    catalog_file = serialize_catalog(catalog)
    if catalog_file.origins is not None:
        return catalog_file
    # Without origins, the catalog's scripts would run on every site that the agent opens.
    if not origins:
        raise UsageError(f"{path} has no `origins`. Add that key, or pass the URL of a page.")
    return msgspec.structs.replace(catalog_file, origins=origins)


async def _open_pages(
    context: RequestContext, request: wire.NewSession, pages: list[str], catalog: CatalogFile | None
) -> TabDefaults:
    """Open the pages and wait for their tools, because many clients list tools only once, at startup."""
    session: wire.SessionInfo = await execute_operation(context, "sessions.create", request)
    for url in pages:
        tab_request = wire.NewTab(session=session.id, url=url, catalog=catalog, timeout=request.timeout)
        await execute_operation(context, "tabs.create", tab_request)
    with trio.move_on_after(_MAX_SETTLE_SECONDS):
        for tab in context.service.directory.get_session(OPERATOR, session.id).session.tabs:
            with suppress(WebToolError):  # webmcp_list tells the agent why a page has no tools.
                await tab.wait_until_settled()
    return TabDefaults(session.id, catalog, request.timeout)


async def _cancel_on_sigterm(scope: trio.CancelScope, task_status: trio.TaskStatus[None]) -> None:
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        scope.cancel()
