"""The methods that `Runtime` implements for all of its subclasses."""

from types import SimpleNamespace

import trio

from webmcp_runtime import Runtime


async def test_open_tab_passes_the_remaining_timeout_to_the_session(autojump_clock):
    async def open_tab(url, *, catalog, timeout):
        return timeout

    async def open_session(*, timeout):
        await trio.sleep(4)
        return SimpleNamespace(open_tab=open_tab, _close_with_last_tab=lambda: None)

    assert await Runtime.open_tab(SimpleNamespace(open_session=open_session), timeout=10) == 6
