"""JavaScript regular expressions without a page, through regress, which backtracks without a limit.

The runtime's own process only compiles them. A worker process loads this file alone to match them, so it
imports nothing from its package.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import regress

_TOKEN = re.compile(
    r"""(?P<quantified_boundary>\\[bB](?=[*+?]|\{[0-9]+,?[0-9]*\}))
    |(?P<code_point_escape>\\u(?=\{))
    |\\[pP]\{[\w=]*\}|\\.|\[\^?|\(\?<(?![=!])
    |(?P<punctuator>[&!\#$%*+,.:;<=>?@^`~])(?P=punctuator)?
    |.""",
    re.DOTALL | re.VERBOSE,
)


def compile_pattern(source: str, candidate_flags: Sequence[str]) -> tuple[regress.Regex, str]:
    """Compile ``source`` under the first of ``candidate_flags`` that accepts it. Raises ``ValueError``."""
    reason = ""
    for flags in candidate_flags:
        try:
            # regress applies the strict syntax of the v flag only together with the u flag.
            return regress.Regex(_adapt_source(source, flags), "uv" if flags == "v" else flags), flags
        except (regress.RegressError, ValueError) as error:
            reason = str(error)
    raise ValueError(reason)


def _adapt_source(source: str, flags: str) -> str:
    """Rewrite what regress parses differently from JavaScript. Raises ``ValueError`` for invalid syntax."""
    tokens = []
    class_depth = 0
    has_named_group = has_k_escape_in_class = False
    for match in _TOKEN.finditer(source):
        token = match[0]
        if token.startswith("[") and (flags == "v" or not class_depth):
            class_depth += 1
        elif token == "]" and class_depth:
            class_depth -= 1
        elif match["code_point_escape"] and not flags:
            token = "u"
        elif not class_depth:
            if match["quantified_boundary"]:
                raise ValueError("Nothing to repeat")
            has_named_group |= token == "(?<"
        elif token == match["punctuator"] and flags == "v":
            token = rf"\x{ord(token):02X}"  # JavaScript reserves only a doubled one, and regress any two.
        elif token == r"\b":
            token = r"\x08"
        else:
            has_k_escape_in_class |= token == r"\k"
        tokens.append(token)
    if has_named_group and has_k_escape_in_class:
        raise ValueError("Invalid escape")
    return "".join(tokens)


def run_job(job: dict[str, Any], _payload: bytes) -> Iterator[list[bool]]:
    """Yield whether each string of ``job`` matches its pattern."""
    sources = {source for source, _ in job["requests"]}
    patterns = {source: compile_pattern(source, job["flags"])[0] for source in sources}
    yield [patterns[source].find(string) is not None for source, string in job["requests"]]
