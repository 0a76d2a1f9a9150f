"""Loads page scripts. Each ``.js`` file is one function, which receives all of its data as arguments."""

import re
from functools import cache
from importlib import resources

from webmcp_runtime.util.json import encode_json

_COMMENT_OR_INDENTATION = re.compile(r"^ *(?:/\*\*[\s\S]*?\*/|//.*)?", re.MULTILINE)


@cache
def load_script(path: str) -> str:
    """Return the script at ``path`` in the package, without the comments that each document would parse."""
    source = resources.files("webmcp_runtime").joinpath(path).read_text("utf-8")
    return _COMMENT_OR_INDENTATION.sub("", source)


def build_call_expression(function: str, *arguments: object) -> str:
    """Return a JavaScript expression that calls ``function`` with JSON ``arguments``."""
    return f"({function})(...{encode_json(arguments).decode()})"


def get_stringify_source() -> str:
    """Return an expression for a ``JSON.stringify`` that ignores a page's ``Array.prototype.toJSON``."""
    return f"({load_script('lanes/stringify.js')})()"


def get_polyfill_source() -> str:
    """Return an expression for a function that installs the polyfill in the page's world."""
    polyfill, interfaces = (load_script(f"lanes/{name}") for name in ("polyfill.js", "model_context.js"))
    return f"(stringify) => ({polyfill})(() => ({interfaces})(stringify))"
