"""Conversion of identifiers to accessible names."""

from webmcp_runtime.model.locator import split_identifier


def test_split_identifier_separates_words():
    assert [split_identifier(id) for id in ("renew_loan", "cardNo", "a-b.c")] == [
        "renew loan",
        "card No",
        "a b c",
    ]
