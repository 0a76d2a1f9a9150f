"""The OpenAPI document, generated from the operations' request and response types."""

import inspect
import re
from typing import Any

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.events import Event
from webmcp_runtime.service.auth.principal import ALL_ROLES
from webmcp_runtime.service.core.context import OPERATIONS, Operation
from webmcp_runtime.service.operations.dispatch import MAX_KEY_LENGTH

_REF_TEMPLATE = "#/components/schemas/{name}"


def build_openapi_document() -> dict[str, Any]:
    operations = OPERATIONS.values()
    types = [type_ for operation in operations for type_ in (operation.request_type, operation.response_type)]
    types += [wire.FailureResponse, wire.DetachedCall, wire.Subscribe, Event]
    references, components = msgspec.json.schema_components(types, ref_template=_REF_TEMPLATE)
    schemas = dict(zip(types, references, strict=True))
    request_types = {wire.Subscribe, *(operation.request_type for operation in operations)}
    request_schemas = {type_: components.pop(type_.__name__) for type_ in request_types}
    error_response = _describe_json_response("An error.", schemas[wire.FailureResponse])
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        description = _describe_operation(operation, request_schemas[operation.request_type], schemas)
        paths.setdefault(operation.path, {})[operation.method.lower()] = description
    stream_response = {
        "description": "One event per message.",
        "content": {"text/event-stream": {"schema": {"type": "string"}}},
    }
    paths["/v1/events"] = {
        "get": {
            "operationId": "events.subscribe",
            "summary": "Subscribe to the events of a tab, a session, or all accessible sessions.",
            "x-roles": list(ALL_ROLES),
            "parameters": _describe_parameters("query", request_schemas[wire.Subscribe]["properties"]),
            "responses": {"200": stream_response, "default": error_response},
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "webmcp-runtime", "version": "1"},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": components,
        },
    }


def _describe_operation(
    operation: Operation, request: dict[str, Any], schemas: dict[Any, Any]
) -> dict[str, Any]:
    fields = dict(request["properties"])
    path_fields = {name: fields.pop(name) for name in re.findall(r"{(\w+)}", operation.path)}
    parameters = _describe_parameters("path", path_fields)
    description: dict[str, Any] = {
        "operationId": operation.name,
        "summary": inspect.getdoc(operation.handler),
        "x-roles": list(operation.roles),
    }
    if operation.method in ("GET", "DELETE"):
        parameters += _describe_parameters("query", fields)
    else:
        body = request | {
            "properties": fields,
            "required": [name for name in request["required"] if name in fields],
        }
        description["requestBody"] = {"content": {"application/json": {"schema": body}}}
    if operation.accepts_idempotency_key:
        key_schema = {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH}
        parameters += _describe_parameters("header", {"Idempotency-Key": key_schema})
    success = _describe_json_response("Success.", schemas[operation.response_type])
    if operation.status == 204:
        success = {"description": "Success."}
    elif operation.response_type is wire.Image:
        success = {"description": "The image.", "content": {"image/*": {}}}
    failure = _describe_json_response("An error.", schemas[wire.FailureResponse])
    responses = {str(operation.status): success, "default": failure}
    if "detach" in fields:
        responses["202"] = _describe_json_response("Detached.", schemas[wire.DetachedCall])
    return description | {"parameters": parameters, "responses": responses}


def _describe_parameters(location: str, schemas: dict[str, Any]) -> list[dict[str, Any]]:
    common = {"in": location, "required": location == "path"}
    return [{"name": name, **common, "schema": schema} for name, schema in schemas.items()]


def _describe_json_response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
