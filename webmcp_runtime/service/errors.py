"""The service's errors, and the HTTP response for each error code."""

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.util.json import encode_json
from webmcp_runtime.wire.errors import encode_error

type EncodedResponse = tuple[int, bytes]
"""An HTTP status and a JSON body."""

# These codes report a failure of the service or of a request to it, and never a tool's failure.
_STATUS_BY_SERVICE_CODE = {
    "bad_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "internal": 500,
    "no_browser": 503,
    "no_store": 503,
}
# Most call failures have a 4xx status, because HTTP clients must not retry them automatically.
HTTP_STATUS_BY_CODE = _STATUS_BY_SERVICE_CODE | {
    "unavailable": 404,
    "cancelled": 409,
    "interrupted": 409,
    "needs_user": 409,
    "too_large": 413,
    "invalid_input": 422,
    "failed": 424,
    "navigation_failed": 424,
    "overloaded": 429,
    "timeout": 504,
}
_SITE_ERROR_STATUS = HTTP_STATUS_BY_CODE["failed"]


class InternalError(WebToolError):
    """An unexpected exception in the service. The log has its traceback."""


def encode_error_response(error: WebToolError) -> EncodedResponse:
    status = HTTP_STATUS_BY_CODE.get(error.code, _SITE_ERROR_STATUS)
    # A site can choose any code, but its error must not get the status of a service error.
    if error.may_have_run and error.code in _STATUS_BY_SERVICE_CODE and not isinstance(error, InternalError):
        status = _SITE_ERROR_STATUS
    return status, encode_json({"error": error.to_json()})


def create_bad_request_error(message: object) -> WebToolError:
    return encode_error(ValueError(message))


def create_not_found_error(kind: str, id: str) -> WebToolError:
    """Build the error for a missing resource. It also hides the existence of another tenant's resource."""
    return WebToolError("not_found", f"There is no {kind} {id[:100]!r}. It may have been closed.")


def create_forbidden_error(message: str) -> WebToolError:
    return WebToolError("forbidden", message)


def create_overloaded_error(message: str) -> WebToolError:
    return WebToolError("overloaded", message, retryable=True)
