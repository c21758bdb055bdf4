"""How well estimated components recover known ones, and how well views agree on them."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from neuromvica.errors import InputError

Method = Literal["spearman", "pearson"]


def match_components(
    truth: ArrayLike, estimate: ArrayLike, method: Method = "spearman"
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each true component with its own estimated one, maximising absolute correlation.

    Parameters
    ----------
    truth, estimate
        (samples, components) arrays. Samples with a NaN in either are left out.
    method
        ``"spearman"`` forgives a monotone distortion of each component; ``"pearson"`` does not.

    Returns
    -------
    columns
        (true components,) the matched column of `estimate`, or -1 where it has too few.
    correlations
        (true components,) signed correlations with the match, 0 where there is none.
    """
    if method not in ("spearman", "pearson"):
        raise InputError(f"method is {method!r}. Use 'spearman' or 'pearson'.")
    true, found = np.asarray(truth, dtype=float), np.asarray(estimate, dtype=float)
    if true.ndim != 2 or found.ndim != 2 or len(true) != len(found):
        raise InputError(
            f"truth has shape {true.shape} and estimate {found.shape}. "
            "Pass two (samples, components) arrays with the same samples."
        )
    both = np.hstack([true, found])
    both = both[~np.isnan(both).any(axis=1)]
    if len(both) < 3:
        raise InputError(f"Only {len(both)} samples are free of NaN. Pass at least 3.")
    if method == "spearman":
        both = rankdata(both, axis=0)
    both = both - both.mean(axis=0)
    both /= np.maximum(np.linalg.norm(both, axis=0), np.finfo(float).tiny)
    k = true.shape[1]
    table = both[:, :k].T @ both[:, k:]
    rows, matched = linear_sum_assignment(np.abs(table), maximize=True)
    columns, correlations = np.full(k, -1), np.zeros(k)
    columns[rows], correlations[rows] = matched, table[rows, matched]
    return columns, correlations


def mcc(truth: ArrayLike, estimate: ArrayLike, method: Method = "spearman") -> float:
    """Mean absolute correlation after `match_components`, from 0 to 1 (perfect).

    A true component that is left without a match counts as 0.
    """
    return float(np.abs(match_components(truth, estimate, method)[1]).mean())


def amari_distance(unmixing: ArrayLike, mixing: ArrayLike) -> float:
    """Amari distance in its squared form: 0 when `unmixing` undoes `mixing` up to order and scale.

    Parameters
    ----------
    unmixing
        (components, features) estimated filters, such as ``np.linalg.pinv(model.maps_[0].T)``.
    mixing
        (features, components) true patterns.
    """
    filters, patterns = np.asarray(unmixing, dtype=float), np.asarray(mixing, dtype=float)
    if filters.ndim != 2 or filters.shape != patterns.shape[::-1]:
        raise InputError(
            f"unmixing has shape {filters.shape} and mixing {patterns.shape}. "
            "Pass (components, features) and (features, components)."
        )
    power = (filters @ patterns) ** 2
    leaks = [(power.sum(axis) / power.max(axis) - 1).mean() for axis in (0, 1)]
    return float(np.mean(leaks))


def segment_matching(components: ArrayLike, window: int = 9) -> np.ndarray:
    """How often a stretch of one view is placed at the right time by the other views.

    Each window of a view is correlated with every window of the others' sum, apart from those that
    partly overlap it, and is a hit if the simultaneous one is the best.

    Parameters
    ----------
    components
        (views, time, k) held-out components, as `MultiViewICA.transform` gives them.
    window
        The length of a stretch, in samples.

    Returns
    -------
    (views,) shares of hits among the windows that have no missing sample. NaN if there is none.
    """
    values = np.asarray(components, dtype=np.float32)
    if values.ndim != 3 or len(values) < 2 or not 0 < 2 * window <= values.shape[1]:
        raise InputError(
            f"components has shape {values.shape} and window is {window}. Pass (views, time, k) "
            "with two views or more, and a window of at most half the samples."
        )
    present = np.count_nonzero(np.isnan(values), axis=-1, keepdims=True) == 0
    total, counts, shares = np.nansum(values, 0), present.sum(0), []
    for own, has in zip(values, present, strict=True):
        others = np.where(counts > has, total - np.nan_to_num(own), np.nan)
        first, second = (_unit_windows(x, window) for x in (own, others))
        table, places = first @ second.T, np.arange(len(first))
        right = table.diagonal().copy()
        table[np.isnan(table) | (np.abs(places[:, None] - places) < window)] = -np.inf
        hits = (right > table.max(1))[~np.isnan(right)]
        shares.append(hits.mean() if len(hits) else np.nan)
    return np.array(shares)


def _unit_windows(series: np.ndarray, window: int) -> np.ndarray:
    windows = sliding_window_view(series, window, axis=0).reshape(len(series) - window + 1, -1)
    centred = windows - windows.mean(1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
