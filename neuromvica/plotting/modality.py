"""The other modality's weights: by channel, band and lag, and over the scalp."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from neuromvica.plotting.brain import Sheet
from neuromvica.plotting.chart import PALETTE, Axis, Chart, Mark, Picture, Scale, rule
from neuromvica.spaces.channels import ChannelSpace

_LINES, _LEAST_SENSORS = 6, 4
_SIZE, _LABEL = 170, 22  # pixels of one head, and of its label
_HEAD = 0.6 * np.pi  # radians from the crown to the outline, unless a sensor is lower


@dataclass(frozen=True, eq=False)
class Modality:
    """(k, columns) patterns in a space of channels."""

    space: ChannelSpace
    maps: np.ndarray

    @cached_property
    def scale(self) -> Scale:
        """One for all components."""
        return Scale.around_zero(np.nanmax(np.abs(self.maps)), "Weight")

    @cached_property
    def _bands(self) -> dict[str, np.ndarray]:
        """The rows of each band."""
        bands = np.array([band for _, band in self.space.channels])
        return {band: np.flatnonzero(bands == band) for band in dict.fromkeys(bands.tolist())}

    def _by_lag(self, component: int) -> np.ndarray:
        return self.maps[component].reshape(len(self.space.channels), -1)

    def weights(self, component: int) -> Chart:
        """A curve over the lags for each of a few channels, or else a row of colours for each."""
        rows, lags = np.concatenate([*self._bands.values()]), self.space.lags
        names = [" ".join(filter(None, self.space.channels[row])) for row in rows]
        values, title = self._by_lag(component)[rows], "Delay of the brain (s)"
        if lags is not None and len(lags) > 1 and len(rows) <= _LINES:
            x, curves = Axis.over(title, lags, margin=0), zip(values, PALETTE, names, strict=False)
            marks = [rule(x, 0), *(Mark("line", lags, *curve) for curve in curves)]
            return Chart(x, Axis.over("Weight", self.scale.low, self.scale.high), marks)
        x = Axis.of_names(title, ["HRF"] if lags is None else [f"{lag:g}" for lag in lags], 12)
        y = Axis.of_names("", names, 12).reversed()
        return Chart(x, y, (), self.scale.paint(values), self.scale)

    def topographies(self, component: int) -> Picture | None:
        """Each band from above, nose up, at its strongest lag. None without enough positions."""
        values, images, notes = np.nan_to_num(self._by_lag(component)), [], []
        for band, (rows, sheet, spread) in self._heads.items():
            lag = np.square(values[rows]).sum(0).argmax()
            images.append(sheet.picture(spread @ values[rows, lag], self.scale).image)
            when = "" if self.space.lags is None else f", {self.space.lags[lag]:g} s"
            notes.append(((len(images) - 0.5) * _SIZE, _SIZE + _LABEL / 2, band + when))
        sides = [(10.0, 14.0, "L"), (_SIZE - 10.0, 14.0, "R")]
        return Picture(np.hstack(images), [*notes, *sides], self.scale) if images else None

    @cached_property
    def _heads(self) -> dict[str, tuple[list[int], Sheet, np.ndarray]]:
        """For each band, the rows that have a position, and their `_head`."""
        heads, channels, known = {}, self.space.channels, self.space.positions
        for band, rows in self._bands.items():
            placed = [row for row in rows.tolist() if channels[row][0] in known]
            points = np.array([known[channels[row][0]] for row in placed])
            if len(np.unique(points, axis=0)) >= _LEAST_SENSORS:
                heads[band] = placed, *_head(points)
        return heads


def _head(points: np.ndarray) -> tuple[Sheet, np.ndarray]:
    """A drawing whose features are its pixels near the sensors, and (pixels, sensors) weights."""
    x, y, z = points.T
    polar, azimuth = np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)
    flat = (polar / max(_HEAD, 1.05 * polar.max()) * [np.cos(azimuth), np.sin(azimuth)]).T
    step = 2.3 / _SIZE
    across, up = (np.mgrid[: _SIZE + _LABEL, :_SIZE][::-1] - _SIZE / 2) * [[[step]], [[-step]]]
    pixels, radius = np.stack([across, up], -1), np.hypot(across, up)
    nearest = cdist(pixels.reshape(-1, 2), flat).min(1).reshape(radius.shape)
    gaps = cdist(flat, flat)
    spacing = np.median(np.where(gaps > 1e-6, gaps, np.inf).min(1))
    filled = (radius < 1) & (nearest < max(1.6 * spacing, 0.15))
    nose = np.where(radius > 1, np.abs(up + np.abs(across) - 1.13) + (up < 0.9), 1)
    dots = nearest * (0.7 if len(points) < 100 else 1.5)
    ink = np.minimum.reduce([np.abs(radius - 1), nose, dots]) / step
    shade = np.interp(ink, [0.4, 1.3], [70, 255]).astype(np.uint8)
    spread = RBFInterpolator(flat, np.eye(len(flat)), kernel="linear", smoothing=0.01)
    return Sheet(filled * filled.cumsum().reshape(filled.shape), shade, ()), spread(pixels[filled])
