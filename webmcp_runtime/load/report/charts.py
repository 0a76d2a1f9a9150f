"""Line charts as inline SVG. Labels are not escaped, so they must not contain text from a page."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from webmcp_runtime.load.units import format_number

_WIDTH, _HEIGHT = 520, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 504, 10, 176


class Series(NamedTuple):
    """One line of a chart. ``color`` is a CSS class, and ``values`` has an entry for each bucket."""

    label: str
    color: str
    values: Sequence[float | None]


def render_chart(
    title: str, unit: str, bucket_seconds: float, series: Sequence[Series], placeholder: str = "No samples"
) -> str:
    """Return a ``<figure>`` with the chart, or with ``placeholder`` if no series has a value."""
    series = [line for line in series if any(value is not None for value in line.values)]
    legend = "".join(f'<span class="key {line.color}">{line.label}</span>' for line in series)
    caption = f"<figcaption><b>{title}</b> <small>{unit}</small><span>{legend}</span></figcaption>"
    if not series:
        return f'<figure>{caption}<p class="empty">{placeholder}</p></figure>'
    total_seconds = bucket_seconds * max(len(line.values) for line in series)
    max_value = max(value or 0 for line in series for value in line.values) or 1
    y_step = _round_tick_step(max_value / 4)
    y_tick_count = math.ceil(max_value / y_step)

    def scale_x(seconds: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * seconds / total_seconds, 1)

    def scale_y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / (y_step * y_tick_count), 1)

    elements = []
    for tick in (y_step * index for index in range(y_tick_count + 1)):
        y = scale_y(tick)
        elements.append(f'<path class="grid" d="M{_LEFT} {y}H{_RIGHT}"/>')
        elements.append(f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{format_number(tick)}</text>')
    unit_seconds, suffix = (60, "m") if total_seconds > 300 else (1, "s")
    x_step = _round_tick_step(total_seconds / unit_seconds / 7)
    for tick in (x_step * index for index in range(int(total_seconds / unit_seconds / x_step) + 1)):
        x = scale_x(tick * unit_seconds)
        elements.append(f'<text x="{x}" y="{_HEIGHT - 6}" text-anchor="middle">{tick:g}{suffix}</text>')
    for label, color, values in reversed(series):
        path, markers, command = "", "", "M"
        for index, value in enumerate(values):
            if value is not None:
                x, y = scale_x((index + 0.5) * bucket_seconds), scale_y(value)
                path += f"{command}{x} {y}h0"
                tooltip = f"{label} at {index * bucket_seconds:g} s: {format_number(value)} {unit}"
                markers += f'<circle cx="{x}" cy="{y}" r="4"><title>{tooltip}</title></circle>'
            command = "M" if value is None else "L"
        elements.append(f'<g class="{color}"><path class="line" d="{path}"/>{markers}</g>')
    svg_tag = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title} over time">'
    return f"<figure>{caption}{svg_tag}{''.join(elements)}</svg></figure>"


def _round_tick_step(minimum: float) -> float:
    """Round ``minimum`` up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(minimum))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= minimum)
