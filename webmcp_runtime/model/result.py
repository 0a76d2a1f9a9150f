"""Call results, and the interpretation of MCP-shaped values and of errors that tools return as values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from webmcp_runtime.errors import WebToolError
from webmcp_runtime.util.json import decode_json

MAX_MESSAGE_LENGTH = 4_000
_MCP_RESULT_KEYS = frozenset({"content", "structuredContent", "isError", "_meta"})
_TEXT_BLOCK_KEYS = frozenset({"type", "text", "annotations", "_meta"})
_ERROR_CODE = r"[\w.-]{1,64}"
_ERROR_PREFIX = re.compile(rf"Error \[({_ERROR_CODE})\]:\s*")


class _SharedEmptyList(list[str]):
    """A read-only empty list. Three new lists per result would cost a fifth of a small call's CPU time."""

    def _reject_mutation(self, *_: object) -> NoReturn:
        raise TypeError("The lists of a CallResult are read-only. Copy one with list() to change it.")

    append = extend = insert = __iadd__ = __setitem__ = _reject_mutation


_NO_NAMES = _SharedEmptyList()


class CallResult(msgspec.Struct, frozen=True):
    """The result of a successful call.

    Attributes:
        value: The JSON value that ``execute`` returned, or the new page's JSON-LD blocks if it navigated.
        untrusted: The tool declares that its results can contain text that the site did not write.
        queue_time: Seconds from submission until the call was sent.
        run_time: Seconds from then until the tool returned.
        navigated_to: The URL to which the call navigated its frame, if it did so instead of returning.
        url: The tab's URL when the call ended.
        settled: False if the page may still be applying the call: settling timed out or was skipped.
        settle_time: Seconds from the tool's return until settling ended.
        tools_added: Names of the tab's tools that were registered between the call's start and its end.
        tools_changed: Names of the tools whose signature changed in that time.
        tools_removed: Names of the tools that were unregistered in that time.
        edited_input: Parameters that the user changed in the page's form, with the values that were used.
    """

    value: Any
    untrusted: bool = False
    queue_time: float = 0.0
    run_time: float = 0.0
    navigated_to: str | None = None
    url: str = ""
    settled: bool = True
    settle_time: float = 0.0
    tools_added: list[str] = _NO_NAMES
    tools_changed: list[str] = _NO_NAMES
    tools_removed: list[str] = _NO_NAMES
    edited_input: Mapping[str, Any] = frozendict()

    @property
    def navigated(self) -> bool:
        return self.navigated_to is not None

    @property
    def text(self) -> str:
        """The result as text for an agent."""
        if self.navigated_to is not None:
            return f"The page navigated to {self.navigated_to}, and the tool returned no result."
        return format_result_text(self.value)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON data, in the form that the service and the CLI report."""
        return msgspec.structs.asdict(self) | {
            "value": to_json_value(self.value),
            "tools_added": list(self.tools_added),
            "tools_changed": list(self.tools_changed),
            "tools_removed": list(self.tools_removed),
            "edited_input": dict(self.edited_input),
            "text": self.text,
            "navigated": self.navigated,
        }


type Outcome = CallResult | WebToolError


def to_json_value(value: Any) -> Any:
    """Convert ``value`` to JSON data, including its structs, dataclasses and pydantic models."""
    return msgspec.to_builtins(value, enc_hook=_dump_model)


def _dump_model(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} has no JSON form")
    return value.model_dump(mode="json", by_alias=True)


encode_result = msgspec.json.Encoder(enc_hook=_dump_model).encode
"""Encode the JSON of `to_json_value` without making its copy."""


def format_result_text(value: Any) -> str:
    """Return a string unchanged, the text parts of an MCP result, or any other value as compact JSON."""
    if isinstance(value, str):
        return value
    parts = _get_text_parts(value)
    if parts is None:
        return encode_result(value).decode()
    if not parts and value.get("structuredContent") is not None:
        return encode_result(value["structuredContent"]).decode()
    return "\n".join(parts)


def has_content_list(value: Any) -> bool:
    """Return whether ``value`` is an object with a ``content`` list, which a page receives unchanged."""
    return isinstance(value, dict) and isinstance(value.get("content"), list)


def is_mcp_result(value: Any) -> bool:
    """Return whether ``value`` is an MCP tool result. With only MCP's keys, its blocks may be malformed."""
    if not has_content_list(value):
        return False
    return value.keys() <= _MCP_RESULT_KEYS or _get_text_parts(value) is not None


def unwrap_json(value: Any) -> Any:
    """Return the structured content of ``value``, else the object or array in its text, else ``value``."""
    if isinstance(value, dict) and "structuredContent" in value:
        return value["structuredContent"]
    if isinstance(value, str) or is_mcp_result(value):
        with suppress(msgspec.DecodeError, RecursionError):
            if isinstance(inner := decode_json(str(format_result_text(value))), dict | list):
                return inner
    return value


def _get_text_parts(value: Any) -> list[str] | None:
    """Return the text parts of an MCP-shaped result, or None for any other value.

    A site's own data can also have a list named ``content``, such as a page of search results.
    """
    content = value.get("content") if isinstance(value, dict) else None
    if not isinstance(content, list) or not all(map(_is_content_block, content)):
        return None
    parts = [block["text"] for block in content if block["type"] == "text"]
    return parts if parts or value.keys() <= _MCP_RESULT_KEYS else None


def _is_content_block(block: Any) -> bool:
    match block:
        case {"type": "text", "text": str()}:
            return bool(block.keys() <= _TEXT_BLOCK_KEYS)
        case {"type": "image" | "audio", "data": str()}:
            return True
        case {"type": "resource", "resource": dict()} | {"type": "resource_link", "uri": str()}:
            return True
    return False


def parse_tool_error(value: Any) -> tuple[str, str] | None:
    """Return the code and message if the returned ``value`` reports an error, else None."""
    if type(value) is str:
        return _parse_coded_error(value)
    if type(value) is not dict:
        return None
    if value.get("isError") is not True:
        parts = _get_text_parts(value) if "content" in value else None
        return _parse_coded_error(parts[0]) if parts else None
    text = format_result_text(value)
    code, message = _parse_coded_error(text) or ("failed", text[:MAX_MESSAGE_LENGTH])
    match value:
        case {"structuredContent": {"error": {"code": str(structured_code)}}} if re.fullmatch(
            _ERROR_CODE, structured_code
        ):
            code = structured_code
    return code, message or "The tool reported an error and gave no reason."


def _parse_coded_error(text: str) -> tuple[str, str] | None:
    match = _ERROR_PREFIX.match(text)
    return (match[1], text[match.end() :][:MAX_MESSAGE_LENGTH]) if match else None
