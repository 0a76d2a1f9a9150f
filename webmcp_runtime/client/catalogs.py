"""Keeps a service's copies of one tab's catalogs up to date."""

from collections.abc import Awaitable, Callable
from functools import partial
from secrets import token_hex
from typing import Any

from webmcp_runtime.api.catalog import Catalog, add_observer, remove_observer
from webmcp_runtime.api.catalog_file import serialize_catalog
from webmcp_runtime.util.origins import OPAQUE_ORIGIN


class CatalogUploader:
    """Each catalog has its own id in the service, so it keeps its own ``origins`` and ``frames``."""

    def __init__(self, call_method: Callable[..., Awaitable[Any]]) -> None:
        self._call_method = call_method
        self._uploaders: dict[Catalog, Callable[[], Awaitable[None]]] = {}

    def list_catalogs(self) -> list[Catalog]:
        return list(self._uploaders)

    def follow_catalog(self, catalog: Catalog, default_origin: str = OPAQUE_ORIGIN, **params: str) -> None:
        """Upload each update of a catalog that the tab already has, with ``params`` in the request."""
        self._uploaders[catalog] = partial(self._upload_catalog, catalog, default_origin, params)
        add_observer(catalog, self, is_remote=True)

    async def add_catalog(self, catalog: Catalog, default_origin: str) -> None:
        if catalog not in self._uploaders:
            self.follow_catalog(catalog, default_origin, id=token_hex(8))
        try:
            await self._uploaders[catalog]()
        except BaseException:
            self.detach_catalog(catalog)
            raise

    def detach_catalog(self, catalog: Catalog) -> None:
        self._uploaders.pop(catalog, None)
        remove_observer(catalog, self)

    def start_sync(self) -> None:
        """Do nothing: `finish_sync` uploads the catalog, and the service applies its own deadline."""

    async def finish_sync(self, catalog: Catalog, deadline: float) -> None:
        if catalog in self._uploaders:
            await self._uploaders[catalog]()

    def close(self) -> None:
        for catalog in self.list_catalogs():
            self.detach_catalog(catalog)

    async def _upload_catalog(self, catalog: Catalog, default_origin: str, params: dict[str, str]) -> None:
        entries = serialize_catalog(catalog)
        if entries.origins is None and default_origin != OPAQUE_ORIGIN:
            entries.origins = [default_origin]  # The service drops an empty catalog along with its origin.
        await self._call_method("tabs.catalog", catalog=entries, **params)
