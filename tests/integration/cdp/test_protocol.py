"""Compares the source and the running browser with the contracts in ``protocols/``."""

import json
import re
import urllib.request

import msgspec
import pytest
import trio

from tests.support import ROOT
from tests.support.remote_browser import get_http_address, open_remote_browser
from webmcp_runtime.cdp import messages

GENERATIONS = ("150", "156", "next")
# The CDP type or command result that each struct decodes, for the structs that are not events.
STRUCTS = {
    "TargetInfo": "Target.TargetInfo",
    "Frame": "Page.Frame",
    "FrameTreeNode": "Page.FrameTree",
    "ExecutionContext": "Runtime.ExecutionContextDescription",
    "RemoteObject": "Runtime.RemoteObject",
    "ExceptionDetails": "Runtime.ExceptionDetails",
    "Evaluation": "Runtime.callFunctionOn",
    "BrowserTool": "WebMCP.Tool",
    "RemovedTool": "WebMCP.RemovedTool",
    "Invocation": "WebMCP.invokeTool",
    "StorageId": "DOMStorage.StorageId",
    "NetworkRequest": "Network.Request",
    "NetworkResponse": "Network.Response",
    "AuthChallenge": "Fetch.AuthChallenge",
}
TYPES = {*STRUCTS.values(), "WebMCP.Annotation"}
NON_PROTOCOL_STRUCTS = {
    "CdpStruct",
    "CdpEvent",
    "CdpMessage",
    "ErrorResponse",
    "ExecutionContextAuxData",
    "StorageChange",
    "RequestEvent",
}


def read_contract(generation):
    """Return each name in a generation's contract, both alone and as ``name.field``."""
    parts = [json.loads((ROOT / f"protocols/cdp-{part}.json").read_text()) for part in ("shared", generation)]
    return {
        entry
        for part in parts
        for name, fields in part.items()
        for entry in (name, *(f"{name}.{field}" for field in fields))
    }


def read_all_contracts():
    return set().union(*map(read_contract, GENERATIONS))


def find_names_in_source():
    source = "".join(path.read_text() for path in (ROOT / "webmcp_runtime").rglob("*.py"))
    return set(re.findall(r'"((?:[A-Z][a-z]+|DOM|CSS|IO)[A-Za-z]*\.[a-z][A-Za-z]+)"', source))


def list_decoded_fields():
    """Map each ``name.field`` that a struct decodes to whether the field is required."""
    fields = {}
    for name, struct in vars(messages).items():
        if (
            isinstance(struct, type)
            and issubclass(struct, messages.CdpStruct)
            and name not in NON_PROTOCOL_STRUCTS
        ):
            owner = getattr(struct, "method", None) or STRUCTS.get(name)
            assert owner, f"Add {name} to STRUCTS, with the CDP type that it reads."
            fields |= {f"{owner}.{f.encode_name}": f.required for f in msgspec.structs.fields(struct)}
    return fields


async def fetch_browser_protocol():
    """Return the running browser's major version, and every name and field of its protocol."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch_json(path):
        with opener.open(get_http_address(browser.endpoint) + path) as response:
            return json.load(response)

    async with open_remote_browser() as browser:
        version = await trio.to_thread.run_sync(fetch_json, "/json/version")
        protocol = await trio.to_thread.run_sync(fetch_json, "/json/protocol")
    entries = set()
    for domain in protocol["domains"]:
        for item in (item for kind in ("commands", "events", "types") for item in domain.get(kind, ())):
            name = f"{domain['domain']}.{item.get('name') or item['id']}"
            fields = (
                field for kind in ("parameters", "returns", "properties") for field in item.get(kind, ())
            )
            entries |= {name, *(f"{name}.{field['name']}" for field in fields)}
    return int(re.search(r"/(\d+)", version["Browser"])[1]), entries


def test_contracts_list_every_command_event_and_field_in_source():
    missing = sorted({*find_names_in_source(), *list_decoded_fields()} - read_all_contracts())
    assert not missing, f"Add to protocols/cdp-shared.json, or to a generation's file: {missing}"


def test_contracts_list_no_unused_name():
    unused = {name for name in read_all_contracts() if name.count(".") == 1} - find_names_in_source() - TYPES
    assert not unused, f"Remove from protocols/: {sorted(unused)}"


@pytest.mark.parametrize("generation", GENERATIONS)
def test_struct_field_missing_from_generation_is_optional(generation):
    assert {field for field, required in list_decoded_fields().items() if required} - read_contract(
        generation
    ) == set()


async def test_running_browser_implements_its_generation_contract():
    major, entries = await fetch_browser_protocol()
    generation = "next" if "WebMCP.Tool.toolId" in entries else "156" if major >= 156 else "150"
    assert read_contract(generation) - entries == set()
