"""Exports another git revision of this project, so that its runtime can be the peer.

The revision runs its own worker, because a worker imports internal modules of the runtime. The jobs
and the fixture servers come from this checkout, so both clients run the same workload.
"""

import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.process import NODE, PROJECT_DIRECTORY, WorkerError, start_worker

DEFAULT_CASE_NAMES = ("fleet", "single", "backlog")
DEFAULT_TARGET_RATIO = 0.9
WORKER_MODULE = "benchmarks.clients.runtime"

# The worker of release 0.1.0 and of the commits that follow it, up to the creation of `clients/`.
_LEGACY_WORKER_MODULE = "benchmarks.sides.ours"
_LEGACY_JOB_KEYS = {
    "batch_size": "backlog",
    "callers_per_tool": "callers",
    "failed_process": "victim",
    "interface": "via",
    "pause_seconds": "pause",
    "result_kind": "answer",
    "serial_placeholder": "serial_mark",
    "signatures": "texts",
    "tab_count": "tabs",
    "tool_names": "names",
    "uses_python_tools": "python",
}
_CURRENT_RESPONSE_KEYS = {"proof": "checksum", "cpu": "cpu_seconds"}


class RevisionError(Exception):
    """The revision cannot be exported, or cannot run the requested benchmark case."""


@dataclass(frozen=True)
class Revision:
    peer_name: str
    directory: Path

    @property
    def has_legacy_worker(self) -> bool:
        return (self.directory / "benchmarks" / "sides" / "ours.py").exists()

    @property
    def worker_module(self) -> str:
        return _LEGACY_WORKER_MODULE if self.has_legacy_worker else WORKER_MODULE

    def list_workloads(self) -> list[str]:
        """Return the names of the workloads that the revision's worker implements."""
        script = f"import json, {self.worker_module} as worker; print(json.dumps(list(worker.WORKLOADS)))"
        try:
            with start_worker(self.peer_name, [sys.executable, "-c", script], self.directory) as process:
                return list(process.read_response())
        except WorkerError as error:
            raise RevisionError(f"Cannot import {self.worker_module}: {error}") from None

    def convert_job(self, job: dict[str, Any]) -> dict[str, Any]:
        """Return `job` with the keys that the revision's worker reads."""
        return _rename_keys(job, _LEGACY_JOB_KEYS) if self.has_legacy_worker else job

    def convert_response(self, response: dict[str, Any]) -> dict[str, Any]:
        """Return a `response` of the revision's worker with the keys that this checkout reads."""
        return _rename_keys(response, _CURRENT_RESPONSE_KEYS) if self.has_legacy_worker else response


def _rename_keys(message: dict[str, Any], new_keys: dict[str, str]) -> dict[str, Any]:
    return {new_keys.get(key, key): value for key, value in message.items()}


def _link_node_dependencies(export_directory: Path, repository: Path) -> None:
    """Link the Node.js packages and executable, which git does not track, into `export_directory`."""
    if (packages := repository / "node_modules").exists():
        (export_directory / "node_modules").symlink_to(packages.resolve())
    if node_path := shutil.which(NODE):
        # Release 0.1.0 installed Node.js as a package, and runs its HTTP and MCP clients from this path.
        link = export_directory / "benchmarks" / "node_modules" / ".bin" / "node"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(node_path)


@contextmanager
def export_revision(name: str, repository: Path = PROJECT_DIRECTORY) -> Iterator[Revision]:
    """Extract the tree of revision `name` to a temporary directory, and link `node_modules` into it."""
    command = ["git", "archive", "--format=tar", "--end-of-options", name]
    archive = subprocess.run(command, cwd=repository, capture_output=True, check=False)
    if archive.returncode:
        raise RevisionError(f"Cannot export revision {name!r}: {archive.stderr.decode().strip()}")
    with TemporaryDirectory(prefix="webmcp-revision-") as directory:
        with tarfile.open(fileobj=BytesIO(archive.stdout)) as tree:
            tree.extractall(directory, filter="data")
        _link_node_dependencies(Path(directory), repository)
        yield Revision(f"git:{name}", Path(directory))
