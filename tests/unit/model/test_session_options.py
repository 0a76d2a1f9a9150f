"""The options of the browser pool and of a session."""

import dataclasses

import pytest

from webmcp_runtime.model.session_options import Pool, SessionKeywords, SessionOptions


def test_session_keywords_match_session_options_fields():
    assert set(SessionKeywords.__annotations__) == {
        field.name for field in dataclasses.fields(SessionOptions)
    }


@pytest.mark.parametrize(("name", "constraint"), [("hung_after", "greater than 0"), ("warm", "at least 0")])
def test_pool_negative_option_error_includes_name_constraint_and_value(name, constraint):
    with pytest.raises(ValueError, match=f"Pool.{name} must be {constraint}, got -1"):
        Pool(**{name: -1})
