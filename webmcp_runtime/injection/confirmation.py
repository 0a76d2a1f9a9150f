"""The updates from ``confirmation.js`` while a call waits, and the input that results from a user's edits."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec

from webmcp_runtime.dom.fields import Scalar
from webmcp_runtime.errors import WebToolError

type ValidateInput = Callable[[dict[str, Any]], Awaitable[bytes]]


class FieldEdit(msgspec.Struct, rename="camel"):
    """A field whose value changed while the call waited.

    Attributes:
        name: The parameter that the field is bound to.
        candidates: The JSON values that the field may represent, most likely first. None omits the parameter.
    """

    name: str
    candidates: list[Scalar | None]
    is_password: bool


class ConfirmationUpdate(msgspec.Struct, rename="camel"):
    """One result of ``confirmation.waitForUpdate``.

    Attributes:
        may_have_submitted: The page may have submitted the form in a way that cannot be blocked.
    """

    state: Literal["waiting", "confirmed", "declined"]
    has_dom_changed: bool = False
    may_have_submitted: bool = False
    edits: list[FieldEdit] = []


async def apply_edits(
    validate: ValidateInput, input: dict[str, Any], edits: list[FieldEdit]
) -> dict[str, Any]:
    """Return ``input`` with each edit's first candidate that the schema accepts, or else its first."""
    edited_input = input
    for edit in edits:
        value = await _select_candidate(validate, input, edit)
        edited_input = _replace_member(edited_input, edit.name, value)
    return edited_input


def _replace_member(input: dict[str, Any], name: str, value: Scalar | None) -> dict[str, Any]:
    if value is None:
        return {key: item for key, item in input.items() if key != name}
    return input | {name: value}


async def _select_candidate(validate: ValidateInput, input: dict[str, Any], edit: FieldEdit) -> Scalar | None:
    for candidate in edit.candidates:
        with suppress(WebToolError):
            await validate(_replace_member(input, edit.name, candidate))
            return candidate
    return edit.candidates[0]
