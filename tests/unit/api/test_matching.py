"""The `match` option and the route path of a URL."""

import re

import pytest

from webmcp_runtime import match_path
from webmcp_runtime.api.matching import get_route_path


@pytest.mark.parametrize(
    ("match", "matching", "other"),
    [
        ("/book/:isbn", ["/book/42", "/book/42/"], ["/book", "/book/", "/book/4/2"]),
        ("/shelf/", ["/shelf", "/shelf/"], ["/Shelf", "/shelf/a", "/a/shelf"]),
        ("/wiki/*", ["/wiki", "/wiki/a/b"], ["/wikis"]),
        ("/v1.2", ["/v1.2"], ["/v1x2"]),
        ("/a/*/b", ["/a/*/b"], ["/a/x/b"]),
        ("/", ["/"], ["/a"]),
        ("/café/:id", ["/caf%C3%A9/a%2Fb", "/café/1"], ["/caf%C3%A9%2F1"]),
        ("*", ["/", "/a/b"], []),
        (["/a", "/b"], ["/a", "/b"], ["/c"]),
        (re.compile(r"/\d+"), ["/a/12/b"], ["/a"]),
    ],
)
def test_match_path_accepts_only_matching_paths(match, matching, other):
    assert [path for path in matching + other if match_path(match, path)] == matching


def test_route_path_is_hash_route_or_url_path():
    routes = [get_route_path(f"https://a.example{rest}") for rest in ("", "/a?b#c", "/app#/cart?x=1")]
    assert routes == ["/", "/a", "/cart"]
