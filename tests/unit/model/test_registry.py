"""The reference counts of `DefinitionRegistry`."""

from webmcp_runtime import Limits
from webmcp_runtime.model.registry import DefinitionRegistry
from webmcp_runtime.model.signature import compute_signature


def test_definition_is_shared_until_its_last_reference_is_released():
    registry = DefinitionRegistry(Limits())
    signature, digest = compute_signature("ping", None, "d", {"type": "object"}, None, False, None)
    assert registry.acquire(signature, digest) is registry.acquire(signature, digest)
    assert (len(registry), registry.count_references()) == (1, 2)
    registry.release(digest)
    assert (len(registry), registry.count_references()) == (1, 1)
    registry.release(digest)
    assert (len(registry), registry.count_references()) == (0, 0)
