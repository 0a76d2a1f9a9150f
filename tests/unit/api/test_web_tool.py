"""`WebTool` without a page: definition, parsing and execution."""

import dataclasses
import re
import subprocess
import sys
import threading
from typing import Annotated, TypedDict

import msgspec
import pydantic
import pytest
import trio

from tests.support.defined_tools import (
    Query,
    define_tool,
)
from tests.support.helpers import (
    capture_error,
    summarize_error,
)
from tests.support.schema_builders import (
    PASSWORD_PATTERN,
    create_pattern_schema,
)
from webmcp_runtime import (
    Script,
    WebTool,
    WebToolContext,
    WebToolInputError,
    web_tool_signature,
)
from webmcp_runtime.api.catalog_file import ToolEntry
from webmcp_runtime.api.web_tool import ToolOptions


def return_input(input, ctx):
    return input


class LineStruct(msgspec.Struct):
    sku: str
    count: Annotated[int, msgspec.Meta(ge=1)] = 1


@dataclasses.dataclass
class LineData:
    sku: str
    count: int = 1


class LineDict(TypedDict):
    sku: str
    count: int


class LineModel(pydantic.BaseModel):
    sku: str
    count: int = 1


class Tree(msgspec.Struct):
    point: tuple[int, int]
    lines: list[LineStruct] = []
    children: list[Tree] = []


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        *[({"id": id}, "1 to 128") for id in ("", "a b", "é", "a\n", "x" * 129, 7)],
        ({"description": ""}, "description"),
        ({"input_schema": {"type": "string"}}, "describe an object"),
        ({"input_schema": list[int]}, "describe an object"),
        ({"input_schema": [1]}, "a type or a JSON Schema"),
        ({"input_schema": {"properties": {"a": {"pattern": "("}}}}, "cannot be used"),
        ({"execute": "() => 1"}, "function or a Script"),
        ({"readonly": True}, "unexpected keyword argument 'readonly'"),
        ({"fields": {"a": True}}, "fields"),
        ({"match": "orders"}, "starts with '/'"),
        ({"exposed_to": ["*"]}, "not an origin"),
        ({"exposed_to": ["http://shop.example"]}, "only https and local"),
    ],
)
def test_definition_with_invalid_option_raises_type_error_with_cause(options, expected_message):
    with pytest.raises(TypeError, match=expected_message):
        define_tool(**options)


def test_tool_is_frozen_and_copies_its_schema():
    schema = {"properties": {"a": {}}}
    tool = define_tool(id="x" * 128, input_schema=schema, title="T", read_only=True)
    schema["properties"].clear()
    tool.json_schema.clear()
    assert (tool.kind, tool.title, tool.read_only, tool.destructive) == ("web-tool", "T", True, None)
    assert tool.json_schema == {"properties": {"a": {}}, "type": "object"}
    with pytest.raises(AttributeError, match="cannot assign"):
        tool.title = "other"


def test_tool_exposes_options_as_attributes():
    options = {"target": "#a", "fields": {"a": False}, "fill": print, "match": "/a", "output_schema": Query}
    options |= {"input_schema": Query, "require_confirmation": True, "external": True, "description": "D"}
    tool = define_tool(**options)
    assert {name: getattr(tool, name) for name in options} == options
    assert "$schema" not in tool.json_schema


@pytest.mark.parametrize("input_type", [LineStruct, LineData, LineDict, LineModel])
async def test_python_type_provides_schema_and_typed_input(input_type):
    tool = define_tool(input_schema=input_type, execute=return_input)
    assert tool.json_schema["type"] == "object" and list(tool.json_schema["properties"]) in (
        ["sku", "count"],
        ["count", "sku"],
    )
    assert (
        await tool.run({"sku": "a", "count": 2})
        == await tool.parse(input_type(sku="a", count=2))
        == input_type(sku="a", count=2)
    )
    with pytest.raises(WebToolInputError) as caught:
        await tool.parse({"count": "many"})
    assert caught.value.message.startswith("Invalid input for ping: ")
    assert "sku: is required" in caught.value.message and "count: " in caught.value.message


async def test_nested_and_recursive_types_produce_draft_7_schema():
    tool = define_tool(input_schema=Tree)
    text = web_tool_signature(tool)
    assert "#/definitions/Tree" in text and "$defs" not in text and "prefixItems" not in text
    assert (await tool.parse({"point": [1, 2], "children": [{"point": [3, 4]}]})).children == [Tree((3, 4))]
    invalid = {"point": [1, 2], "children": [{"point": [1, 2], "lines": [{"sku": "a", "count": 0}]}]}
    assert "children.0.lines.0.count: " in (await capture_error(tool.parse(invalid))).message


async def test_parse_with_failing_type_validator_raises_input_error():
    class Even(pydantic.BaseModel):
        n: Annotated[int, pydantic.AfterValidator(lambda n: n if n % 2 == 0 else int("odd"))]

    assert (await capture_error(define_tool(input_schema=Even).parse({"n": 1}))).message.startswith(
        "Invalid input for ping: n: "
    )


