"""A last check of the clock, from the data: does any subject lag or lead the others?"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import fft, special

from neuromvica.bids.messages import ALIGNING, FILTERS, PARTICIPANTS, Log
from neuromvica.bids.segments import Segment
from neuromvica.bids.workers import Workers
from neuromvica.errors import InputError
from neuromvica.runtime.lazy import Lazy
from neuromvica.runtime.matrix import StoredView
from neuromvica.runtime.store import Kept, Scratch
from neuromvica.spaces.files import listing
from neuromvica.views import Layout

TOLERATED_VOLUMES = 2
TOLERATED_SECONDS = 2.25  # a person's haemodynamic delay can be almost this far from the mean
MIN_SAMPLES = 40
MAX_SIGNALS = 256
MAX_COLUMNS_PER_SIGNAL = 32
PREWHITENING = 0.8  # sharpens the peak, without lifting noise as plain differences do
FALSE_ALARM_RATE = 1e-3  # per dataset, of the first of a clear peak's three conditions
MIN_RISE = 2.0  # in standard deviations of the null
MIN_SPREAD = 3.0  # n equal coincidences score sqrt(n)


def check_offsets(
    views: Mapping[str, StoredView],
    groups: np.ndarray,
    segments: Sequence[Segment],
    workers: Workers,
    tr: float,
    onsets_given: bool,
    log: Log,
) -> None:
    """Stop if a subject is clearly out of step with the others. If onsets were given, only warn."""
    scratch, compared = Scratch(), [segment for segment in segments if len(segment.subjects) > 1]

    def coarse(subject: str) -> dict[str, Kept]:
        data, places = sample_columns(views[subject], groups)
        own = (segment for segment in compared if subject in segment.subjects)
        return {x.name: scratch.keep(coarsen(data[x.rows], places)) for x in own}

    subjects = list(views) if compared else []
    kept = dict(zip(subjects, workers.map(coarse, subjects, "Comparing onsets"), strict=True))
    rate = FALSE_ALARM_RATE / sum(len(segment.subjects) for segment in segments)
    certain, possible = [], []
    for segment in compared:
        signals = Lazy(np.asarray, (kept[subject][segment.name] for subject in segment.subjects))
        # The others' mean delay is itself uncertain, the more so the fewer they are.
        natural = TOLERATED_SECONDS * np.sqrt(len(signals) / (len(signals) - 1)) / tr
        for subject, lag in zip(segment.subjects, clear_offsets(signals, rate), strict=True):
            if abs(lag) > max(TOLERATED_VOLUMES, natural) and not onsets_given:
                certain.append(_describe(subject, segment.name, lag, tr))
            elif abs(lag) > min(TOLERATED_VOLUMES, natural):
                possible.append(_describe(subject, segment.name, lag, tr))
    if certain:
        raise InputError(
            f"Subjects are out of step with the others: {listing(certain)}. Row for row, they are "
            "not at the same moment of the stimulus. "
            f"{ALIGNING} Or leave these out with {PARTICIPANTS} or {FILTERS}."
        )
    if possible:
        log.warn(f"Check the stimulus onsets, since responses are offset: {listing(possible)}.")


def neighbourhoods(layout: Layout) -> np.ndarray:
    """Return (signals, members) columns that lie near each other, a sample of them if many."""
    order = np.arange(width := len(layout.ids))
    if width > MAX_SIGNALS and layout.shape is not None:
        ijk = np.unravel_index(layout.ids, layout.shape, order="F")
        order = np.lexsort(np.array(ijk) // np.ceil(np.cbrt(width / MAX_SIGNALS)))
    count = min(width, MAX_SIGNALS)
    members = int(np.clip(round(width / count), 1, MAX_COLUMNS_PER_SIGNAL))
    return order[np.linspace(0, width - 1, count * members).round().astype(int)].reshape(count, -1)


def sample_columns(view: StoredView, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Only the columns that are in some groups, and the groups as positions among those."""
    columns, places = np.unique(groups, return_inverse=True)
    return view.filled(columns), places


