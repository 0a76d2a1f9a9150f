"""Signatures against the published test vectors."""

import json
from hashlib import sha256

import pytest

from tests.support import ROOT
from webmcp_runtime.model.signature import compute_signature
from webmcp_runtime.schema.validator import normalize_schema

VECTORS = json.loads((ROOT / "protocols/signature-vectors.json").read_text())


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["about"])
def test_signature_and_digest_match_vector(vector):
    assert compute_signature(*vector["parts"]) == (vector["signature"].encode(), vector["digest"])
    assert sha256(vector["signature"].encode()).hexdigest() == vector["digest"]


def test_normalized_schema_omits_draft_and_appends_type():
    assert (
        json.dumps(normalize_schema({"$schema": "x", "properties": {}}))
        == '{"properties": {}, "type": "object"}'
    )
    assert json.dumps(normalize_schema(None)) == '{"type": "object", "properties": {}}'
