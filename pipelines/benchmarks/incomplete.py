"""What held-out matching loses to missing runs, and to adding a subject after the fit."""

from typing import Any

import numpy as np
from common import measure, options, show
from recordings import FILMS, folds, isc, matching

from neuromvica import MultiViewICA

K, RUNS, LATE = 20, 5, 2


def fit(train: np.ndarray) -> MultiViewICA:
    return MultiViewICA(K, mixing="linear", verbose=False).fit(train)


def trial(name: str, seed: int) -> dict[str, Any]:
    rng, rows = np.random.default_rng(seed), []
    for train, test in folds(name):
        order = rng.permutation(len(train))
        train, test, gaps = train[order], test[order], train[order]
        # The training time is cut into runs, and a fifth of the subject-runs are lost.
        runs = np.array_split(np.arange(train.shape[1]), RUNS)
        for lost in rng.choice(len(train) * RUNS, len(train) * RUNS // 5, replace=False):
            gaps[lost // RUNS, runs[lost % RUNS]] = np.nan
        joint, gapped, late = fit(train), fit(gaps), fit(train[:-LATE])
        for view in train[-LATE:]:
            late.add_view(view)
        whole, holed, added = (
            matching(model.transform(seen), model.transform(test))
            for model, seen in [(joint, train), (gapped, gaps), (late, train)]
        )
        iscs = [isc(model.transform(test))[-LATE:].mean() for model in (joint, late)]
        losses = (whole - holed).mean(), (whole - added)[-LATE:].mean(), iscs[0] - iscs[1]
        rows.append([whole.mean(), *losses])
    return dict(zip(["whole", "missing", "added", "added_isc"], np.mean(rows, 0), strict=True))


if __name__ == "__main__":
    rows = measure(trial, FILMS, options(__doc__, seeds=4))
    losses = {f"lost_{name}": (name, "mean") for name in ("missing", "added", "added_isc")}
    show(rows, matching=("whole", "mean"), **losses)
