"""One component in time: its course, its spectrum, and its delay behind the stimulus."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.signal import welch

from neuromvica.plotting.chart import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    PALETTE,
    SKY,
    Axis,
    Chart,
    Mark,
    rule,
    uprights,
)
from neuromvica.views import Views

LANES, CURVES = 5, 4  # the most events under a time course, and regressors in a chart of lags
PAIRED_SAMPLES = 600
_SPECTRA = 32  # views from which the power by chance is estimated


@dataclass(frozen=True, eq=False)
class Courses:
    """(views, time, k) held-out components, or (1, time, k) a model's own, and their clock."""

    values: np.ndarray
    views: Views | None

    @property
    def step(self) -> float:
        """Seconds between samples, or 1 without a clock."""
        return self.views.tr if self.views else 1.0

    @property
    def paired(self) -> bool:
        """Whether the views are modalities."""
        return bool(self.views and self.views.joined)

    def axis(self, length: int) -> Axis:
        """That of the first samples, with the segments end to end."""
        return Axis("Time (s)" if self.views else "Sample", 0, length * self.step)

    def boundaries(self) -> np.ndarray:
        """When each later segment starts."""
        runs = self.views.runs if self.views else np.zeros(1)
        return (np.flatnonzero(runs[1:] != runs[:-1]) + 1) * self.step

    def lines(self, own: np.ndarray) -> list[tuple[np.ndarray, str, str]]:
        """The series, colours and labels that stand for one component's (views, time) values."""
        if len(own) == 1:
            return [(own[0], INK, "Fitted response, not held out")]
        if self.views and self.paired:
            return [(own[1], ORANGE, self.views.labels[1]), (own[0], BLUE, "fMRI")]
        counts = np.isfinite(own).sum(0)
        return [(np.nansum(own, 0) / np.where(counts, counts, np.nan), BLUE, "Mean of subjects")]


def time_course(courses: Courses, component: int, events: pd.DataFrame | None = None) -> Chart:
    """The mean and the quartiles over subjects, above a lane for each of some (time, n) events."""
    own = courses.values[:, : PAIRED_SAMPLES if courses.paired else None, component]
    times = np.arange(own.shape[1]) * courses.step
    marks = [Mark("line", times, *line) for line in courses.lines(own)]
    if len(own) > 1 and not courses.paired:
        low, high = _quartiles(own)
        marks.insert(0, Mark("band", times, high, SKY, "Middle half of subjects", low))
    y = Axis.over("s.d.", *(part for mark in marks for part in (mark.y, mark.base)), margin=0.02)
    if events is not None:
        y, lanes = _lanes(y, times, events.iloc[: len(times), :LANES])
        marks += lanes
    starts = courses.boundaries()
    if len(starts := starts[starts <= times[-1]]):
        marks.append(uprights(starts, y.low, y.high, GREY, "New segment"))
    return Chart(courses.axis(len(times)), y, marks)


def _quartiles(own: np.ndarray) -> list[np.ndarray]:
    """As `np.nanquantile` over the views, which is far slower."""
    ordered, last = np.sort(own, 0), (np.isfinite(own).sum(0, keepdims=True) - 1).clip(0)
    found = []
    for place in (0.25 * last, 0.75 * last):
        below, above = (
            np.take_along_axis(ordered, side(place).astype(int), 0) for side in (np.floor, np.ceil)
        )
        found.append((below + (above - below) * (place % 1))[0])
    return found


def _lanes(y: Axis, times: np.ndarray, events: pd.DataFrame) -> tuple[Axis, list[Mark]]:
    height, step = 0.15 * (y.high - y.low), max(round((y.high - y.low) / 4), 1)
    levels = range(int(y.low / step) * step, int(y.high) + 1, step)
    ticks: dict[float, str] = {level: str(level) for level in levels}
    shares, marks = (events - events.min()) / (events.max() - events.min()), []
    for lane, (name, share) in enumerate(shares.items()):
        base = y.low - (lane + 1) * height
        ticks[base + 0.4 * height] = str(name)
        top = base + 0.8 * height * share.to_numpy(float)
        marks.append(Mark("band", times, top, PALETTE[lane + 1], base=base))
    return replace(y, low=y.low - (len(marks) + 0.2) * height, ticks=ticks), marks


def spectrum(courses: Courses, component: int) -> Chart:
    """Welch's estimate of the power, and what the mean would have if nothing were shared."""
    own = courses.values[..., component]

    def power(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = int(np.clip(own.shape[1] // 4, min(32, own.shape[1]), 256))
        hertz, density = welch(np.nan_to_num(series), 1 / courses.step, nperseg=size)
        return hertz[1:-1], 10 * np.log10(np.atleast_2d(density).mean(0)[1:-1] + 1e-12)

    marks = [Mark("line", *power(x), colour, label) for x, colour, label in courses.lines(own)]
    if len(own) > 1 and not courses.paired:
        some = own[:: -(-len(own) // _SPECTRA)] / np.isfinite(own).sum(0).clip(1)
        marks.append(Mark("dashes", *power(some * len(own) ** 0.5), GREY, "If nothing were shared"))
    x = Axis("Frequency (Hz)" if courses.views else "Cycles per sample", 0, 0.5 / courses.step)
    return Chart(x, Axis.over("Power (dB)", *(mark.y for mark in marks)), marks)


def strongest(curves: pd.DataFrame, component: int) -> pd.DataFrame:
    """The peak of each of a component's lag curves, the highest first."""
    own = curves[curves.component == component].sort_values("z", key=abs, ascending=False)
    return own.drop_duplicates("regressor")


def lag_curves(curves: pd.DataFrame, component: int) -> Chart:
    """The strongest regressors' z at each delay, between the corrected thresholds."""
    own, marks = curves[curves.component == component], []
    x = Axis.over("Delay behind the regressor (s)", own.lag, margin=0)
    limits = own.z_threshold.iloc[0] * np.array([-1, 1])
    peaks = strongest(curves, component).head(CURVES).to_dict("records")
    for peak, colour in zip(peaks, PALETTE[1:], strict=False):
        curve = own[own.regressor == peak["regressor"]]
        marks.append(Mark("line", curve.lag, curve.z, colour, str(peak["regressor"])))
        if peak["significant"] or len(curve) == 1:
            marks.append(Mark("dots", peak["lag"], peak["z"], colour))
    guides = [rule(x, 0, colour=PALE), rule(x, limits, "Corrected p = .05")]
    return Chart(x, Axis.over("z", own.z, limits), [*guides, *marks])
