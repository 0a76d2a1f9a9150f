"""`@web_tool`, which derives a tool from a function."""

import pytest

from tests.support.defined_tools import Query
from tests.support.helpers import capture_error
from webmcp_runtime import WebToolContext, web_tool


async def test_decorator_derives_id_description_and_schema_from_function():
    @web_tool
    async def search(query: Query, ctx: WebToolContext):
        """Searches."""
        return query, ctx.source

    @web_tool(read_only=True, id="sum")
    def add(a: int, b: int = 2):
        """Adds."""
        return a + b

    assert (search.id, search.description, search.json_schema["required"]) == (
        "search",
        "Searches.",
        ["q"],
    )
    assert await search.run({"q": "a"}) == (Query("a"), "test")
    assert (add.id, add.annotations, await add.run({"a": 1})) == ("sum", {"readOnlyHint": True}, 3)
    assert "c: is not a known field" in (await capture_error(add.run({"a": 1, "c": 1}))).message
    with pytest.raises(TypeError, match="description"):
        web_tool(add.handler)


def test_decorator_with_variadic_parameter_raises_type_error():
    with pytest.raises(TypeError, match="values must accept a keyword"):
        web_tool(description="d")(lambda *values: None)
