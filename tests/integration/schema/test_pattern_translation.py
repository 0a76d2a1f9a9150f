"""Patterns that are matched in this process, compared with Chromium's `RegExp`."""

import json
import random
from collections import Counter

import pytest

from tests.support.helpers import direct_only, evaluate
from webmcp_runtime.schema.dialect import Dialect
from webmcp_runtime.schema.validator import Validator

LITERALS = [*"aab01_-. é😀&~/,<", "\n"]
ESCAPES = r"\d \D \w \W \s \S \b \B \t \n \v \0 \01 \1 \. \- \< \/ \] \\ \é \x61 \x6 \u00e9 \u{61} \ud83d \cJ \c \k \a \p{L}"
CLASS_TOKENS = [*LITERALS, *ESCAPES.split(), *"--^[$(", "a-z", "0-9", r"\u0080-\uffff", "--", "&&"]
STRAY_TOKENS = [*"{}]()|*", "{a}", "{,2}", "{1", "(?i)"]
QUANTIFIERS = ["*", "+", "?", "*?", "+?", "{0}", "{2}", "{1,}", "{0,2}", "{1,2}?", "{2,1}"]
GROUP_STARTS = ["(", "(", "(?:", "(?:", "(?<n>", "(?=", "(?<!", "(?i:"]
CHARACTERS = [
    *LITERALS,
    *"AZz9{}]\\٣\u017f\u212a\0\x08\t\v\r\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\ufeff\uffff",
]
MATCH_SCRIPT = """(cases, isForm) => cases.map(([source, strings]) => {
  const compile = flags => { try { return new RegExp(source, flags) } catch { return null } };
  const pattern = isForm ? compile("v") : compile("u") ?? compile("");
  // V8 departs from the specification in /[^a]$/u.test("😀"), but not if the pattern is also anchored at the start.
  const search = pattern && new RegExp(`^[^]*?(?:${source})`, pattern.flags);
  const input = Object.assign(document.createElement("input"), {pattern: source});
  const test = isForm ? value => !Object.assign(input, {value}).validity.patternMismatch : value => search.test(value);
  return pattern && strings.map(test);
})"""


def generate_pattern(generator, depth=2):
    def generate_atom():
        kind = generator.random()
        if kind < 0.15 and depth:
            return f"{generator.choice(GROUP_STARTS)}{generate_pattern(generator, depth - 1)})"
        if kind < 0.4:
            members = "".join(generator.choices(CLASS_TOKENS, k=generator.randint(0, 3)))
            return f"[{generator.choice(['', '', '^'])}{members}]"
        if kind < 0.45:
            return generator.choice(STRAY_TOKENS)
        return generator.choice(ESCAPES.split() if kind < 0.7 else LITERALS)

    def generate_sequence():
        terms = [
            generate_atom() + (generator.choice(QUANTIFIERS) if generator.random() < 0.35 else "")
            for _ in range(generator.randint(0, 3))
        ]
        return "".join([generator.choice(["^", ""]), *terms, generator.choice(["$", ""])])

    return "|".join(generate_sequence() for _ in range(generator.choice([1, 1, 1, 2])))


async def compare_with_chromium(tab, dialect, seed, pattern_count):
    """Return the patterns that differ, and how many cases of each kind were compared."""
    generator, is_form = random.Random(seed), dialect is Dialect.FORM
    # An <input> strips line breaks from its value.
    characters = [char for char in CHARACTERS if not (is_form and char in "\r\n")]
    cases = []
    for _ in range(pattern_count):
        source = generate_pattern(generator)
        alphabet = [char for char in source if char in characters] + generator.sample(characters, 3)
        strings = ["".join(generator.choices(alphabet, k=generator.randint(0, 4))) for _ in range(12)]
        cases.append((source, strings + characters))
    differences, counts = [], Counter()
    results = await evaluate(tab, f"({MATCH_SCRIPT})({json.dumps(cases)}, {json.dumps(is_form)})")
    for (source, strings), expected in zip(cases, results, strict=True):
        validator = Validator({"pattern": source}, 100, dialect)
        if validator.problem or expected is None:
            counts["invalid"] += 1
            if not validator.problem or expected is not None:
                differences.append((source, validator.problem))
        elif not validator.has_deferred_patterns:
            counts.update(expected)
            pairs = zip(strings, expected, strict=True)
            differences += [
                (source, text) for text, is_match in pairs if validator.is_acceptable(text) != is_match
            ][:1]
    return differences, counts


@direct_only
@pytest.mark.parametrize("dialect", [Dialect.UNDECLARED, Dialect.FORM], ids=["schema", "form"])
async def test_random_patterns_match_as_in_chromium(open_page, dialect):
    differences, counts = await compare_with_chromium(await open_page(), dialect, 0, 2_000)
    assert differences == []
    assert min(counts["invalid"], counts[True], counts[False]) > 100
