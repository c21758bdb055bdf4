"""Other methods. Each takes (subjects, time, features) data and k, and gives filters and patterns.

Filters are (subjects, features, k), and patterns (subjects, k, features).
"""

from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial

import numpy as np
from brainiak.funcalign.srm import SRM
from fastsrm.identifiable_srm import IdentifiableFastSRM
from multiviewica import multiviewica
from scipy.linalg import eigh
from sklearn.decomposition import FastICA

Linear = tuple[np.ndarray, np.ndarray]
RIDGES = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)


def fast_srm(data: np.ndarray, k: int, iterations: int = 30) -> Linear:
    model = IdentifiableFastSRM(n_components=k, n_iter=iterations, tol=1e-5, verbose=False)
    with redirect_stdout(None):
        bases = np.array(model.fit(list(data.mT)).basis_list)
    return bases, bases.mT


def brainiak_srm(data: np.ndarray, k: int, iterations: int = 10) -> Linear:
    bases = np.array(SRM(n_iter=iterations, features=k).fit(list(data.mT.astype(float))).w_)
    return bases, bases.mT


def srm_multiviewica(data: np.ndarray, k: int, srm: Callable[..., Linear] = fast_srm) -> Linear:
    bases = srm(data, k)[0]
    filters = bases @ multiviewica((data @ bases).mT.astype(float), random_state=0)[1].mT
    return filters, np.linalg.pinv(filters)


def ridge_mcca(data: np.ndarray, k: int, ridge: float) -> Linear:
    within = data.mT @ data / data.shape[1] + ridge * np.eye(data.shape[2], dtype=data.dtype)
    regressions = np.linalg.solve(within, data.mT)
    hats = sum(map(np.matmul, data, regressions))
    courses = eigh(hats, subset_by_index=(len(hats) - k, len(hats) - 1))[1]
    return _with_patterns(data, regressions @ courses)


def corrca(data: np.ndarray, k: int, ridge: float) -> Linear:
    stacked, total = data.reshape(-1, data.shape[2]), data.sum(0)
    within = stacked.T @ stacked / len(stacked)
    between = total.T @ total / len(stacked) - within
    filters = eigh(between, within + ridge * np.eye(len(within)))[1][:, -k:]
    return _with_patterns(data, np.array([filters] * len(data)))


def group_ica(data: np.ndarray, k: int) -> Linear:
    filters = FastICA(k, random_state=0, max_iter=1000).fit(data.mean(0)).components_.T
    return _with_patterns(data, np.array([filters] * len(data)))


def _with_patterns(data: np.ndarray, filters: np.ndarray) -> Linear:
    return filters, np.linalg.pinv((data @ filters).mean(0)) @ data


# Each method's settings. A benchmark reports the best of them in hindsight.
PEERS: dict[str, list[Callable[[np.ndarray, int], Linear]]] = {
    "FastSRM": [partial(fast_srm, iterations=n) for n in (10, 30)],
    "BrainIAK SRM": [partial(brainiak_srm, iterations=n) for n in (10, 30)],
    "SRM, MultiViewICA": [srm_multiviewica],
    "Ridge multiset CCA": [partial(ridge_mcca, ridge=ridge) for ridge in RIDGES[2:]],
    "CorrCA": [partial(corrca, ridge=ridge) for ridge in RIDGES],
    "ICA of the mean": [group_ica],
}
