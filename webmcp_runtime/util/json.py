"""JSON encoding and decoding that preserves values between Python and JavaScript."""

import gc
import math
import re
from collections.abc import Callable
from typing import Any, overload

import msgspec


def _to_base_type(value: object) -> object:
    """Convert a subclass of str, int or float, such as a PyCDP id, which msgspec does not encode."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise TypeError(f"JSON cannot represent the type {type(value).__name__}")


encode_json = msgspec.json.Encoder(enc_hook=_to_base_type).encode
_decode = msgspec.json.Decoder().decode

# Also match escaped backslashes and complete surrogate pairs, so that no match starts inside them.
_SURROGATE_ESCAPE = re.compile(
    rb"(\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})|\\ud[89a-f][\da-f]{2}", re.IGNORECASE
)
_SQUARE_BRACKETS = bytes.maketrans(b"{}", b"[]")
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_ZEROED_DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
_SIXTEEN_DIGITS = b"0" * 16
_GC_PAUSE_MIN_LENGTH = 50_000


@overload
def decode_json(text: Any) -> Any: ...
@overload
def decode_json[T](text: Any, decoder: Callable[[Any], T]) -> T: ...
def decode_json(text: Any, decoder: Callable[[Any], Any] = _decode) -> Any:
    """Decode JSON text, and replace each lone surrogate with U+FFFD.

    JavaScript strings can contain lone surrogates, and msgspec rejects any message that has one.
    """
    try:
        return decoder(text) if len(text) < _GC_PAUSE_MIN_LENGTH else _decode_without_gc(decoder, text)
    except msgspec.DecodeError:
        data = text.encode() if isinstance(text, str) else bytes(text)
        return decoder(_SURROGATE_ESCAPE.sub(lambda match: match[1] or rb"\ufffd", data))


def _decode_without_gc[T](decoder: Callable[[Any], T], text: Any) -> T:
    """Decode with the garbage collector paused. JSON has no cycles, and collection doubles the time."""
    if not gc.isenabled():
        return decoder(text)
    gc.disable()
    try:
        return decoder(text)
    finally:
        gc.enable()


def encode_json_losslessly(value: object) -> bytes:
    """Encode ``value``, or raise ``ValueError`` if JavaScript would decode a different value."""
    try:
        text = encode_json(value)
        if b"null" in text or _SIXTEEN_DIGITS in text.translate(_ZEROED_DIGITS):
            _reject_inexact_numbers(msgspec.to_builtins(value, enc_hook=_to_base_type))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return text


def _reject_inexact_numbers(value: object) -> None:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if item is not None and type(item) is not str:
                _reject_inexact_numbers(item)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"JSON cannot represent {value}")
    elif isinstance(value, int) and (value.bit_length() > 1023 or float(value) != value):
        raise ValueError(f"JavaScript would round {value}; send it as a string")


def exceeds_depth(text: bytes, max_depth: int) -> bool:
    """Return whether valid JSON ``text`` nests deeper than ``max_depth``. No Python code runs per value."""
    if len(text) <= 2 * max_depth:
        return False
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = text.translate(_SQUARE_BRACKETS, _NON_STRUCTURAL_BYTES).replace(b'""', b"")
    brackets = b"".join(brackets.split(b'"')[::2])
    for _ in range(max_depth):
        if not brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)
