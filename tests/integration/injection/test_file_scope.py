"""Catalogs in tabs that show local files, all of which have the same origin."""

import pytest

from tests.support.helpers import direct_only
from webmcp_runtime import Catalog, define_web_tool


@direct_only
@pytest.mark.parametrize("method", ["open_tab", "add_catalog", "blank_tab"])
async def test_catalog_without_origins_applies_only_to_its_own_file(runtime, tmp_path, method):
    async def list_names_at(url):
        await tab.navigate(url)
        return [tool.name for tool in await tab.wait_until_settled(quiet=0.1)]

    for name in ("app é.html", "other.html"):
        (tmp_path / name).write_text("<!doctype html><p>Text")
    url, other_url = f"file://{tmp_path}/./app é.html", (tmp_path / "other.html").as_uri()
    catalog = Catalog([define_web_tool(id="read_secret", description="d", execute=lambda *_: "secret")])
    if method == "add_catalog":
        await (tab := await runtime.open_tab(url)).add_catalog(catalog)
    else:
        tab = await runtime.open_tab(url if method == "open_tab" else None, catalog=catalog)
    assert await list_names_at(f"{url}?query#route") == ["read_secret"]
    assert await list_names_at(other_url) == []
    assert await list_names_at(url) == ["read_secret"]
