"""The official clients with unusual schemas, large results and long calls."""

import json
from functools import partial

import jsonschema
import pytest
import trio

from tests.support import ROOT
from tests.support.mcp import (
    PAGE_SCRIPT,
    REVISION_2025,
    REVISION_2026,
    REVISIONS,
    build_mcp_command,
    connect_mcp_http,
    connect_mcp_stdio,
    list_tools_by_page_name,
)
from tests.support.service import OPERATOR_KEY

NUMBER, STRING = {"type": "number"}, {"type": "string"}
# The schema of a property, a valid value, and an invalid value.
PROPERTY_CASES = {
    "escaped_hyphen": ({"pattern": r"^\d{3}\-\d{4}$"}, "555-0100", "5550100"),
    "property_escape": (STRING | {"pattern": r"^\p{L}+$"}, "Zoë", "42"),
    "named_group": ({"pattern": r"^(?<year>\d{4})$"}, "2027", "27"),
    "class_range": ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a b"),
    "invalid_pattern": (STRING | {"pattern": "("}, "a", 1),
    "negated_pattern": ({"not": {"pattern": r"\-"}}, "a", "a-b"),
    "pattern_properties": ({"patternProperties": {r"^x\-": NUMBER}, "additionalProperties": False}, {"x-a": 1}, {"y": 1}),
    "untyped_nullable": ({"nullable": True, "minimum": 0}, None, -1),
    "draft_4_bound": (NUMBER | {"minimum": 0, "exclusiveMinimum": True}, 1, 0),
    "draft_7_tuple": ({"items": [STRING, NUMBER], "additionalItems": False}, ["a", 1], [1, "a"]),
    "draft_2020_tuple": ({"prefixItems": [STRING], "items": NUMBER}, ["a", 1], ["a", "b"]),
    "format": (STRING | {"format": "date-time"}, "2027-01-08 16:00", 1),
    "decimal_multiple": (NUMBER | {"multipleOf": 0.01}, 19.99, 19.995),
    "boolean_required": (STRING | {"required": True, "id": "label", "$async": True}, "a", 1),
    "remote_reference": (STRING | {"$ref": "https://schemas.invalid/a.json"}, "a", 1),
    "recursive_reference": ({"items": {"$ref": "#/properties/value"}, "type": "array"}, [[]], [1]),
    "empty_enum": ({"anyOf": [{"enum": []}, STRING]}, "a", 1),
    "inherited_name": ({"properties": {"constructor": STRING}}, {}, {"constructor": 1}),
    "invalid_header": (NUMBER | {"x-mcp-header": "not a token"}, 1, "a"),
}  # fmt: skip
OBJECT_CASES = {
    name: ({"type": "object", "properties": {"value": schema}}, {"value": valid}, {"value": invalid})
    for name, (schema, valid, invalid) in PROPERTY_CASES.items()
} | {
    "root_union": (
        {
            "type": "object",
            "oneOf": [{"properties": {"id": NUMBER}, "required": ["id"]}, {"required": ["name"]}],
        },
        {"id": 1},
        {"id": 1, "name": "a"},
    ),
    "root_reference": (
        {"$ref": "#/definitions/a", "definitions": {"a": {"properties": {"id": NUMBER}, "required": ["id"]}}},
        {"id": 1},
        {},
    ),
    "draft_4_dialect": (
        {"$schema": "http://json-schema.org/draft-04/schema#", "type": "object", "required": ["id"]},
        {"id": 1},
        {},
    ),
}
NULLABLE_SCHEMA = {"type": "object", "properties": {"value": STRING | {"nullable": True}}}
SCHEMA_SCRIPT = f"""
for (const [name, [schema]] of Object.entries({json.dumps(OBJECT_CASES)}))
  register(name, input => input, {{inputSchema: schema, outputSchema: schema}});
register("typed_nullable", () => ({{value: null}}), {{outputSchema: {json.dumps(NULLABLE_SCHEMA)}}});
"""
PROGRESS_SCRIPT = PAGE_SCRIPT + 'register("release_barrier", ({barrier}) => releaseBarrier(barrier));'
LARGE_LENGTH = int(5.5 * 2**20)


async def run_typescript_calls(revision, server, calls):
    argument = json.dumps({"revision": revision, "calls": calls, **server})
    command = ["node", ROOT / "tests/support/mcp_calls.mjs", argument]
    output = json.loads((await trio.run_process(command, capture_stdout=True)).stdout)
    return output["tools"], output["results"]


def build_stdio_server(url):
    program, *args = build_mcp_command(url)
    return {"command": program, "args": args}


