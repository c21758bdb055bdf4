"""A run's volumes, interpolated to other moments. A missing volume is never filled in."""

import numpy as np
from scipy import sparse

SNAP = 0.02  # of a TR: closer to a volume than this is at it
_LOBES = 3
_GAP = 1.5  # spacings between volumes, beyond which nothing is known between them


def interpolation(
    times: np.ndarray, kept: np.ndarray, wanted: np.ndarray, tr: float
) -> sparse.csr_array:
    """(wanted, volumes) weights, with an empty row for each moment that is unknown.

    The kernel is Lanczos's, which keeps the signal's size between volumes. It widens to `tr` if
    that is the longer, against aliasing. Near a gap or an end it is a triangle, which needs fewer.
    """
    steps = np.diff(times)
    own = float(np.median(steps))
    width = tr if tr > (1 + SNAP) * own else own
    reach = int(np.ceil(_LOBES * width / own))
    taps = np.searchsorted(times, wanted - SNAP * own)[:, None] + np.arange(-reach, reach + 1)
    columns = taps.clip(0, len(times) - 1)
    usable, distance = (taps == columns) & kept[columns], times[columns] - wanted[:, None]
    before, after = distance[:, reach - 1], distance[:, reach]
    exact = usable[:, reach] & (np.abs(after) <= SNAP * own)
    between = usable[:, reach - 1] & usable[:, reach] & (after - before <= _GAP * own)

    regular = usable.all(1) & (np.ptp(np.diff(distance), axis=1) <= SNAP * own)
    scaled = distance / width
    lanczos = np.sinc(scaled) * np.sinc(scaled / _LOBES) * (np.abs(scaled) < _LOBES)
    base = np.maximum(np.where(between, after - before, own), width * (width > own))[:, None]
    weights = np.where(regular[:, None], lanczos, (1 - np.abs(distance) / base).clip(0) * usable)
    if width == own:
        weights[exact] = np.arange(taps.shape[1]) == reach
    weights *= (exact | between)[:, None]
    rows, places = np.nonzero(weights)
    values = (weights[rows, places] / weights.sum(1)[rows]).astype(np.float32)
    return sparse.csr_array((values, (rows, columns[rows, places])), (len(wanted), len(times)))
