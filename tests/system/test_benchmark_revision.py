"""`python -m benchmarks --against` runs the exported revision's code, not the installed package."""

import subprocess
import sys

import pytest

from benchmarks.__main__ import parse_arguments, select_cases
from benchmarks.cases import CASES
from benchmarks.compare import run_case
from benchmarks.process import start_worker
from benchmarks.revision import RevisionError, export_revision

# A worker with the module path and the protocol keys of release 0.1.0.
LEGACY_WORKER = """
import json, sys
from hashlib import sha256

WORKLOADS = {"signatures": None, "recovery": None}

if __name__ == "__main__":
    job = json.loads(input())
    digests = [sha256(text.replace(job["serial_mark"], "0").encode()).hexdigest() for text in job["templates"]]
    print(json.dumps({"proof": sha256("".join(digests).encode()).hexdigest()}), flush=True)
    for _ in sys.stdin:
        print(json.dumps({"value": 7, "cpu": 0.5}), flush=True)
"""


@pytest.fixture
def repository(tmp_path):
    """A repository whose commit and working tree have different versions of `webmcp_runtime`."""
    module = tmp_path / "webmcp_runtime.py"
    module.write_text("VERSION = 1")
    (tmp_path / "benchmarks/sides").mkdir(parents=True)
    (tmp_path / "benchmarks/__init__.py").touch()
    (tmp_path / "benchmarks/sides/ours.py").write_text(LEGACY_WORKER)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message=Add version 1"]):
        subprocess.run([*git, *arguments], cwd=tmp_path, capture_output=True, check=True)
    module.write_text("VERSION = 2")
    return tmp_path


@pytest.fixture
def revision(repository):
    with export_revision("HEAD", repository) as revision:
        yield revision


def test_worker_in_exported_revision_imports_committed_module(repository):
    command = [sys.executable, "-c", "import webmcp_runtime; input(); print(webmcp_runtime.VERSION)"]
    with (
        export_revision("HEAD", repository) as revision,
        start_worker("worker", command, revision.directory) as worker,
    ):
        assert worker.send_request(None) == 1
    assert not revision.directory.exists()


def test_export_of_unknown_revision_raises_error_with_its_name(repository):
    with (
        pytest.raises(RevisionError, match="no-such-revision"),
        export_revision("no-such-revision", repository),
    ):
        pass


def test_export_with_untracked_node_modules_links_them_and_does_not_delete_them(repository):
    (repository / "node_modules/package").mkdir(parents=True)
    with export_revision("HEAD", repository) as revision:
        assert (revision.directory / "node_modules/package").is_dir()
    assert (repository / "node_modules/package").is_dir()


def test_export_provides_node_at_path_of_first_release(revision):
    command = [revision.directory / "benchmarks/node_modules/.bin/node", "--print", "1 + 1"]
    assert subprocess.check_output(command, text=True).strip() == "2"


def test_case_against_legacy_worker_converts_job_and_responses(revision):
    case = CASES["signature-4"].with_peer(revision.peer_name, 0.95)
    [comparison], _ = run_case(case, seconds=0.01, round_count=2, revision=revision)
    assert [(sample.value, sample.cpu_seconds) for sample in comparison.peer_samples] == [(7, 0.5)] * 2
    assert comparison.ratio == 7 / comparison.runtime_median


def test_all_flag_selects_supported_cases_with_given_target(revision, capsys):
    cases = select_cases(parse_arguments(["--against=HEAD", "--all", "--target=0.95"]), revision)
    assert [case.name for case in cases] == [
        "signature-4",
        "signature-40",
        "recover-renderer",
        "recover-browser",
    ]
    assert all(case.targets == {"git:HEAD": 0.95} for case in cases)
    assert "Skipping flow" in capsys.readouterr().err


def test_named_case_that_revision_cannot_run_raises_error(revision):
    with pytest.raises(RevisionError, match="cannot run flow"):
        select_cases(parse_arguments(["--against=HEAD", "flow"]), revision)
