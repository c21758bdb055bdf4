"""Seconds to a held-out MCC of .97, beside the literal algorithm.

Both get their best training length in hindsight: the shortest of a ladder that reaches the target.
Our time is that of a whole fit. The baseline's is its training alone, from our linear fit.
"""

from dataclasses import replace
from typing import Any

import literal
import numpy as np
from common import HELD_OUT, measure, options, show, timed, worst_view

from neuromvica import MultiViewICA, Options
from neuromvica.simulate import Mixture, simulate_views

TARGET = 0.97
PROBLEMS = {
    "6 sources, 2 leaky layers": (6, 20_000, 2, "leaky"),
    "10 sources, 3 leaky layers": (10, 50_000, 3, "leaky"),
    "6 sources, 2 saturating layers": (6, 20_000, 2, "saturating"),
    "10 sources, 3 saturating layers": (10, 50_000, 3, "saturating"),
}
OUR_STEPS = (30, 50, 70, 100, 200, 400, 600, 1000, 1400, 2200, 10_000)
THEIR_STEPS = (500, 1000, 2000, 4000, 8000, 16_000, 32_000)
# The best of a search over rates from .001 to .05, batches and widths on these problems.
TUNING = literal.Tuning(rate=0.02, batch=512, score_width=16)


def ours(train: Mixture, test: Mixture) -> tuple[float, float]:
    for steps in OUR_STEPS:
        model = MultiViewICA(train.views.shape[-1], options=Options(max_steps=steps), verbose=False)
        seconds = timed(model.fit, train.views)[1]
        if (score := worst_view(test.corrupted, model.transform(test.views))) >= TARGET:
            break
    return seconds, score


def theirs(train: Mixture, test: Mixture, seed: int) -> tuple[float, float]:
    start = MultiViewICA(train.views.shape[-1], mixing="linear", verbose=False).fit(train.views)
    seen, unseen = start.transform(train.views), start.transform(test.views)
    for steps in THEIR_STEPS:
        for seconds, encode in literal.train(seen, replace(TUNING, steps=steps), seed):
            if (score := worst_view(test.corrupted, encode(unseen))) >= TARGET:
                return seconds, score
    return seconds, score


def trial(name: str, seed: int) -> dict[str, Any]:
    k, n, n_layers, activation = PROBLEMS[name]
    mixture = simulate_views(
        2, k, n + HELD_OUT, n_layers=n_layers, activation=activation, seed=seed
    )
    train, test = mixture.split(n)
    (seconds, score), (their_seconds, their_score) = ours(train, test), theirs(train, test, seed)
    row = {
        "seconds": seconds,
        "mcc": score,
        "their_seconds": their_seconds,
        "their_mcc": their_score,
    }
    return row | {"ratio": their_seconds / seconds, "reached": np.sum(their_score >= TARGET)}


if __name__ == "__main__":
    rows = measure(trial, PROBLEMS, options(__doc__))
    medians = {name: (name, "median") for name in rows.columns[2:-1]}
    show(rows, **medians, least_ratio=("ratio", "min"), they_reached=("reached", "sum"))
