"""The declarations of the service's operations."""

import msgspec

from webmcp_runtime import wire
from webmcp_runtime.service.core.context import Routing
from webmcp_runtime.service.operations.dispatch import OPERATIONS, compute_request_digest

CATALOG = {
    "tools": [{"id": "t", "description": "d", "execute": "() => 1", "target": {"name": {"pattern": "a"}}}]
}
# A minimal request for each operation, and the prefix of the digest that release 0.1.0 computed for it.
RELEASED_DIGESTS = {
    "tabs.call": ({"tab": "t", "tool": "a"}, "df2fecaddc4d5358"),
    "tabs.call_many": ({"tab": "t", "tool": "a", "inputs": []}, "3e9beb33de11fe24"),
    "sessions.create": ({"catalog": CATALOG}, "3769eba52da06756"),
    "tabs.create": ({"session": "s", "catalog": CATALOG}, "4afec2663ece7712"),
    "tabs.navigate": ({"tab": "t"}, "5a6112307dfeb75f"),
}


def test_request_digests_match_those_that_earlier_releases_stored():
    operations = [operation for operation in OPERATIONS.values() if operation.accepts_idempotency_key]
    assert {operation.name for operation in operations} == RELEASED_DIGESTS.keys()
    for operation in operations:
        fields, expected = RELEASED_DIGESTS[operation.name]
        digest = compute_request_digest(operation, msgspec.convert(fields, operation.request_type))
        assert digest.startswith(expected), (
            f"Give the new field of {operation.name} the default msgspec.UNSET."
        )


def test_operation_has_owner_routing_exactly_if_request_names_session_tab_or_call():
    for operation in OPERATIONS.values():
        has_routing_key = issubclass(operation.request_type, wire.SessionRef | wire.TabRef | wire.CallRef)
        assert (operation.routing is Routing.OWNER) == has_routing_key, operation.name
