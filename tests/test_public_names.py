"""The documented names of release 0.1.0 still exist. Each check is of a subset, so additions pass."""

import annotationlib
import inspect
import operator
import re
import subprocess

import pytest

import webmcp_runtime
import webmcp_runtime.load
from tests.site import BROWSER_ARGS
from tests.test_stored_formats import COMMAND, OPERATOR_KEY, read_json, run_service
from webmcp_runtime import Script, connect_runtime, define_web_tool, open_runtime, web_tool

EXPECTED = read_json("public-names.json")


@pytest.fixture(scope="module")
def client():
    with run_service() as client:
        yield client


def list_missing_attributes(instance, class_name):
    return [name for name in EXPECTED["attributes"][class_name].split() if not hasattr(instance, name)]


def list_field_paths(schema, document, prefix="", visited=()):
    """Yield the dotted path of each property in an OpenAPI `schema`, at any depth."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if name not in visited:
            yield from list_field_paths(
                document["components"]["schemas"][name], document, prefix, (*visited, name)
            )
    for name, child in schema.get("properties", {}).items():
        yield prefix + name
        yield from list_field_paths(child, document, f"{prefix}{name}.", visited)
    for child in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        if isinstance(child, dict):
            yield from list_field_paths(child, document, prefix, visited)


def describe_operations(document):
    """Map each operationId to its route, roles, parameters and fields."""
    operations = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            names = {f"{method.upper()}:{path}", *(f"role:{role}" for role in operation.get("x-roles", ()))}
            names |= {f"{entry['in']}:{entry['name']}" for entry in operation.get("parameters", ())}
            for label, message in {
                "body": operation.get("requestBody", {}),
                **operation["responses"],
            }.items():
                schema = message.get("content", {}).get("application/json", {}).get("schema", {})
                names |= {label, *list_field_paths(schema, document, f"{label}:")}
            operations[operation["operationId"]] = names
    return operations


@pytest.mark.parametrize("module", [webmcp_runtime, webmcp_runtime.load], ids=lambda module: module.__name__)
def test_exports_include_0_1_0_names(module):
    expected = set(EXPECTED["exports"][module.__name__].split())
    assert expected - set(module.__all__) == set()
    assert [name for name in expected if not hasattr(module, name)] == []


def test_signatures_accept_0_1_0_parameters():
    """In the fixture, names before `*` are positional or keyword, and a trailing `=` marks an optional one."""
    for path, expected in EXPECTED["signatures"].items():
        function = operator.attrgetter(path)(webmcp_runtime)
        signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
        parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "self"]
        positional = [
            parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        ]
        expected_positional = expected.partition("*")[0].replace("=", "").split()
        assert positional[: len(expected_positional)] == expected_positional, path
        names = expected.replace("*", "").split()
        has_options = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        assert has_options or {name.rstrip("=") for name in names} <= signature.parameters.keys(), path
        required = {
            parameter.name
            for parameter in parameters
            if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
        }
        assert required <= set(names), path


def test_value_classes_have_0_1_0_fields():
    for path, expected in EXPECTED["fields"].items():
        value_class = operator.attrgetter(path)(webmcp_runtime)
        actual = {*dir(value_class), *getattr(value_class, "__dataclass_fields__", ())}
        assert set(expected.split()) - actual == set(), path


def test_tool_definitions_accept_0_1_0_options():
    options = dict.fromkeys(
        ["read_only", "destructive", "repeatable", "external", "safe_response"], False
    ) | {
        "id": "tool",
        "description": "A tool.",
        "title": "Tool",
        "output_schema": {"type": "object"},
        "target": "button",
        "fields": {},
        "fill": Script("() => {}"),
        "require_confirmation": True,
        "match": "*",
        "exposed_to": ["https://partner.example"],
        "annotations": {},
        "consequential": True,
    }
    defined = define_web_tool(input_schema={"type": "object"}, execute=Script("() => ({})"), **options)
    decorated = web_tool(**options)(lambda: {"ok": True})
    for tool in (defined, decorated):
        assert [name for name in options if not hasattr(tool, name)] == []
        assert list_missing_attributes(tool, "WebTool") == []


def test_errors_have_0_1_0_fields():
    error = webmcp_runtime.WebToolError("failed", "Out of stock.")
    assert list_missing_attributes(error, "WebToolError") == []
    assert error.to_json().keys() >= {"code", "message", "retryable", "may_have_run"}
    assert issubclass(webmcp_runtime.WebToolInputError, webmcp_runtime.WebToolError)
    assert issubclass(webmcp_runtime.ConfirmationUnavailableError, webmcp_runtime.WebToolError)


async def test_local_objects_have_0_1_0_members_and_session_options(tmp_path):
    options = dict.fromkeys(["storage_state", "header_origins", "proxy", "user_agent", "viewport"]) | {
        "headers": {},
        "block": ["font"],
        "dialogs": "accept",
        "popups": 1,
        "downloads": tmp_path,
        "idle_timeout": 600,
        "lifetime": 600,
        "movable": True,
    }
    async with open_runtime(browser_args=BROWSER_ARGS) as runtime:
        tab = await runtime.open_tab("about:blank", **options)
        assert list_missing_attributes(runtime, "Runtime") == []
        assert list_missing_attributes(await runtime.open_session(**options), "Session") == []
        assert list_missing_attributes(tab, "Tab") == []


async def test_remote_session_has_0_1_0_members(client):
    async with connect_runtime(str(client.base_url), OPERATOR_KEY) as runtime:
        assert list_missing_attributes(await runtime.open_session(), "remote Session") == []


@pytest.mark.parametrize("command", EXPECTED["commands"])
def test_command_help_lists_0_1_0_flags(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    help_text = subprocess.check_output([*COMMAND, command, "--help"], text=True)
    assert (
        set(EXPECTED["commands"][command].split()) - set(re.findall(r"--?[a-z][a-z-]*", help_text)) == set()
    )


def test_openapi_has_0_1_0_operations_and_fields(client):
    actual = describe_operations(client.get("/openapi.json").json())
    for operation_id, expected in EXPECTED["operations"].items():
        assert set(expected.split()) - actual.get(operation_id, set()) == set(), operation_id


@pytest.mark.parametrize("path", ["/", "/view", "/healthz", "/readyz"])
def test_route_outside_openapi_responds(path, client):
    assert client.get(path).status_code == 200


def test_metrics_include_0_1_0_names(client):
    actual = re.findall(r"^# TYPE (\S+)", client.get("/metrics").text, re.MULTILINE)
    assert set(EXPECTED["metrics"].split()) - set(actual) == set()
