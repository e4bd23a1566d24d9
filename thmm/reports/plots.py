"""The reports' plots, as PNG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..dataset_builder.errors import require

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9")  # told apart with colour blindness too
_STYLE = {
    "text.parse_math": False,  # a $ in a label is a dollar
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e3e7ec",
    "legend.frameon": False,
}
_MOST_GROUPS = 16
_LONGEST_NAME = 20

Series = Mapping[str, Mapping[str, float]]  # name -> group -> value


@contextmanager
def _figure(png: io.BytesIO, height: float) -> Iterator[Any]:
    matplotlib = require("matplotlib", "report")
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(10, height), layout="constrained")
        yield figure
        figure.savefig(png, format="png", dpi=140)


def grouped_bars(panels: Mapping[str, Series], measure: str) -> bytes:
    """A panel for each grouping, with the last on a line of its own. Values are shares."""
    *upper, last = panels
    with _figure(png := io.BytesIO(), 5.2 if upper else 3.2) as figure:
        axes = figure.subplot_mosaic([upper, [last] * len(upper)] if upper else [[last]])
        for kind, series in panels.items():
            _bars(axes[kind], kind, series)
            axes[kind].set_ylabel(measure)
        figure.legend(*axes[last].get_legend_handles_labels(), loc="outside upper center", ncols=len(_COLOURS))
    return png.getvalue()


def _bars(axes: Any, kind: str, series: Series) -> None:
    every = list(next(iter(series.values())))
    groups, width = every[:_MOST_GROUPS], 0.8 / len(series)
    for i, (name, values) in enumerate(series.items()):
        places = [place + width * (i + 0.5) - 0.4 for place in range(len(groups))]
        axes.bar(places, [100 * values[group] for group in groups], width, label=name, color=_COLOURS[i])
    names = [group if len(group) <= _LONGEST_NAME else f"{group[: _LONGEST_NAME - 1]}…" for group in groups]
    slanted = {"rotation": 30, "ha": "right"} if max(map(len, names)) * len(names) > 100 else {}
    axes.set_xticks(range(len(groups)), names, **slanted)
    axes.set_xlabel(kind if groups == every else f"{kind} (the first {len(groups)} of {len(every)})")
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")


def intervals(names: Sequence[str], panels: Mapping[str, Sequence[Mapping[str, float]]]) -> bytes:
    """For each name a `difference` between `low` and `high`, in panels side by side."""
    with _figure(png := io.BytesIO(), 0.8 + 0.27 * len(names)) as figure:
        all_axes = figure.subplots(1, len(panels), sharey=True)
        for axes, (measure, values) in zip(all_axes, panels.items(), strict=True):
            for line, value in enumerate(values):
                colour = _COLOURS[0] if value["low"] > 0 else _COLOURS[3] if value["high"] < 0 else "#7a8490"
                axes.plot([100 * value["low"], 100 * value["high"]], [line, line], color=colour)
                axes.plot(100 * value["difference"], line, "o", color=colour, markersize=4)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set(xlabel=measure, ylim=(len(names) - 0.5, -0.5))
            axes.set_yticks(range(len(names)), names)
            axes.grid()
    return png.getvalue()


def histograms(lengths: Mapping[str, Mapping[str, Any]]) -> bytes:
    """Each field's `histogram` of token counts, and its `mean`."""
    columns = min(3, len(lengths))
    lines = -(-len(lengths) // columns)
    with _figure(png := io.BytesIO(), 2.3 * lines) as figure:
        for i, (field, counted) in enumerate(lengths.items()):
            axes, counts = figure.add_subplot(lines, columns, i + 1), counted["histogram"]
            edges = [counted["bin_width"] * edge for edge in range(len(counts) + 1)]
            axes.stairs(counts, edges, fill=True, color=_COLOURS[i])
            axes.axvline(counted["mean"], color="black", linewidth=0.8, linestyle="--")
            axes.set(title=f"{field}, mean {counted['mean']:,.0f}", xlabel="tokens", ylabel="patents")
    return png.getvalue()


def precision_recall(curves: Mapping[str, tuple[list[float], list[float]]], chosen: tuple[float, float]) -> bytes:
    """Curves as (recalls, precisions), and the point of the decisions that were scored."""
    with _figure(png := io.BytesIO(), 4.2) as figure:
        axes = figure.subplots()
        for (name, curve), colour in zip(curves.items(), _COLOURS, strict=False):
            axes.plot(*([100 * value for value in values] for values in curve), label=name, color=colour)
        axes.plot(100 * chosen[0], 100 * chosen[1], "o", color="black", label="the decisions scored", clip_on=False)
        axes.set(xlabel="micro recall (%)", ylabel="micro precision (%)", xlim=(0, 100), ylim=(0, 101))
        axes.grid()
        figure.legend(loc="outside right upper")
    return png.getvalue()
