"""Maps as slices, as cortical surfaces, or where there is no anatomy as bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neuromvica.plotting.anatomy import Anatomy, Volume
from neuromvica.plotting.chart import BLUE, RED, Axis, Chart, Mark, Picture, Scale, strokes
from neuromvica.plotting.templates import FSAVERAGE, fsaverage, mni_template, rendering

WEIGHT = "Weight (data units per s.d.)"
SILHOUETTE = 228  # the grey of analysed voxels that have no template behind them
_ROWS, _COLUMNS = 2, 4
_TILE, _LABEL, _GAP = 220, 26, 3  # pixels of a slice, of the room below it, and of that beside it
_CONTEXT_MM = 25
_BRAIN_MM = np.array([[-76, -110, -72], [76, 78, 84]])
_DEPTHS = (0.5, 0.15, 0.85)  # from the white to the pial surface
_BARS, _BINS = 14, 600


@dataclass(frozen=True, eq=False)
class Sheet:
    """A drawing that awaits a map: each pixel's feature number, its `shade` in bytes, and notes."""

    numbers: np.ndarray
    shade: np.ndarray
    notes: Sequence[tuple[float, float, str]]

    def picture(
        self, values: np.ndarray, scale: Scale, outlined: np.ndarray | None = None
    ) -> Picture:
        """Colour it by (features,) values, with a line around the features that are `outlined`."""
        colours = scale.paint(np.append(np.nan, values)).take(self.numbers, 0)
        image = (colours * self._gains >> 8).astype(np.uint8)
        if outlined is not None:
            inside = np.append(False, outlined).take(self.numbers)
            around = np.pad(inside, 1)
            core = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
            image[inside & ~core] //= 3
        return Picture(image, self.notes, scale)

    @cached_property
    def _gains(self) -> np.ndarray:
        return np.repeat(self.shade[..., None], 3, 2).astype(np.uint16) + 1


def map_scale(maps: np.ndarray, vmax: float | None = None) -> Scale:
    """One scale for all of (k, features) maps, which a few extreme features do not stretch."""
    sizes = np.abs(maps[np.isfinite(maps)])
    return Scale.around_zero(vmax or (np.quantile(sizes, 0.998) if len(sizes) else 0), WEIGHT)


def bounds(anatomy: Anatomy, points: np.ndarray) -> np.ndarray:
    """(2, 3) the corners of what to show: the voxels, and some of any template around them."""
    assert anatomy.volume is not None
    reach = np.abs(anatomy.volume.affine[:3, :3]).sum(1)
    low, high = points.min(0) - reach / 2, points.max(0) + reach / 2
    if anatomy.in_template:
        low = np.minimum(low, np.maximum(low - _CONTEXT_MM, _BRAIN_MM[0]))
        high = np.maximum(high, np.minimum(high + _CONTEXT_MM, _BRAIN_MM[1]))
    return np.array([low, high]) + [[-0.02], [0.02]] * (high - low)


def slices(anatomy: Anatomy) -> Sheet | None:
    """Axial slices through the analysed voxels, seen from above: left is on the left."""
    if anatomy.volume is None:
        return None
    points = anatomy.volume.points()
    low, high = bounds(anatomy, points)
    step = (high - low)[:2].max() / _TILE
    x, y = np.arange(low[0], high[0], step), np.arange(high[1], low[1], -step)
    bottom, top = np.quantile(points[:, 2], [0.05, 0.97])
    levels = np.linspace(bottom, top, _ROWS * _COLUMNS)
    levels = levels.round(0 if np.ptp(levels) > len(levels) else 1) + 0
    places = np.stack(np.meshgrid(levels, y, x, indexing="ij")[::-1], -1)
    numbers = anatomy.volume.at(places)
    shade = np.where(numbers > 0, SILHOUETTE, 255)
    if anatomy.in_template:
        shade = Volume(*mni_template()).at(places, 255)
    width, height = len(x) + 2 * _GAP, len(y) + _LABEL
    notes = [
        ((i % _COLUMNS + 0.5) * width, (i // _COLUMNS + 1) * height - _LABEL / 2, f"z = {z:g}")
        for i, z in enumerate(levels)
    ]
    sides = [(16.0, 12.0, "L"), (width - 16.0, 12.0, "R")]
    return Sheet(_tiled(numbers, 0), _tiled(shade, 255).astype(np.uint8), [*notes, *sides])


def _tiled(tiles: np.ndarray, blank: int) -> np.ndarray:
    padded = np.pad(tiles, [(0, 0), (0, _LABEL), (_GAP, _GAP)], constant_values=blank)
    return np.vstack([np.hstack([*row]) for row in np.split(padded, _ROWS)])


def surface(anatomy: Anatomy) -> Sheet | None:
    """Both hemispheres from both sides, if the features are on a standard mesh or in MNI space."""
    if anatomy.mesh is None and (anatomy.vertices or not (anatomy.volume and anatomy.in_template)):
        return None
    numbers, shades = [], []
    for side in "LR":
        view = rendering(anatomy.mesh or FSAVERAGE, side)
        numbers.append(np.zeros(view.seen.shape, np.int32))
        shades.append((255 * view.shade).astype(np.uint8))
        if side in anatomy.vertices:
            numbers[-1][view.seen] = anatomy.vertices[side][view.nearest]
        elif anatomy.mesh is None and anatomy.volume is not None:
            numbers[-1][view.seen] = _through_cortex(anatomy.volume, side)
    both = np.hstack(numbers)
    notes = [(14.0, 14.0, "L"), (both.shape[1] - 14.0, 14.0, "R")]
    return Sheet(both, np.hstack(shades), notes) if both.any() else None


def _through_cortex(volume: Volume, side: str) -> np.ndarray:
    """The voxel at mid-thickness under each pixel of a hemisphere, or else one near it."""
    view = rendering(FSAVERAGE, side)
    white, pial = (view.blend(fsaverage(part, side)[0]) for part in ("white", "pial"))
    numbers = np.zeros(len(white), np.int32)
    for depth in _DEPTHS:
        empty = numbers == 0
        numbers[empty] = volume.at(white[empty] + depth * (pial[empty] - white[empty]))
    return numbers * (fsaverage("thick", side)[0][view.nearest] > 0)  # not the medial wall


def weights(values: np.ndarray, names: Sequence[str] | None, size: float) -> Chart:
    """The largest named weights, or without names the range of all, on an axis up to `size`."""
    values, reach = np.nan_to_num(values), Axis.over(WEIGHT, -size, size)
    if names is None:
        starts = np.unique(np.linspace(0, len(values) - 1, _BINS).astype(int))
        highs, lows = np.maximum.reduceat(values, starts), np.minimum.reduceat(values, starts)
        parts = [(highs.clip(min=0), RED), (lows.clip(max=0), BLUE)]
        marks = [Mark("band", starts, part, colour) for part, colour in parts]
        return Chart(Axis("Feature, in the order of the files", 0, len(values)), reach, marks)
    top, marks = np.argsort(-np.abs(values), kind="stable")[:_BARS], []
    for sign, colour in ((1, RED), (-1, BLUE)):
        (rows,) = np.nonzero(sign * values[top] > 0)
        edges, own = strokes(0, values[top][rows]), strokes(rows, rows)
        marks.append(Mark("band", edges, own + 0.36, colour, base=own - 0.36))
    return Chart(reach, Axis.of_names("", [names[i] for i in top]).reversed(), marks)
