"""The report's charts, each as an image in a data URI. An image cannot run or fetch anything, whatever its text."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]
Columns = Sequence[Sequence[float]]

MUTED, BLUE = "#7b8794", "#2563eb"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "whenabouts",
    "text.parse_math": False,  # A dollar sign in a sentence is a dollar sign.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.fontsize": 8,
}
SIZE = (4.4, 3.0)


class Chart(NamedTuple):
    title: str
    uri: str


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


@rc_context(STYLE)
def lines(title: str, x: str, y: str, series: Series, levels: Mapping[str, float] | None = None) -> Chart:
    """A line chart. `levels` are controls, drawn as dashed lines."""
    axes = _axes(title, x, y)
    for name, (xs, ys) in series.items():
        axes.plot(xs, ys, marker="o", markersize=3, label=_short(name))
    for name, level in (levels or {}).items():
        axes.axhline(level, color=MUTED, linestyle="--", linewidth=1, label=name)
    if all(isinstance(value, int) for xs, _ in series.values() for value in xs):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return _image(axes)


@rc_context(STYLE)
def points(title: str, x: str, y: str, series: Series, *, log_x: bool = False, is_map: bool = False) -> Chart:
    axes = _axes(title, x, y, (9.0, 4.4) if is_map else SIZE)
    for name, (xs, ys) in series.items():
        axes.scatter(xs, ys, s=14, alpha=0.8, linewidths=0, label=_short(name))
    if log_x:
        axes.set_xscale("log")
    if is_map:
        axes.set(xticks=[], yticks=[])
    axes.legend(**({"loc": "center left", "bbox_to_anchor": (1, 0.5)} if is_map else {}))
    return _image(axes)


@rc_context(STYLE)
def bars(title: str, x: str, values: Mapping[str, float]) -> Chart:
    axes = _axes(title, x, "")
    axes.barh(np.arange(len(values)), list(values.values()), color=BLUE, tick_label=list(map(_short, values)))
    axes.invert_yaxis()
    return _image(axes)


@rc_context(STYLE)
def forecasts(title: str, x: str, y: str, curves: Mapping[str, tuple[Columns, Columns]]) -> Chart:
    """For each name, the measured (x, y) as dots, and the forecast (x, y, low, high) as a dashed line in a band."""
    axes = _axes(title, x, y, (6.4, 3.6))
    for index, (name, (measured, (xs, ys, lows, highs))) in enumerate(curves.items()):
        axes.scatter(*measured, s=14, color=f"C{index}", label=name)
        axes.plot(xs, ys, color=f"C{index}", linestyle="--")
        axes.fill_between(xs, lows, highs, color=f"C{index}", alpha=0.15, linewidth=0)
    axes.set_xlim(left=0)
    axes.legend(loc="lower right")
    return _image(axes)


def _axes(title: str, x: str, y: str, size: tuple[float, float] = SIZE) -> Any:
    return Figure(size, layout="constrained").add_subplot(title=_short(title), xlabel=x, ylabel=y)


def _short(text: str) -> str:
    """Also without what XML forbids, and without the leading underscore that hides an entry from a legend."""
    text = "".join(char if char.isprintable() else " " for char in text).lstrip("_")
    return text if len(text) <= 48 else f"{text[:47]}…"


def _image(axes: Any) -> Chart:
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The browser draws the text, so a glyph missing here is no loss.
        axes.figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return Chart(axes.get_title("left"), data_uri(content.getvalue(), "svg+xml"))
