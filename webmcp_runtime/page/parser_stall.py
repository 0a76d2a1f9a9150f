"""Detects a document that is usable although a script that never loads delays its ``DOMContentLoaded``."""

from contextlib import suppress

import trio

from webmcp_runtime.errors import CdpError
from webmcp_runtime.page.document import Document
from webmcp_runtime.page.state import TabState
from webmcp_runtime.util.resources import load_script

_PARSE_TIMEOUT_SECONDS = 3.0
_POLL_INTERVAL_SECONDS = 0.5


async def monitor_parser(document: Document, state: TabState) -> None:
    """Set ``document.is_parser_stalled`` if it has tools or content but is unparsed after a delay.

    A document with neither is usually an application whose bundle is still loading, so it is never stalled.
    """
    deadline = trio.current_time() + _PARSE_TIMEOUT_SECONDS
    while True:
        with trio.move_on_at(deadline):
            await state.wait_until(lambda: document.is_parsed or document.is_closed)
            return
        if document.toolset.list_live_tools() or await _has_content(document):
            document.is_parser_stalled = True
            state.notify_changed()
            return
        deadline = trio.current_time() + _POLL_INTERVAL_SECONDS


async def _has_content(document: Document) -> bool:
    with suppress(CdpError):
        return await document.world.call(load_script("page/has_content.js")) is True
    return False
