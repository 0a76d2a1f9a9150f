"""Request size limits and parsing, which all transports share."""

from typing import Any

import msgspec

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.model.options import MIB, Limits
from webmcp_runtime.service.errors import create_bad_request_error
from webmcp_runtime.util.json import decode_json, exceeds_depth

_REQUEST_OVERHEAD_DEPTH = 8


def get_max_request_bytes(limits: Limits) -> int:
    return 2 * limits.input_bytes + MIB


def parse_json(text: bytes, limits: Limits, envelope_depth: int = 0) -> Any:
    """Decode a request. The depth limit excludes the transport's ``envelope_depth`` levels around it."""
    try:
        data = decode_json(text)
        if not exceeds_depth(text, limits.json_depth + _REQUEST_OVERHEAD_DEPTH + envelope_depth):
            return data
    except ValueError as error:
        raise create_bad_request_error(f"The request is not JSON: {error}") from None
    except RecursionError:
        pass
    raise WebToolError("too_large", f"The request is nested more than {limits.json_depth} levels deep.")


def convert_request[T](data: Any, request_type: type[T], *, strict: bool = True) -> T:
    try:
        return msgspec.convert(data, request_type, strict=strict)
    except msgspec.ValidationError as error:
        raise create_bad_request_error(error) from None