async def check_schemas_and_progress(revision, typescript_server, connect_python_client):
    calls = [("typed_nullable", {})]
    expected_outcomes = [{"value": None}]
    for name, (_, valid, invalid) in OBJECT_CASES.items():
        calls += [(name, valid), (name, invalid)]
        expected_outcomes += [valid, "invalid_input"]

    def check_results(results):
        outcomes = [
            result["_meta"]["webmcp-runtime/error"]["code"]
            if result.get("isError")
            else result["structuredContent"]
            for result in results
        ]
        assert list(zip(calls, outcomes, strict=True)) == list(zip(calls, expected_outcomes, strict=True))

    async def check_typescript_client():
        long_call = ("wait_for_barrier", {"barrier": "typescript"})
        _, results = await run_typescript_calls(revision, typescript_server, [*calls, long_call])
        assert results.pop()["content"][0]["text"] == "typescript"
        check_results(results)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(check_typescript_client)
        async with connect_python_client(revision) as client:
            tools = await list_tools_by_page_name(client)
            for name, (schema, valid, _) in OBJECT_CASES.items():
                assert tools[name].input_schema.keys().isdisjoint({"oneOf", "anyOf", "allOf", "$ref"})
                jsonschema.validate(valid, tools[name].input_schema)
                assert (tools[name].output_schema is not None) == ("type" in schema)
            results = [await client.call_tool(tools[name].name, input) for name, input in calls]
            check_results([result.model_dump(by_alias=True) for result in results])


@pytest.mark.parametrize("revision", REVISIONS)
async def test_clients_over_http_call_unusual_schemas_and_receive_progress(service, api, site, revision):
    await api.open_session(site.page(SCHEMA_SCRIPT + PROGRESS_SCRIPT))
    server = {"url": f"{service.url}/mcp", "key": OPERATOR_KEY}
    await check_schemas_and_progress(revision, server, partial(connect_mcp_http, service, OPERATOR_KEY))


async def test_clients_over_stdio_call_unusual_schemas_and_receive_progress(site):
    url = site.page(SCHEMA_SCRIPT + PROGRESS_SCRIPT)
    await check_schemas_and_progress(
        REVISION_2026, build_stdio_server(url), partial(connect_mcp_stdio, [url])
    )


# The SDK's client leaves its own generators open when a response is an event stream.
@pytest.mark.filterwarnings("ignore:Async generator 'http:ResourceWarning")
async def test_call_that_waits_for_approval_reports_it_as_progress(service, api, site):
    tenant = await api.create_tenant(site)
    url = site.page('register("buy", () => "bought", {annotations: {consequentialHint: true}})')
    session, _ = await tenant.open_session(url)
    send_channel, messages = trio.open_memory_channel(100)

    async def record_message(progress, total, message):
        await send_channel.send(message)

    async def approve_after_progress():
        assert await messages.receive() == "Waiting for the user to approve the call."
        path = f"/v1/sessions/{session['id']}/approvals"
        [approval] = (await api.fetch_json("GET", path))["approvals"]
        await api.fetch_json("POST", f"{path}/{approval['id']}", {"approve": True})

    async with connect_mcp_http(service, session["agent_token"]) as client, trio.open_nursery() as nursery:
        nursery.start_soon(approve_after_progress)
        assert (await client.call_tool("buy", progress_callback=record_message)).content[0].text == "bought"


async def test_large_result_on_stdio_is_sent_once_or_rejected_and_connection_stays_open(site):
    url = site.page("""const createObject = ({length, character = "x"}) => ({text: character.repeat(length)});
        register("untyped", createObject); register("typed", createObject, {outputSchema: {type: "object"}})""")
    calls = [
        ("untyped", {"length": LARGE_LENGTH}),
        ("typed", {"length": LARGE_LENGTH}),
        ("untyped", {"length": 3 * 2**20, "character": '"'}),  # Text escapes each quote twice.
        ("typed", {"length": 2 * LARGE_LENGTH}),
        ("typed", {"length": 1}),
    ]
    _, results = await run_typescript_calls(REVISION_2025, build_stdio_server(url), calls)
    untyped, typed, escaped, oversized, small = results
    assert untyped["content"][0]["text"] == LARGE_LENGTH + len('{"text":""}')
    assert typed["structuredContent"] == {"text": LARGE_LENGTH}
    assert escaped["structuredContent"] == {"text": 3 * 2**20}
    error = oversized["_meta"]["webmcp-runtime/error"]
    assert error["may_have_run"] and "exceeds the limit" in error["message"]
    assert small["structuredContent"] == {"text": "x"}
