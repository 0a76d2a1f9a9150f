"""Parsing of durations, and formatting of numbers for reports."""

import re

Duration = float | str

_SECONDS_PER_UNIT = frozendict(ms=0.001, s=1.0, m=60.0, h=3600.0)
_COMPONENT_PATTERN = r"(\d+(?:\.\d+)?|\.\d+)\s*(ms|s|m|h)\s*"
_MAX_DURATION_SECONDS = 366 * 86_400


def parse_duration(duration: Duration) -> float:
    """Convert a number of seconds, or text such as ``250ms`` or ``1m30s``, to seconds.

    Raises:
        ValueError: ``duration`` is malformed, negative or longer than a year.
    """
    text = str(duration).strip().lower()
    if re.fullmatch(f"(?:{_COMPONENT_PATTERN})+", text):
        components = re.findall(_COMPONENT_PATTERN, text)
        seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in components)
    else:
        try:
            seconds = float(text)
        except ValueError:
            seconds = -1
    if not 0 <= seconds <= _MAX_DURATION_SECONDS:
        raise ValueError(f"Expected a duration such as 250ms, 30s or 1m30s, got {duration!r}.")
    return seconds


def format_number(value: float | None) -> str:
    """Format ``value`` with about three significant digits and no exponent."""
    if value is None:
        return "-"
    if abs(value) >= 99.95 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def format_duration(duration_ms: float | None) -> str:
    if duration_ms is None:
        return "-"
    if duration_ms < 1000:
        return f"{format_number(duration_ms)} ms"
    return f"{format_number(duration_ms / 1000)} s"
