"""Snapshot files: a deterministic serialization of a page's tools."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec

from webmcp_runtime.check.observe import Observation
from webmcp_runtime.model.options import Dispatch
from webmcp_runtime.util.files import write_atomically
from webmcp_runtime.util.json import decode_json, encode_json

TOP_FRAME, SAME_ORIGIN_FRAME = "top", "same-origin"


class SnapshotError(Exception):
    """A snapshot could not be read or written."""


class ToolRecord(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One tool. ``frame`` is ``top``, ``same-origin``, or another origin without its port."""

    name: str
    frame: str
    kind: str
    title: str | None
    description: str
    annotations: dict[str, Any]
    input_schema: Any
    output_schema: Any


class ToolSnapshot(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A page's tools, as `webmcp-runtime check --save` writes them."""

    version: Literal[1]
    dispatch: Dispatch
    tools: list[ToolRecord]


def take_snapshot(page: Observation, dispatch: Dispatch) -> ToolSnapshot:
    """Serialize the tools of ``page``, and replace each occurrence of its origin with ``{origin}``."""
    origin_pattern = re.compile(re.escape(page.origin.encode()) + rb"(?![\w-]|[.:]\w)")
    encoded_tools = set()
    for tool in page.tools:
        subframe = SAME_ORIGIN_FRAME if tool.origin == page.origin else re.sub(r":\d+$", "", tool.origin)
        fields = {name: getattr(tool, name) for name in ToolRecord.__struct_fields__}
        fields["frame"] = TOP_FRAME if tool.frame == page.top_frame_id else subframe
        encoded = msgspec.json.encode(fields, order="sorted")
        if page.origin.startswith("http"):
            encoded = origin_pattern.sub(b"{origin}", encoded)
        encoded_tools.add(encoded)
    records = [msgspec.json.decode(encoded, type=ToolRecord) for encoded in sorted(encoded_tools)]
    records.sort(key=lambda record: (record.name, record.frame))
    return ToolSnapshot(version=1, dispatch=dispatch, tools=records)


def read_snapshot(path: Path) -> ToolSnapshot:
    try:
        data = decode_json(path.read_text("utf-8-sig"))
        if isinstance(data, dict) and type(version := data.get("version")) is int and version > 1:
            raise SnapshotError(f"{path} is a version {version} snapshot. Upgrade webmcp-runtime to read it.")
        return msgspec.convert(data, ToolSnapshot)
    except OSError as error:
        raise SnapshotError(f"Cannot read {path}: {error.strerror}. Create a snapshot with --save.") from None
    except UnicodeError:
        raise SnapshotError(f"{path} is not UTF-8. Save it as UTF-8, or recreate it with --save.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise SnapshotError(f"{path} is not a snapshot: {error}. Recreate it with --save.") from None


def write_snapshot(snapshot: ToolSnapshot, path: Path) -> None:
    try:
        write_atomically(path, msgspec.json.format(encode_json(snapshot)) + b"\n")
    except OSError as error:
        raise SnapshotError(f"Cannot save the snapshot to {path}: {error.strerror}.") from None
