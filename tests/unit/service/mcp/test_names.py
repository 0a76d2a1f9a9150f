"""The allocation of MCP tool names."""

from hypothesis import given
from hypothesis import strategies as st

from webmcp_runtime.service.mcp.names import NameAllocator, ToolKey


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["x", "y", "x.y", "z" * 99, "reserved"]))),
    st.integers(0, 6),
)
def test_allocator_at_any_capacity_returns_portable_stable_unique_names(tools, capacity):
    allocator, keys_by_name, names_by_key = NameAllocator(["reserved"], capacity), {}, {}
    for tab_id, page_name in tools:
        key = ToolKey(tab_id, "main", page_name)
        name = allocator.allocate(key, ())
        assert name != "reserved" and len(name) <= 64 and "." not in name
        assert keys_by_name.setdefault(name, key) == key
        assert names_by_key.setdefault(key, name) == name
