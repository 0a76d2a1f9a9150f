"""The snapshot schema and the documented lint rules match the source."""

import json
import re

import msgspec

from tests.support import ROOT
from webmcp_runtime.check.lint import RULE_SEVERITIES
from webmcp_runtime.check.snapshot import ToolSnapshot


def test_published_snapshot_schema_matches_struct():
    published = json.loads((ROOT / "protocols/snapshot.schema.json").read_bytes())
    assert published == msgspec.json.schema(ToolSnapshot), "Run: python -m scripts.generate_protocols"


def test_documented_lint_rules_match_rule_severities():
    manual = (ROOT / "docs/check.md").read_text("utf-8")
    assert dict(re.findall(r"^\| `([\w-]+)` \| (error|warning) ", manual, re.M)) == RULE_SEVERITIES
