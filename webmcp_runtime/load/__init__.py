"""Load testing for a site's tools: define a `Scenario`, and pass it to `run_load` with an open runtime."""

from webmcp_runtime.load.errors import LoadError, ScenarioError
from webmcp_runtime.load.execution.user import User
from webmcp_runtime.load.report.model import Report, read_report
from webmcp_runtime.load.runner import run_load
from webmcp_runtime.load.scenario.file import read_scenario
from webmcp_runtime.load.scenario.model import Data, Expect, Journey, Load, Scenario, Search, Stage, Step
from webmcp_runtime.load.scenario.plan import Plan, prepare

__all__ = [
    "Data",
    "Expect",
    "Journey",
    "Load",
    "LoadError",
    "Plan",
    "Report",
    "Scenario",
    "ScenarioError",
    "Search",
    "Stage",
    "Step",
    "User",
    "prepare",
    "read_report",
    "read_scenario",
    "run_load",
]
