"""``webmcp-runtime serve``."""

import gc
import os
import secrets
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated
lazy import resource

import trio
from cyclopts import Parameter

from webmcp_runtime.cli.errors import CommandError, convert_errors
from webmcp_runtime.cli.options import BrowserArguments
from webmcp_runtime.errors import CatalogError, StorageStateError
from webmcp_runtime.service import app
from webmcp_runtime.service.config import (
    Config,
    ConfigError,
    load_config,
    read_cluster_secrets,
    read_operator_key,
)
from webmcp_runtime.service.core.context import Cluster
from webmcp_runtime.service.logs import configure_json_logs

_MAX_DESCRIPTORS = 24_576


async def run_command(
    *,
    config: Annotated[Path | None, Parameter(help="A TOML configuration file.")] = None,
    host: Annotated[str | None, Parameter(help="The address to listen on. By default 127.0.0.1.")] = None,
    port: Annotated[int | None, Parameter(help="By default 8750. 0 selects a free port.")] = None,
    state_dir: Annotated[
        str | None, Parameter(help="The directory that stores keys, sessions and idempotency records.")
    ] = None,
    cluster: Annotated[str | None, Parameter(help="Join the cluster at this redis:// URL.")] = None,
    browser: Annotated[str | None, Parameter(help="The browser to start.")] = None,
    browser_arg: BrowserArguments = None,
) -> None:
    """Serve HTTP, WebSocket, MCP and the console. The operator key is WEBMCP_RUNTIME_KEY, or is generated."""
    overrides = {
        "host": host,
        "port": port,
        "state_dir": state_dir,
        "cluster": cluster,
        "browser": browser,
        "browser_args": browser_arg,
    }
    configure_json_logs()
    _raise_descriptor_limit()
    with convert_errors(ConfigError, CatalogError, StorageStateError):
        settings, configured_key = load_config(config, os.environ, overrides), read_operator_key(os.environ)
        key = configured_key or f"wmo_{secrets.token_urlsafe(32)}"
        previous_key = read_operator_key(os.environ, "PREVIOUS_KEY")
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with (
                _open_cluster(settings) as joined_cluster,
                app.serve(settings, key, joined_cluster, previous_key) as service,
            ):
                gc.freeze()  # Excludes the long-lived startup objects from later collections.
                # Print to stdout instead of the log, which must not contain the key.
                print(f"Listening on {service.url}", flush=True)
                if configured_key is None:
                    print(f"Operator key: {key}\nConsole: {service.url}/#{key}", flush=True)
                service.telemetry.log.info("service.started", url=service.url)
                await anext(signals)
                service.telemetry.log.info("service.draining")
    if (reason := service.store.health.failure_reason) is not None:
        raise CommandError(f"The latest state of the sessions may not have been saved. {reason}")


def _raise_descriptor_limit() -> None:
    """Raise the soft limit, which is usually 1,024, since one session can have 512 proxied connections."""
    if sys.platform != "win32":
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        limit = _MAX_DESCRIPTORS if hard_limit == resource.RLIM_INFINITY else hard_limit
        with suppress(ValueError):  # macOS has a lower maximum than the hard limit that it reports.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, limit), hard_limit))


@asynccontextmanager
async def _open_cluster(config: Config) -> AsyncIterator[Cluster | None]:
    if config.cluster is None:
        yield None
        return
    cluster_secrets = read_cluster_secrets(os.environ)
    try:
        from webmcp_runtime.cluster.node import open_cluster
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{error.name} is missing. Install the cluster extra: pip install '.[cluster]'"
        ) from None
    async with open_cluster(
        config.cluster, cluster_secrets, require_durable=config.require_durable_store
    ) as cluster:
        yield cluster