async def test_parse_enforces_json_schema_and_treats_none_as_empty_object():
    assert await define_tool().parse(None) == await define_tool(execute=return_input).run() == {}
    assert (
        await capture_error(define_tool(input_schema={"required": ["a"]}).run({}))
    ).code == "invalid_input"


async def test_parse_with_several_invalid_fields_joins_their_errors():
    schema = {"properties": {"a": {"properties": {"b": {"type": "string"}}}}, "required": ["c"]}
    message = (await capture_error(define_tool(input_schema=schema).parse({"a": {"b": 1}}))).message
    errors = message.removeprefix("Invalid input for ping: ").split("; ")
    assert sorted(error.partition(": ")[0] for error in errors) == ["a.b", "c"]


async def test_run_with_deferred_pattern_validates_input_and_output():
    schema = create_pattern_schema(PASSWORD_PATTERN)
    tool = define_tool(
        input_schema=schema, output_schema=schema, execute=lambda input, _: {"text": input["text"][1:]}
    )
    assert await tool.run({"text": "xAbc1"}) == {"text": "Abc1"}
    assert summarize_error(await capture_error(tool.parse({"text": "abc1"}))) == ("invalid_input", False)
    with pytest.warns(UserWarning, match=r"output\.text: the value does not match"):
        await tool.run({"text": "Abcd1"})


async def test_execute_awaits_coroutines_and_runs_sync_function_in_thread():
    async def read_context(input, ctx):
        await trio.lowlevel.checkpoint()
        return ctx.source, ctx.tool_call_id

    assert await define_tool(execute=read_context).run() == ("test", None)
    ctx = WebToolContext(source="chat", tool_call_id="c1")
    assert await define_tool(execute=lambda input, ctx: read_context(input, ctx)).execute({}, ctx) == (
        "chat",
        "c1",
    )
    assert await define_tool(execute=lambda *_: threading.get_ident()).run() != threading.get_ident()
    assert "needs a page" in (await capture_error(define_tool(execute=Script("() => 1")).run())).message


async def test_run_applies_defaults_and_skips_target_fill_and_confirmation():
    calls = []
    options = {"target": calls.append, "fill": calls.append, "require_confirmation": True}
    tool = define_tool(execute=lambda input, ctx: input, input_schema=Query, **options)
    assert (await tool.run({"q": "a"}), calls) == (Query("a", 5), [])


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (LineStruct, LineStruct("a"), {"sku": 1}),
        ({"type": "string"}, "a", 1),
        (list[LineData], [LineData("a")], [1]),
    ],
)
async def test_run_with_output_mismatch_warns_and_returns_output(schema, valid, invalid):
    assert await define_tool(output_schema=schema, execute=lambda *_: valid).run() == valid
    with pytest.warns(UserWarning, match="output of ping does not match"):
        assert await define_tool(output_schema=schema, execute=lambda *_: invalid).run() == invalid


def test_mypy_infers_input_and_output_types(tmp_path):
    program = tmp_path / "program.py"
    program.write_text("""
import msgspec
from webmcp_runtime import Tab, WebToolContext, connect_runtime, define_web_tool, web_tool
class Line(msgspec.Struct):
    sku: str
@web_tool(read_only=True)
async def decorated(line: Line, ctx: WebToolContext) -> int:
    return len(ctx.tab.url)
defined = define_web_tool(id="a", description="d", input_schema=Line, execute=lambda line, ctx: line.sku)
async def main(tab: Tab) -> None:
    reveal_type(await decorated.run({}))
    reveal_type(await defined.invoke(Line("a"), tab=tab))
    reveal_type(await defined.parse({}))
    await defined.invoke(3, tab=tab)
    async with connect_runtime("url") as runtime:
        await (await runtime.open_tab()).call("a", idempotency_key="1")
        await main(runtime.tabs[0])
""")
    output = subprocess.run(
        [sys.executable, "-m", "mypy", program], capture_output=True, text=True, check=False
    ).stdout
    assert re.findall(r'Revealed type is "(?:builtins\.)?(.*)"', output) == ["int", "str", "program.Line"], (
        output
    )
    assert output.count("error:") == 1 and "arg-type" in output, output


def test_option_declarations_have_the_same_fields():
    options = {"id", "description", "input_schema", "execute", *ToolOptions.__optional_keys__}
    tool_fields = {field.name for field in dataclasses.fields(WebTool) if field.init}
    assert set(ToolEntry.__struct_fields__) == options
    assert tool_fields == options - {"execute"} | {"handler"}


def test_definition_with_several_invalid_options_names_each_value():
    with pytest.raises(
        TypeError, match=r"title must be a string, got 1; read_only must be a bool, got 'yes'"
    ):
        define_tool(title=1, read_only="yes")
