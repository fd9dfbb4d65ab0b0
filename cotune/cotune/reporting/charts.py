"""The report's charts, as SVG that goes into the page."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from cotune.basis import Basis
from cotune.reporting.layout import shorten
from cotune.results import Exploration, LayerRow
from cotune_hw.bus import MEMORY_PORT

_BLUE, _ORANGE, _GREEN, _GREY = "#0072b2", "#d55e00", "#009e73", "#8a8f98"
_KIND_COLOURS = {"gemm": _BLUE, "stencil": _ORANGE, "none": _GREY}
_MOST_BARS = 40
_STYLE: Any = {
    "svg.fonttype": "none",  # text stays text, in the browser's fonts
    "text.parse_math": False,  # a dollar sign in a layer's name is no formula
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e5e8",
    "legend.frameon": False,
}


def draw_charts(result: Exploration) -> dict[str, str]:
    """By name, leaving out those that the result has no figures for."""
    steps = [layer for layer in result.layers if layer.cycles and layer.bandwidth_bound]
    working = [layer for layer in steps if layer.macs and layer.on != "software"]
    timed = [layer for layer in result.layers if layer.software_time_ms]
    longest = sorted(timed, key=lambda it: -(it.software_time_ms or 0))[:_MOST_BARS]
    shown = [layer for layer in timed if layer in longest]
    charts = {}
    if any(row.resources for row in result.ranking):
        charts["resources"] = _svg("resources", 3.6, lambda it: _time_against_resources(it, result))
    if shown:
        charts["layers"] = _svg(
            "layers", 1.2 + 0.3 * len(shown), lambda it: _before_after(it, shown)
        )
    if working and (peak := result.winner.peak_macs):
        charts["roofline"] = _svg("roofline", 4, lambda it: _roofline(it, working, peak))
    return charts


def _svg(name: str, height_inches: float, draw: Callable[[Figure], None]) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has more fonts
        figure = Figure(figsize=(9.5, height_inches), layout="constrained")
        draw(figure)
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=blank)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _label_plainly(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    axis.set_minor_formatter(NullFormatter())


def _time_against_resources(figure: Figure, result: Exploration) -> None:
    panels = figure.subplots(1, 3, sharey=True)
    labels = {"lut": "LUTs", "dsp": "DSPs", "bram": "block RAMs"}
    for axes, (resource, label) in zip(panels, labels.items(), strict=True):
        for place, row in enumerate(result.ranking, 1):
            if not row.resources:
                continue
            colour = _KIND_COLOURS.get(row.kind, _GREEN)
            point = getattr(row.resources, resource), row.time_ms
            face = "white" if row.basis is Basis.PREDICTED else colour
            axes.plot(*point, "o", color=colour, markerfacecolor=face, label=row.kind)
            axes.annotate(place, point, (6, -3), textcoords="offset points", fontsize=8)
        axes.axvline(getattr(result.board.budget, resource), color=_GREY, linestyle=":")
        axes.set(xlabel=label, yscale="log")
        axes.set_xlim(left=0)
        axes.grid(axis="y")
    panels[0].set_ylabel("time, ms")
    low, high = panels[0].get_ylim()
    if high < 100 * low:  # powers of ten alone would give it one label
        panels[0].yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    _label_plainly(panels[0].yaxis)
    handles, kinds = panels[0].get_legend_handles_labels()
    first_of_kind = dict(zip(kinds[::-1], handles[::-1], strict=True))
    figure.legend(first_of_kind.values(), first_of_kind, loc="outside upper right", ncols=4)


def _before_after(figure: Figure, layers: Sequence[LayerRow]) -> None:
    axes, places = figure.subplots(), np.arange(len(layers))
    before = [layer.software_time_ms or 0 for layer in layers]
    after = [layer.time_ms or 0 for layer in layers]
    axes.barh(places - 0.2, before, 0.4, color=_GREY, label="tuned software", log=True)
    axes.barh(places + 0.2, after, 0.4, color=_BLUE, label="with the winner")
    names = [shorten(it.name, 28) + (" (fused)" if it.fused_into else "") for it in layers]
    axes.set_yticks(places, names)
    axes.set(xlabel="time, ms", ylim=(len(layers) - 0.5, -0.5))
    axes.grid(axis="x")
    _label_plainly(axes.xaxis)
    figure.legend(loc="outside upper right", ncols=2)


def _roofline(figure: Figure, layers: Sequence[LayerRow], peak_macs: float) -> None:
    axes, beat_bytes = figure.subplots(), MEMORY_PORT.beat_bytes
    intensity = np.array([it.macs / (beat_bytes * (it.bandwidth_bound or 1)) for it in layers])
    speed = np.array([it.macs / (it.cycles or 1) for it in layers])
    ridge = peak_macs / beat_bytes
    roof = np.array([min(intensity.min(), ridge) / 2, ridge, max(intensity.max(), ridge) * 2])
    axes.loglog(roof, np.minimum(roof * beat_bytes, peak_macs), color=_GREY)
    axes.annotate(
        f"{peak_macs:g} multipliers", (ridge, peak_macs), (0, 5), textcoords="offset points"
    )
    for kind in dict.fromkeys(layer.type for layer in layers):
        chosen = [layer.type == kind for layer in layers]
        axes.plot(intensity[chosen], speed[chosen], "o", label=kind, alpha=0.8)
    slowest = max(range(len(layers)), key=lambda index: layers[index].cycles or 0)
    point, note = (intensity[slowest], speed[slowest]), f"{shorten(layers[slowest].name)} (longest)"
    axes.annotate(note, point, (6, -12), textcoords="offset points", fontsize=8)
    axes.set(xlabel="MACs per byte on the busier bus channel", ylabel="MACs per cycle")
    axes.set_ylim(top=2 * peak_macs)
    axes.grid()
    _label_plainly(axes.xaxis)
    _label_plainly(axes.yaxis)
    axes.legend(loc="lower right")
