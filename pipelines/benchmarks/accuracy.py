"""Held-out matching, ISC and R² on real recordings at k = 20, beside every peer."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import measure, options, timed
from peers import PEERS, Linear
from recordings import FILMS, folds, isc, matching

from neuromvica import MultiViewICA

K = 20
OURS = {"neuromvica": "auto", "neuromvica, linear": "linear", "neuromvica, nonlinear": "nonlinear"}


def ours(train: np.ndarray, test: np.ndarray, mixing: Any) -> dict[str, float]:
    model, seconds = timed(MultiViewICA(K, mixing=mixing, verbose=False).fit, train)
    predicted = []
    for subject in range(len(test)):
        others = test.copy()
        others[subject] = np.nan
        predicted.append(model.inverse_transform(model.shared_response(others))[subject])
    return scores(model.transform(train), model.transform(test), test - predicted, seconds)


def theirs(train: np.ndarray, test: np.ndarray, fit: Callable[..., Linear]) -> dict[str, float]:
    (filters, patterns), seconds = timed(fit, train, K)
    own = test @ filters
    predicted = (own.sum(0) - own) / (len(own) - 1) @ patterns
    return scores(train @ filters, own, test - predicted, seconds)


def scores(train: np.ndarray, test: np.ndarray, errors: np.ndarray, seconds: float) -> dict:
    found = {"matching": matching(train, test).mean(), "isc": isc(test).mean()}
    return found | {"r2": 1 - np.square(errors).mean(), "seconds": seconds}


def trial(case: tuple[str, str], seed: int) -> dict[str, Any]:
    name, method = case
    score, settings = (ours, [OURS[method]]) if method in OURS else (theirs, PEERS[method])
    table = pd.DataFrame(
        pd.DataFrame(score(*fold, setting) for fold in folds(name)).mean() for setting in settings
    )
    return {"set": name, "method": method, **table.max(), "seconds": table.seconds.min()}


if __name__ == "__main__":
    cases = [(name, method) for name in FILMS for method in [*OURS, *PEERS]]
    rows = measure(trial, cases, options(__doc__, seeds=1))
    for column in ("matching", "isc", "r2", "seconds"):
        table = rows.pivot_table(column, "method", "set", sort=False)
        print(f"\n{column}\n{table.to_string(float_format='{:.3f}'.format)}")
