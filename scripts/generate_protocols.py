"""Writes the files in ``protocols/`` that are derived from the source. Tests check that they are current."""

import json
from pathlib import Path
from typing import Any

import msgspec

from webmcp_runtime.api.catalog_file import CatalogFile
from webmcp_runtime.check.snapshot import ToolSnapshot
from webmcp_runtime.load import Report, Scenario
from webmcp_runtime.service.transports.openapi import build_openapi_document

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "protocols"


def build_scenario_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Scenario)
    del schema["$defs"]["Journey"]["properties"]["run"]  # Only a Python scenario can have a function.
    return schema


def write_json(name: str, document: object, *, indent: int = 2) -> None:
    text = json.dumps(msgspec.to_builtins(document), indent=indent)
    (OUTPUT_DIRECTORY / name).write_text(f"{text}\n", "utf-8")


if __name__ == "__main__":
    write_json("openapi.json", build_openapi_document(), indent=1)
    write_json("catalog.schema.json", msgspec.json.schema(CatalogFile))
    write_json("scenario.schema.json", build_scenario_schema())
    write_json("load-report.schema.json", msgspec.json.schema(Report))
    write_json("snapshot.schema.json", msgspec.json.schema(ToolSnapshot))
