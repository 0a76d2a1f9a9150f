"""The catalogs of one tab, and the installation of the modules in its isolated worlds."""

from contextlib import suppress

import trio

from webmcp_runtime.api.base_tab import BaseTab
from webmcp_runtime.api.catalog import SYNC_TIMEOUT_SECONDS, Catalog, add_observer, remove_observer
from webmcp_runtime.dom.cursor import replay_call
from webmcp_runtime.dom.locate import locate_controls
from webmcp_runtime.dom.scope import DOM_MODULES, DomScope, build_modules_source
from webmcp_runtime.errors import CdpError, WebToolError
from webmcp_runtime.injection.registrar import ToolRegistrar
from webmcp_runtime.injection.scope import get_default_scope
from webmcp_runtime.model.locator import Control, Locator
from webmcp_runtime.model.result import Outcome
from webmcp_runtime.model.signature import parse_signature
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.page import Page
from webmcp_runtime.scheduler.call import CallView
from webmcp_runtime.util.json import decode_json
from webmcp_runtime.util.origins import OPAQUE_ORIGIN

_MODULES = DOM_MODULES | {"registrar": "injection/registrar.js", "confirmation": "injection/confirmation.js"}
_REPLAY_TIMEOUT_SECONDS = 10


class CatalogManager:
    """Gives each matching document of a tab a `ToolRegistrar`. It sends no command until its first use.

    Attributes:
        default_origins: Each attached catalog, with the origin or file that applies without ``origins``.
    """

    def __init__(self, page: Page, tab: BaseTab) -> None:
        self._page = page
        self._tab = tab
        self._has_modules = False
        self._is_replaying = False
        self.default_origins: dict[Catalog, str | None] = {}
        if page.services.visuals:
            page.call_observer.listeners.append(self._on_call_ended)

    def attach_catalog(self, catalog: Catalog, default_origin: str | None) -> None:
        """Add ``catalog`` without waiting. If ``default_origin`` is None, the next origin to load is used."""
        self._install_modules()
        self.default_origins[catalog] = default_origin
        add_observer(catalog, self)
        self.start_sync()

    def detach_catalog(self, catalog: Catalog) -> None:
        self.default_origins.pop(catalog, None)
        remove_observer(catalog, self)

    async def add_catalog(self, catalog: Catalog) -> None:
        """Attach ``catalog`` with the tab's current origin as its default, and wait for its registration."""
        main = self._get_main_document()
        self.attach_catalog(catalog, get_default_scope(main.origin, main.url))
        await self.finish_sync(catalog, trio.current_time() + SYNC_TIMEOUT_SECONDS)

    def start_sync(self) -> None:
        self._on_page_changed()
        for registrar in self._list_registrars():
            registrar.start_sync()

    async def finish_sync(self, catalog: Catalog, deadline: float) -> None:
        with trio.move_on_at(deadline):
            await self._page.state.wait_until(self._is_synced)

    async def locate(self, target: Locator | str) -> list[Control]:
        self._install_modules()
        with DomScope(self._get_main_document()) as scope:
            return await locate_controls(scope, target)

    def _is_synced(self) -> bool:
        return not any(registrar.is_syncing for registrar in self._list_registrars())

    def _list_catalogs(self, document: Document) -> list[Catalog]:
        """Return the catalogs whose ``origins`` and ``frames`` include ``document``."""
        catalogs = []
        for catalog, default_origin in self.default_origins.items():
            if catalog.origins is None:
                has_origin = get_default_scope(document.origin, document.url) == default_origin
            else:
                has_origin = document.origin in catalog.origins or "*" in catalog.origins
            if (
                has_origin
                and document.origin != OPAQUE_ORIGIN
                and (document.parent_frame is None or catalog.frames == "all")
            ):
                catalogs.append(catalog)
        return catalogs

    def _get_main_document(self) -> Document:
        if self._page.frames.main is None:
            raise WebToolError("interrupted", "The tab has no page.")
        return self._page.frames.main

    def _list_registrars(self) -> list[ToolRegistrar]:
        hosts = (document.defined_tools for document in self._page.frames.documents.values())
        return [host for host in hosts if isinstance(host, ToolRegistrar)]

    def _install_modules(self) -> None:
        if not self._has_modules:
            self._has_modules = True
            source = build_modules_source(_MODULES, self._page.services.token)
            self._page.state.world_scripts.append(source)
            self._page.target.add_world_script(source)
            self._page.state.observers.insert(0, self._on_page_changed)

    def _on_page_changed(self) -> None:
        if self._page.is_closed:
            for catalog in list(self.default_origins):
                self.detach_catalog(catalog)
        main = self._page.frames.main
        if main is not None and main.origin != OPAQUE_ORIGIN and None in self.default_origins.values():
            for catalog, origin in self.default_origins.items():
                self.default_origins[catalog] = origin or get_default_scope(main.origin, main.url)
        for document in self._page.frames.documents.values():
            # Waiting for the parser lets the site register its own tool names first.
            is_parsed = document.is_parsed or document.is_parser_stalled
            if document.defined_tools is None and is_parsed and self._list_catalogs(document):
                document.defined_tools = ToolRegistrar(self._page, document, self._tab, self._list_catalogs)
            if isinstance(document.defined_tools, ToolRegistrar):
                document.defined_tools.sync_if_stale()

    def _on_call_ended(self, call: CallView, outcome: Outcome) -> None:
        """Animate a successful call to a site's tool, unless another animation is in progress."""
        if self._is_replaying or call.is_bulk or call.route is None or isinstance(outcome, WebToolError):
            return
        document = self._page.frames.documents.get(call.route.frame)
        tool = document and document.toolset.get_live_tool(call.name)
        if document and tool and tool.dispatch_info.kind != "defined":
            self._is_replaying = True
            self._install_modules()
            signature = tool.definition.signature
            self._page.services.nursery.start_soon(self._replay_call, document, signature, call.rows[0])

    async def _replay_call(self, document: Document, signature: str, input: bytes) -> None:
        with trio.move_on_after(_REPLAY_TIMEOUT_SECONDS), suppress(CdpError), DomScope(document) as scope:
            await replay_call(scope, parse_signature(signature), decode_json(input))
        self._is_replaying = False
