"""Draw a chart or a picture on matplotlib axes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from neuromvica.plotting.chart import Chart, Mark, Picture, Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.1},
    "dashes": {"linewidth": 1, "linestyle": "--"},
    "dots": {"linestyle": "", "marker": "o", "markersize": 4.5},
}


def draw(figure: Chart | Picture, ax: "Axes | None") -> "Axes":
    """Draw on `ax`, or on a new figure. Users' names are never read as mathtext."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7.5, 4), layout="constrained")[1]
    if isinstance(figure, Picture):
        ax.imshow(figure.image)
        ax.set_axis_off()
        for column, row, text in figure.notes:
            ax.text(column, row, text, ha="center", va="center", size="small", parse_math=False)
    else:
        _chart(figure, ax)
    if figure.scale is not None:
        _colour_bar(figure.scale, ax)
    return ax


def _chart(chart: Chart, ax: "Axes") -> None:
    x, y = chart.x, chart.y
    if chart.image is not None:
        extent = x.low, x.high, y.low, y.high
        ax.imshow(chart.image, extent=extent, aspect="auto", interpolation="nearest")
    drawn = {mark.label: _mark(mark, ax) for mark in chart.marks}
    for side, axis in ((ax.xaxis, x), (ax.yaxis, y)):
        side.set_label_text(axis.label, parse_math=False)
        if axis.ticks is not None:
            side.set_ticks([*axis.ticks], [*axis.ticks.values()], parse_math=False)
    ax.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
    ax.spines[["top", "right"]].set_visible(False)
    if labels := [*filter(None, drawn)]:
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3}
        handles = [drawn[label] for label in labels]
        for text in ax.legend(handles, labels, frameon=False, fontsize="small", **place).texts:
            text.set_parse_math(False)


def _mark(mark: Mark, ax: "Axes") -> Any:
    if mark.kind == "band":
        return ax.fill_between(mark.x, mark.base, mark.y, color=mark.colour, linewidth=0)
    return ax.plot(np.ravel(mark.x), np.ravel(mark.y), color=mark.colour, **_STYLES[mark.kind])[0]


def _colour_bar(scale: Scale, ax: "Axes") -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize

    colours = ScalarMappable(Normalize(scale.low, scale.high), ListedColormap(scale.table / 255))
    bar = ax.figure.colorbar(colours, ax.inset_axes((1.02, 0.2, 0.025, 0.6)))
    bar.set_label(scale.label, size="small")
