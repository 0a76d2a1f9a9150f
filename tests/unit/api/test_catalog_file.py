"""`load_catalog`."""

import json

import msgspec
import pytest

from tests.support.defined_tools import (
    CATALOG_TOML,
)
from webmcp_runtime import CatalogError, load_catalog


def test_catalog_file_in_each_format_and_encoding_gives_same_tool(tmp_path):
    data = msgspec.toml.decode(CATALOG_TOML)
    files = {
        "utf8.toml": CATALOG_TOML.encode(),
        "windows.TOML": CATALOG_TOML.replace("\n", "\r\n").encode("utf-8-sig"),
        "utf8.json": json.dumps(data).encode(),
        "utf16.json": json.dumps(data, indent=2).encode("utf-16"),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert len({load_catalog(tmp_path / name).tools[0].registration_key for name in files}) == 1


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (CATALOG_TOML.replace("read_only", "readonly"), r"unknown field `readonly` - at `\$.tools\[0\]`"),
        (CATALOG_TOML.replace('"title"', '"a b"'), "1 to 128"),
        (CATALOG_TOML.replace("version = 1", "version = 2"), "version"),
        (CATALOG_TOML.replace('"page"', '"("'), "title: missing"),
        (CATALOG_TOML + CATALOG_TOML.replace("version = 1", ""), "repeated: title"),
        ("", "missing required field `tools`"),
        ("tools = [", "line|end of document"),
    ],
)
def test_invalid_catalog_file_raises_error_with_path_and_cause(tmp_path, content, expected_message):
    (tmp_path / "c.toml").write_text(content)
    with pytest.raises(CatalogError, match=rf"c\.toml: .*({expected_message})"):
        load_catalog(tmp_path / "c.toml")
