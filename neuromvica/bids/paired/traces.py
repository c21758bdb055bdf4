"""Regularly sampled features of another modality, and their values at the volumes of a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.signal import fftconvolve
from scipy.special import gamma

from neuromvica.bids.messages import option
from neuromvica.errors import InputError

HRF = "hrf"
MOST_LAGS, LONGEST_LAG = 24, 60.0
_KNOWN = 0.75  # the share of a row's lags that must have been recorded
_HRF_SECONDS = 32.0


@dataclass(frozen=True, eq=False)
class Trace:
    """(samples, features) `values` at `rate` Hz, NaN where unknown.

    Attributes
    ----------
    names
        Each feature's channel, and its band or "".
    start
        The first sample's second on the recording's own clock.
    clock
        From the scanner's seconds to the recording's.
    """

    names: list[tuple[str, str]]
    values: np.ndarray
    rate: float
    start: float
    clock: Callable[[np.ndarray], np.ndarray] = np.asarray

    def at(self, times: np.ndarray, tr: float, lags: np.ndarray | None) -> np.ndarray:
        """(times, features, lags) values `lags` seconds earlier, without what `tr` would alias.

        With no lags there is one, of the values under a haemodynamic response.
        """
        known = np.isfinite(self.values).astype(float)
        values = bridge(self.values)
        values = values - values.mean(0)
        for kernel in [_low_pass(tr * self.rate), *[_hrf(self.rate)] * (lags is None)]:
            padded = np.pad(values, [(len(kernel) // 2,) * 2, (0, 0)], "edge")
            values = fftconvolve(padded, kernel[:, None], "valid", axes=0)
            known = fftconvolve(known, abs(kernel[:, None]) / abs(kernel).sum(), "same", axes=0)
        wanted = self.clock((times[:, None] - (0 if lags is None else lags)).ravel())
        places, samples = (wanted - self.start) * self.rate, np.arange(len(values))
        columns = [
            np.where(
                np.interp(places, samples, share, 0, 0) >= 0.5,
                np.interp(places, samples, x),
                np.nan,
            )
            for x, share in zip(values.T, known.T, strict=True)
        ]
        return np.array(columns).reshape(len(columns), len(times), -1).transpose(1, 0, 2)


def bridge(values: np.ndarray) -> np.ndarray:
    """(samples, features) values with straight lines across gaps, or zeros if none is known."""
    filled, samples = np.array(values, dtype=float), np.arange(len(values))
    for column in filled.T:
        if (gaps := ~np.isfinite(column)).any():
            column[gaps] = (
                0 if gaps.all() else np.interp(samples[gaps], samples[~gaps], column[~gaps])
            )
    return filled


def lag_window(lags: Any, tr: float) -> np.ndarray | None:
    """The delays in seconds, a TR apart or as few TRs as `MOST_LAGS` allows. None for `HRF`."""
    if isinstance(lags, str) and lags == HRF:
        return None
    pair = isinstance(lags, Sequence) and len(lags) == 2 and all(isinstance(x, Real) for x in lags)
    if not (pair and -LONGEST_LAG <= lags[0] <= lags[1] <= LONGEST_LAG):
        raise InputError(
            f"{option('lags')} is {lags!r}. Give {HRF}, or the first and last delay within "
            f"{LONGEST_LAG:g} s of zero, as in 0:12."
        )
    step = tr * max(np.ceil((lags[1] - lags[0]) / tr / (MOST_LAGS - 1)), 1)
    return lags[0] + step * np.arange(int((lags[1] - lags[0]) / step + 1e-6) + 1)


def standardise(lagged: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Z-score a run's (times, features, lags) values over the volumes that count.

    A row that is mostly unknown becomes NaN. In other rows what is unknown takes the mean, and a
    feature that is flat or never known is zero throughout.
    """
    known = np.isfinite(lagged)
    recorded = known.any((0, 2))
    rows = (
        kept & (known[:, recorded].sum((1, 2)) >= _KNOWN * known[0, recorded].size) & recorded.any()
    )
    known &= rows[:, None, None]
    counts = np.maximum(known.sum(0), 1)
    centred = np.where(known, lagged - lagged.sum(0, where=known) / counts, 0)
    sizes = np.sqrt(np.square(centred).sum(0) / counts)
    varies = sizes > 1e-9 * np.abs(np.where(known, lagged, 0)).max(0)
    scores = centred / np.where(varies & (sizes > 1e-14), sizes, np.inf)
    return np.where(rows[:, None, None], scores, np.nan).astype(np.float32)


def _low_pass(samples_per_tr: float) -> np.ndarray:
    if samples_per_tr <= 1.02:
        return np.ones(1)
    scaled = np.arange(-(reach := int(3 * samples_per_tr)), reach + 1) / samples_per_tr
    kernel = np.sinc(scaled) * np.sinc(scaled / 3)
    return kernel / kernel.sum()


def _hrf(rate: float) -> np.ndarray:
    """The usual double gamma, after as many zeros, so that its middle is at no delay."""
    lags = np.arange(int(_HRF_SECONDS * rate) + 1) / rate
    peak, undershoot = (lags ** (a - 1) * np.exp(-lags) / gamma(a) for a in (6, 16))
    kernel = np.concatenate([np.zeros(len(lags) - 1), peak - undershoot / 6])
    return kernel / kernel.sum()
