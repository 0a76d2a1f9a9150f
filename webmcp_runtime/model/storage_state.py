"""Cookies and local storage in Playwright's ``storageState`` format, and its file I/O."""

import json
import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from webmcp_runtime.errors import StorageStateError
from webmcp_runtime.model.options import MIB
from webmcp_runtime.util.files import read_limited_bytes, write_atomically
from webmcp_runtime.util.origins import parse_origin

_MAX_FILE_BYTES = 128 * MIB


class Cookie(msgspec.Struct, rename="camel", kw_only=True):
    name: str
    value: str
    domain: Annotated[str, msgspec.Meta(min_length=1)]
    path: str = "/"
    expires: Annotated[float, msgspec.Meta(gt=-1e18, lt=1e18)] = -1
    http_only: bool = False
    secure: bool = False
    same_site: Literal["Strict", "Lax", "None"] = "Lax"
    partition_key: str | msgspec.UnsetType = msgspec.UNSET
    cross_site_ancestor: bool | msgspec.UnsetType = msgspec.field(
        default=msgspec.UNSET, name="_crHasCrossSiteAncestor"
    )

    @classmethod
    def from_cdp(cls, cookie: dict[str, Any]) -> Cookie:
        if (key := cookie.get("partitionKey")) is not None:
            cookie |= {
                "partitionKey": key["topLevelSite"],
                "_crHasCrossSiteAncestor": key["hasCrossSiteAncestor"],
            }
        return msgspec.convert(
            cookie | {"domain": cookie["domain"] or "localhost", "expires": cookie["expires"] or -1}, cls
        )

    def to_cdp(self) -> dict[str, Any]:
        cookie: dict[str, Any] = msgspec.to_builtins(self)
        has_cross_site_ancestor = cookie.pop("_crHasCrossSiteAncestor", True)
        if self.partition_key:
            cookie["partitionKey"] = {
                "topLevelSite": self.partition_key,
                "hasCrossSiteAncestor": has_cross_site_ancestor,
            }
        return cookie


class StorageItem(msgspec.Struct):
    name: str
    value: str


class OriginStorage(msgspec.Struct, rename="camel"):
    origin: str
    local_storage: list[StorageItem] = []

    def __post_init__(self) -> None:
        self.origin = parse_origin(self.origin)


class StorageState(msgspec.Struct):
    """The file's content. As in Playwright's files, ``version`` is omitted on write, and defaults to 1."""

    cookies: list[Cookie]
    origins: list[OriginStorage] = []
    version: Literal[1] | msgspec.UnsetType = msgspec.UNSET


def read_storage_state(source: str | os.PathLike[str] | Mapping[str, Any]) -> StorageState:
    """Parse a file or its decoded JSON. Raises ``StorageStateError`` with the file and the JSON path."""
    try:
        if isinstance(source, Mapping):
            return msgspec.convert(source, StorageState)
        return msgspec.convert(json.loads(read_limited_bytes(source, _MAX_FILE_BYTES)), StorageState)
    except (OSError, ValueError, RecursionError) as error:
        name = "the storage state" if isinstance(source, Mapping) else f"the storage state in {source}"
        reason = error.strerror if isinstance(error, OSError) else error
        raise StorageStateError(
            f"Cannot use {name}: {reason}. It must be JSON as Playwright or save_storage_state writes it."
        ) from None


def write_storage_state(state: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """Write ``state`` atomically to a file that only its owner can read. Raises ``StorageStateError``."""
    try:
        write_atomically(path, msgspec.json.format(msgspec.json.encode(state)), mode=0o600)
    except OSError as error:
        raise StorageStateError(f"Cannot save the storage state to {path}: {error.strerror}.") from None
