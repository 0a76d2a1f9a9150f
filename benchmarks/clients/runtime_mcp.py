"""The runtime's `mcp` command, which is driven by the same MCP client as its peer."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.clients.worker import JobConfig, Workload, delegate_job
from benchmarks.process import CLIENTS_DIRECTORY, NODE, start_worker


@asynccontextmanager
async def open_mcp_workload(job: JobConfig) -> AsyncIterator[Workload]:
    with start_worker("The MCP client", [NODE, CLIENTS_DIRECTORY / "mcp.js"]) as worker:
        yield delegate_job(worker, job | {"python_path": sys.executable})