def coarsen(data: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return (time - 1, signals) prewhitened sums of neighbours, zero where samples are missing."""
    values = data.T[groups.T]
    sums = np.add.reduce(values, axis=0, where=~np.isnan(values)).T
    sums[np.isnan(values).all(axis=(0, 1))] = np.nan
    signals = np.nan_to_num(sums[1:] - np.float32(PREWHITENING) * sums[:-1])
    tiny = np.finfo(np.float32).tiny
    signals /= np.maximum(np.linalg.norm(signals, axis=0), tiny)
    # Volumes get equal weight, so that head jerks do not decide.
    return signals / np.maximum(np.linalg.norm(signals, axis=1, keepdims=True), tiny)


def clear_offsets(signals: Sequence[np.ndarray], rate: float) -> list[int]:
    """Return by how many samples each view clearly lags the sum of the others, or else 0.

    Parameters
    ----------
    signals
        Each view's (time, signals) output of `coarsen`.
    rate
        The accepted chance that a view unrelated to the others has a significant peak.
    """
    length = len(signals[0])
    if length < MIN_SAMPLES:
        return [0] * len(signals)
    lags = np.arange(-(length // 2), length // 2 + 1)
    size = fft.next_fast_len(length + length // 2 + 1, real=True)
    present = np.array([own.any(axis=1) for own in signals], dtype=float)
    total, counts = sum(signals[1:], signals[0]), present.sum(axis=0)
    total_spectrum = fft.rfft(total, size, axis=0)
    offsets = []
    for own, has in zip(signals, present, strict=True):
        spectrum = fft.rfft(own, size, axis=0)
        cross = np.einsum("wf,wf->w", spectrum, (total_spectrum - spectrum).conj())
        pairs = np.correlate(has, counts - has, "full")[lags + length - 1]
        usable = pairs >= max(pairs.max() / 3, MIN_SAMPLES / 2)
        # Scaled so that chance gives the same variance at every lag.
        curve = fft.irfft(cross, size)[lags[usable]] / np.sqrt(pairs[usable])
        lag = _clear_peak(lags[usable], curve, rate) if usable[lags == 0].all() else 0
        offsets.append(lag if lag and _spread(own, total - own, lag) > MIN_SPREAD else 0)
    return offsets


def _clear_peak(lags: np.ndarray, curve: np.ndarray, rate: float) -> int:
    """The lag of a cross-correlation's peak, if it is significant and distinct from lag 0."""
    lag, height = int(lags[curve.argmax()]), curve.max()
    null = curve[np.abs(lags - lag) > 2 * TOLERATED_VOLUMES]
    if lag == 0 or len(null) < MIN_SAMPLES / 2 or not (scale := np.sqrt(np.mean(null**2))):
        return 0
    # Smooth or periodic curves hold few independent values, and so give an uncertain scale.
    autocorrelation = np.correlate(null, null, "full") / (null @ null)
    freedom = 2 * len(null) / (autocorrelation @ autocorrelation)
    # The error rate is shared among lags as 1 / lag**2, since small offsets are the likeliest.
    threshold = -special.stdtrit(freedom, rate / lag**2)
    between = curve[(lags >= min(lag, 0)) & (lags <= max(lag, 0))]
    return lag if height > threshold * scale and height - between.min() > MIN_RISE * scale else 0


def _spread(own: np.ndarray, others: np.ndarray, lag: int) -> float:
    """How far the match at a lag is spread over time, and so not a few coinciding artefacts."""
    late, early = (own, others) if lag > 0 else (others, own)
    products = np.einsum("tf,tf->t", late[abs(lag) :], early[: -abs(lag)])
    return float(products.sum() / np.linalg.norm(products))


def _describe(subject: str, segment: str, lag: int, tr: float) -> str:
    direction = "late" if lag > 0 else "early"
    return f"{subject} is {abs(lag)} volume(s) ({abs(lag) * tr:.3g} s) {direction} in {segment}"
