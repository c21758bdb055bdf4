"""Charts and pictures as the parts of inline SVG, which takes far less time than matplotlib."""

from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image

from neuromvica.plotting.chart import Axis, Chart, Mark

WIDTH, HEIGHT = 3000, 500  # the units of a path, which the page stretches to fit
_PNG: dict[str, Any] = {"format": "png", "compress_level": 3}
# Noisy maps of small voxels take the second, so that the page's size has a bound.
_JPEG = [{"format": "jpeg", "quality": 88, "subsampling": 0}, {"format": "jpeg", "quality": 75}]
_MOST_BYTES = 160_000


def data_url(image: np.ndarray, smooth: bool = False) -> str:
    """(rows, columns, 3) bytes as a PNG, or as a JPEG if they are `smooth`."""
    for settings in _JPEG if smooth else [_PNG]:
        Image.fromarray(image).save(file := BytesIO(), **settings)
        if file.tell() <= _MOST_BYTES:
            break
    return f"data:image/{settings['format']};base64,{b64encode(file.getvalue()).decode()}"


def ticks(axis: Axis) -> list[tuple[float, str]]:
    """Each tick's percentage of the way along the axis, and its text."""
    named = axis.ticks
    if named is None:
        low, high = sorted([axis.low, axis.high])
        steps = 10 ** np.floor(np.log10((high - low) / 6)) * np.array([1, 2, 5, 10])
        step = steps[(high - low) / steps <= 6.5][0]
        places = np.arange(np.ceil(low / step), high / step + 1e-6) * step
        named = {x: f"{x:zg}".replace("-", "\N{MINUS SIGN}") for x in places}
    return [(round(100 * _share(place, axis), 2), text) for place, text in named.items()]


def path(mark: Mark, chart: Chart) -> str:
    """The outline of a mark. A dot is a line of no length, with round ends."""
    x, y, base = np.broadcast_arrays(
        *(np.ravel(v).astype(float) for v in (mark.x, mark.y, mark.base))
    )
    x = WIDTH * _share(x, chart.x)
    y, base = (HEIGHT * (1 - _share(values, chart.y)) for values in (y, base))
    (known,) = np.nonzero(np.isfinite(x + y + base))
    if mark.kind == "dots":
        return "".join(f"M{x[i]:.0f} {y[i]:.0f}h0" for i in known)
    pieces = []
    for rows in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(known) else ():
        points = _corners(x[rows], y[rows])
        if mark.kind == "band":
            points = np.vstack([points, _corners(x[rows], base[rows])[::-1]])
        moves = np.diff(points, axis=0) if len(points) > 1 else np.zeros(2, int)
        pieces.append("M{} {}l".format(*points[0]) + " ".join(map(str, moves.ravel().tolist())))
    return "".join(pieces)


def _corners(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(points, 2) whole units. Of the points in one column, only the extremes are needed."""
    points = np.column_stack([x, y]).round().astype(int)
    if len(points) > 2 * WIDTH:
        columns, starts = np.unique(points[:, 0], return_index=True)
        ends = [side.reduceat(points[:, 1], starts) for side in (np.minimum, np.maximum)]
        points = np.column_stack([columns, ends[0], columns, ends[1]]).reshape(-1, 2)
    level = np.diff(points[:, 1], prepend=np.nan, append=np.nan) == 0
    return points[~(level[:-1] & level[1:])]


def _share(values: Any, axis: Axis) -> Any:
    return (values - axis.low) / (axis.high - axis.low)


FILTERS: dict[str, Any] = {"data_url": data_url, "ticks": ticks, "path": path}
