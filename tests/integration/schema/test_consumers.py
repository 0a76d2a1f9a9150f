"""Declared drafts and unusable keywords in the probe, the input generator and the MCP listing."""

import json

import pytest

from tests.support.helpers import direct_only
from tests.support.mcp import connect_mcp_http, list_tools_by_page_name, open_mcp_tab
from tests.support.schema_builders import PASSWORD_PATTERN, create_pattern_schema
from webmcp_runtime.check.probe import probe_tools
from webmcp_runtime.model.definition import get_input_dialect
from webmcp_runtime.schema.generate import generate_random_inputs


@direct_only
@pytest.mark.parametrize(
    ("declaration", "draft", "is_sibling_enforced"),
    [({"$schema": "http://json-schema.org/draft-07/schema#"}, "7", False), ({}, None, True)],
)
async def test_probe_and_generated_inputs_with_reference_siblings_follow_the_declared_draft(
    runtime, site, declaration, draft, is_sibling_enforced
):
    schema = declaration | {
        "definitions": {"text": {"type": "string"}},
        "properties": {"text": {"$ref": "#/definitions/text", "maxLength": 1, "examples": ["a", "long"]}},
        "required": ["text"],
    }
    options = json.dumps({"inputSchema": schema, "annotations": {"readOnlyHint": True}})
    tab = await runtime.open_tab(site.page(f'register("read", () => 1, {options})'))
    tool = await tab.wait_for_tool("read")
    assert tool.schema_draft == draft
    [probed] = await probe_tools(tab, [tool], 10)
    assert ("text past its maxLength" in probed.accepted) == is_sibling_enforced
    inputs = generate_random_inputs(tool.input_schema, "1", 50_000, get_input_dialect(tool))
    assert ({"text": "long"} not in inputs) == is_sibling_enforced


async def test_mcp_reports_a_problem_and_lists_output_schemas_without_patterns(service, api, site):
    tenant = await api.create_tenant(site)
    outputs = "".join(
        f'register("{name}", () => ({{}}), {{outputSchema: {json.dumps(create_pattern_schema(pattern))}}});'
        for name, pattern in {"linear": "^a", "deferred": PASSWORD_PATTERN, "invalid": "("}.items()
    )
    invalid_input = f'register("save", () => 1, {{inputSchema: {json.dumps(create_pattern_schema("("))}}});'
    async with connect_mcp_http(service, tenant.credential) as client:
        tab = await open_mcp_tab(client, site.page(invalid_input + outputs))
        [problem] = [tool["problem"] for tool in tab["tools"] if "problem" in tool]
        assert "not checked" in problem and "properties.text.pattern" in problem
        tools = await list_tools_by_page_name(client)
        assert problem in tools["save"].description
        for name in ("linear", "deferred", "invalid"):
            assert "pattern" not in tools[name].output_schema["properties"]["text"]
