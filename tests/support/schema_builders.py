"""Builders of JSON Schemas and values for the validation tests."""

import json

from webmcp_runtime.schema.dialect import get_dialect
from webmcp_runtime.schema.validator import Validator, normalize_schema
from webmcp_runtime.util.json import encode_json

PASSWORD_PATTERN = r"^(?=.*\d)(?=.*[A-Z]).{4,}$"
NOT_X = "^(?!x)"


def compile_schema(schema, node_limit=50_000):
    return Validator(normalize_schema(json.loads(json.dumps(schema))), node_limit, get_dialect(schema))


def wrap_property(schema, **root):
    return {"properties": {"a": schema}, **root}


async def find_errors(schema, value):
    result = await compile_schema(schema).validate_fully(encode_json(value))
    return None if result.is_valid else result.errors


def nest_value(depth, value):
    for _ in range(depth):
        value = {"a": value}
    return value


def create_pattern_schema(pattern):
    return {"type": "object", "properties": {"text": {"type": "string", "pattern": pattern}}}
