"""Converts exceptions to the errors that the service sends, and back."""

from typing import Any

from webmcp_runtime.errors import (
    BrowserError,
    CatalogError,
    CdpClosedError,
    CdpError,
    ConfirmationUnavailableError,
    NavigationError,
    StorageStateError,
    WebToolError,
    WebToolInputError,
)

_MAX_MESSAGE_LENGTH = 2000
# The ``code`` and ``reason`` of each exception type. A subclass precedes its base class.
_CODES: dict[type[Exception], tuple[str, str | None]] = {
    WebToolInputError: ("invalid_input", None),
    ConfirmationUnavailableError: ("unavailable", ConfirmationUnavailableError.REASON),
    NavigationError: ("navigation_failed", None),
    BrowserError: ("no_browser", None),
    CdpError: ("failed", "cdp"),
    StorageStateError: ("bad_request", "storage_state"),
    CatalogError: ("bad_request", "catalog"),
    ValueError: ("bad_request", None),
}
_TYPES = {code_and_reason: error_type for error_type, code_and_reason in _CODES.items()}

EXPECTED_ERRORS = (WebToolError, NavigationError, BrowserError, CdpError, ValueError)
"""The exceptions that a request can cause. Any other is a defect in the service."""


def encode_error(error: Exception) -> WebToolError:
    """Return one of `EXPECTED_ERRORS` as the `WebToolError` that a client receives."""
    if isinstance(error, WebToolError):
        return error
    if isinstance(error, CdpClosedError):
        return WebToolError("interrupted", error.message, may_have_run=True)
    code, reason = next(codes for error_type, codes in _CODES.items() if isinstance(error, error_type))
    message = f"{str(error).rstrip('.')[:_MAX_MESSAGE_LENGTH]}." if code == "bad_request" else str(error)
    return WebToolError(code, message, retryable=code == "no_browser", reason=reason)


def decode_error(fields: dict[str, Any]) -> Exception:
    """Return the exception that a local runtime would have raised for the error with these ``fields``."""
    # A page chooses the code of an error with ``may_have_run``, so that code selects no type.
    error_type = None if fields["may_have_run"] else _TYPES.get((fields["code"], fields.get("reason")))
    if error_type is None or issubclass(error_type, WebToolError):
        return (error_type or WebToolError)(**fields)
    return error_type(fields["message"])
