"""Conversion of a page argument to a URL."""

import pytest

from webmcp_runtime.cli.url import resolve_page_url


@pytest.mark.parametrize(
    ("scheme", "argument"),
    [
        ("http://", "localhost:3000/a.html"),
        ("http://", "shop.localhost"),
        ("http://", "[::1]:80"),
        ("http://", "192.0.2.1/x"),
        ("https://", "notlocalhost"),
        ("https://", "localhost.example/?next=http://a"),
        ("", "http://site.example"),
    ],
)
def test_resolve_page_url_without_scheme_adds_scheme(scheme, argument):
    assert resolve_page_url(argument) == scheme + argument


@pytest.mark.parametrize(("name", "suffix"), [("a.html", "#/cart"), ("a.html", "?q=1#x"), ("a#1.html", "")])
def test_resolve_page_url_for_file_preserves_query_and_fragment(tmp_path, name, suffix):
    (tmp_path / name).touch()
    assert resolve_page_url(f"{tmp_path / name}{suffix}") == (tmp_path / name).as_uri() + suffix
