"""deploy/webmcp-runtime.service, checked by systemd without being started."""

import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

UNIT_PATH = ROOT / "deploy" / "webmcp-runtime.service"


def test_systemd_analyze_reports_no_problem_in_unit(tmp_path):
    # systemd-analyze requires the unit's program to exist.
    unit_path = tmp_path / UNIT_PATH.name
    unit_path.write_text(UNIT_PATH.read_text().replace("/opt/webmcp/bin", str(Path(sys.executable).parent)))
    process = subprocess.run(["systemd-analyze", "verify", unit_path], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert UNIT_PATH.name not in process.stderr  # An unknown key or an invalid value is only a warning.
