"""Signatures against ``JSON.stringify`` in the browser."""

import json
import math
import random
import struct

from tests.support import ROOT
from tests.support.helpers import evaluate, native_only
from webmcp_runtime.model.signature import compute_signature

VECTORS = json.loads((ROOT / "protocols/signature-vectors.json").read_text())
KEYS = ["0", "1", "10", "2", "01", "-1", "1.0", "4294967294", "4294967295", "٣", "a", "", "__proto__", "1\n"]
CHARACTERS = [*map(chr, range(33)), *'"\\/\x7f\x80é\u2028\ufeff🎉0e.,', "\ud83c", "\udf89"]


def generate_value(generator, depth):
    match generator.randrange(9 if depth else 7):
        case 0:
            return generator.choice([None, True, False, 0, -0.0, 5e-324, 10**400])
        case 1:
            return "".join(generator.choices(CHARACTERS, k=generator.randrange(4)))
        case 2:
            number = struct.unpack("d", generator.randbytes(8))[0]
            return number if math.isfinite(number) else 0.5
        case 3 | 4:
            return float(
                f"{generator.choice([1, -1, 15, generator.randrange(10**17)])}e{generator.randint(-25, 25)}"
            )
        case 5:
            return generator.choice([1, -1]) * generator.getrandbits(generator.randint(1, 90))
        case 6:
            return 2**53 + generator.randint(-3, 3)
        case 7:
            return [generate_value(generator, depth - 1) for _ in range(generator.randrange(3))]
    return {
        key: generate_value(generator, depth - 1) for key in generator.sample(KEYS, generator.randrange(4))
    }


async def stringify_in_page(tab, values):
    return await evaluate(
        tab, f"JSON.parse({json.dumps(json.dumps(values))}).map(value => JSON.stringify(value))"
    )


@native_only
async def test_random_signatures_equal_browser_json(open_page):
    generator = random.Random(0)
    cases = [["t", None, "d", generate_value(generator, 3), None, False, None] for _ in range(20_000)]
    for parts, expected in zip(cases, await stringify_in_page(await open_page(), cases), strict=True):
        assert compute_signature(*parts)[0].decode() == expected


@native_only
async def test_vectors_equal_browser_json(open_page):
    signatures = await stringify_in_page(await open_page(), [vector["parts"] for vector in VECTORS])
    assert signatures == [vector["signature"] for vector in VECTORS]
