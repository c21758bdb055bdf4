"""Family-wise error of every test at .05, over null datasets that are each fitted afresh.

A dataset is a random subset of a recording's subjects, at k = 3, 10 or 20. In the shifted ones each
subject is turned round the time axis by its own random amount. In the "half" ones the film is
intact and half of the features are rest, which tests the maps of components that are real.
"auto" counts datasets in which any dimension passes the bar that n_components="auto" uses.
"""

from typing import Any

import numpy as np
from common import measure, options, show
from recordings import FILMS, recording, zscore
from scipy.stats import binomtest

from neuromvica import MultiViewICA, evaluate
from neuromvica.core.selection import Z_SHARED
from neuromvica.stats import annotate

CASES = ["rest1", *(f"{name} shifted" for name in ["rest1", *FILMS]), "documentary half"]


def shifted(data: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.array([np.roll(view, rng.integers(len(view)), 0) for view in data])


def regressors(length: int, rng: np.random.Generator) -> np.ndarray:
    """Unrelated regressors of the usual kinds: a slow rating, a feature, blocks and rare events."""
    time, noise = np.arange(length), rng.standard_normal((3, length))
    rating, feature = (np.convolve(noise[i], np.hanning(n), "same") for i, n in enumerate((60, 8)))
    blocks = (time + rng.integers(60)) % rng.integers(20, 60) < 10
    return np.column_stack([rating, feature, blocks, noise[2] > np.sort(noise[2])[-7]])


def trial(case: str, seed: int) -> dict[str, Any]:
    rng, (name, *change) = np.random.default_rng([seed, CASES.index(case)]), case.split()
    data = recording(name)
    chosen = rng.permutation(len(data))[: rng.integers(6, len(data) + 1)]
    data, null = shifted(data[chosen], rng) if change == ["shifted"] else data[chosen], slice(None)
    if change == ["half"]:
        rest, start = shifted(recording("rest1")[chosen], rng), rng.integers(600)
        null = rng.permutation(data.shape[2]) < data.shape[2] // 2
        data = np.where(null, rest, zscore(data[:, start : start + rest.shape[1]]))
    model = MultiViewICA((3, 10, 20)[seed % 3], mixing="linear", random_state=seed, verbose=False)
    found = evaluate(model.fit(data), data, permutations=500, splits=0)
    return {
        "component": np.nan if change == ["half"] else float(found.table.significant.any()),
        "map": (found.p_maps[:, null] <= 0.05).any(),
        "annotation": annotate(model, regressors(data.shape[1], rng)).significant.any(),
        "auto": np.nan if change == ["half"] else float(found.order.z.max() > Z_SHARED),
    }


if __name__ == "__main__":
    rows = measure(trial, CASES, options(__doc__, seeds=36))
    tests = ["component", "map", "annotation", "auto"]
    show(rows, datasets=("seed", "count"), **{test: (test, "sum") for test in tests})
    for test in tests:
        errors = rows[test].dropna() if test == "annotation" else rows.dropna()[test]
        result = binomtest(int(errors.sum()), len(errors))
        low, high = result.proportion_ci()
        print(f"{test}: {result.k} of {result.n}, {result.statistic:.1%} ({low:.1%} to {high:.1%})")
