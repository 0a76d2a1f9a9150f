"""The stored form of a session. Renaming a field would make existing stores unreadable."""

from typing import Any

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.api.catalog_file import CatalogFile


class SavedTab(msgspec.Struct, omit_defaults=True):
    """A stored tab. ``is_reset`` is true if loading ``url`` does not restore the effects of earlier calls."""

    id: str
    url: str | None
    catalog: CatalogFile | None
    is_reset: bool = False
    catalogs_by_id: dict[str, CatalogFile] = {}


class SavedSession(msgspec.Struct):
    """A stored session. ``tenant`` is a key id, and ``opened`` is a Unix time."""

    id: str
    tenant: str | None
    settings: wire.SessionSettings
    opened: float
    storage_state: dict[str, Any]
    tabs: list[SavedTab]
    header_origins: list[str]
