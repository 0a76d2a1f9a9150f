"""Renders the ratios as an SVG bar chart with a logarithmic axis."""

import math
from collections.abc import Sequence

from benchmarks.compare import Comparison

_PLOT_LEFT = 270
_PLOT_RIGHT = 730
_PLOT_TOP = 54
_ROW_HEIGHT = 22
# The axis covers the ratios from 2**_MIN_EXPONENT to 2**_MAX_EXPONENT.
_MIN_EXPONENT = -2
_MAX_EXPONENT = 7
_CAPTION = (
    "Ratio to the peer (higher is better). A tick marks the target: blue meets it, and orange does not."
)
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.grid { stroke: #d8dee4 } .target, .parity { stroke: #1f2328 } .target { stroke-width: 2 }
.met { fill: #2b7bba } .missed { fill: #e08a1e }
"""


def _compute_x(ratio: float) -> float:
    exponent = min(max(math.log2(ratio), _MIN_EXPONENT), _MAX_EXPONENT)
    fraction = (exponent - _MIN_EXPONENT) / (_MAX_EXPONENT - _MIN_EXPONENT)
    return round(_PLOT_LEFT + (_PLOT_RIGHT - _PLOT_LEFT) * fraction, 1)


def _render_text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'


def _render_grid_line(ratio: float, bottom: int) -> list[str]:
    x = _compute_x(ratio)
    return [
        f'<path class="{"parity" if ratio == 1 else "grid"}" d="M{x} {_PLOT_TOP}V{bottom}"/>',
        _render_text(x, _PLOT_TOP - 8, f"{ratio:g}\N{MULTIPLICATION SIGN}", "middle"),
    ]


def _render_bar(comparison: Comparison, y: int) -> list[str]:
    left, right = sorted((_compute_x(1), _compute_x(comparison.ratio)))
    class_name = "missed" if comparison.is_met is False else "met"
    return [
        _render_text(_PLOT_LEFT - 14, y + 16, f"{comparison.case.name} / {comparison.peer}", "end"),
        f'<rect class="{class_name}" x="{left}" y="{y + 4}" width="{right - left:.1f}" height="14"/>',
        f'<path class="target" d="M{_compute_x(comparison.target or 1)} {y + 2}v18"/>',
        _render_text(_PLOT_RIGHT + 56, y + 16, f"{comparison.ratio:.2f}", "end"),
    ]


def render_svg(comparisons: Sequence[Comparison]) -> str:
    bottom = _PLOT_TOP + _ROW_HEIGHT * len(comparisons)
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {bottom + 12}" role="img">',
        f"<title>{_CAPTION}</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _render_text(12, 22, _CAPTION),
    ]
    for exponent in range(_MIN_EXPONENT, _MAX_EXPONENT + 1):
        elements += _render_grid_line(2.0**exponent, bottom)
    for index, comparison in enumerate(comparisons):
        elements += _render_bar(comparison, _PLOT_TOP + _ROW_HEIGHT * index)
    return "\n".join([*elements, "</svg>\n"])
