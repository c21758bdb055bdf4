"""Held-out MCC of nonlinear mixtures in every setting, with default options."""

from typing import Any

import numpy as np
from common import HELD_OUT, measure, options, show, timed, worst_view

from neuromvica import MultiViewICA, TemporalICA
from neuromvica.simulate import simulate_series, simulate_views

GAUSSIAN_SOURCES, GAUSSIAN_NOISE = {"sources": "gaussian"}, {"noise": "gaussian"}
NOISELESS = {"noise_sd": [0, 0.5]}
# Setting, views, sources, layers, activation, samples, and changes to the simulation's defaults.
CASES: list[tuple[str, int, int, int, str, int, dict[str, Any]]] = [
    ("views", 2, 6, 2, "leaky", 20_000, {}),
    ("views", 2, 5, 2, "saturating", 20_000, {}),
    ("views", 2, 10, 3, "leaky", 50_000, GAUSSIAN_SOURCES),
    ("views", 2, 10, 3, "leaky", 50_000, GAUSSIAN_NOISE),
    ("views", 2, 10, 3, "saturating", 50_000, GAUSSIAN_SOURCES),
    ("views", 2, 10, 3, "saturating", 50_000, GAUSSIAN_NOISE),
    ("views", 2, 6, 2, "leaky", 20_000, {"corruption": "signal-dependent"}),
    ("views", 2, 6, 2, "leaky", 20_000, {"corruption": "quartic"}),
    ("views", 4, 8, 3, "leaky", 50_000, GAUSSIAN_SOURCES),
    ("views", 4, 10, 2, "saturating", 50_000, GAUSSIAN_NOISE),
    ("views", 16, 5, 3, "saturating", 20_000, GAUSSIAN_SOURCES),
    ("views", 16, 10, 3, "leaky", 50_000, GAUSSIAN_NOISE),
    ("views", 2, 20, 3, "leaky", 50_000, {}),
    ("views", 2, 20, 3, "saturating", 50_000, {}),
    ("reference", 2, 10, 3, "leaky", 50_000, NOISELESS),
    ("reference, other 20 wide", 2, 6, 3, "saturating", 20_000, NOISELESS),
    ("temporal", 1, 10, 3, "leaky", 50_000, {}),
    ("temporal", 1, 6, 3, "saturating", 20_000, {}),
]
NAMED = {" ".join(map(str, [*case[:-1], *case[-1].items()])): case for case in CASES}


def trial(name: str, seed: int) -> dict[str, Any]:
    setting, n_views, k, n_layers, activation, n, changes = NAMED[name]
    mixing = {"n_layers": n_layers, "activation": activation, "seed": seed, **changes}
    if setting == "temporal":
        train, test = simulate_series(k, n + HELD_OUT, **mixing).split(n)
    else:
        train, test = simulate_views(n_views, k, n + HELD_OUT, **mixing).split(n)
    widen = np.random.default_rng(seed).standard_normal((k, 20)) / k**0.5

    def observed(views: np.ndarray) -> Any:
        if "wide" in setting:
            return [views[0], np.tanh(views[1] @ widen / 2)]
        return views[0] if setting == "temporal" else views

    def fit(**more: Any) -> tuple[float, float]:
        reference = 0 if "reference" in setting else None
        model = TemporalICA() if setting == "temporal" else MultiViewICA(reference=reference)
        seconds = timed(model.set_params(verbose=False, **more).fit, observed(train.views))[1]
        found = model.transform(observed(test.views)).reshape(n_views, HELD_OUT, -1)
        return worst_view(test.corrupted, found[: None if reference is None else 1]), seconds

    score, seconds = fit()
    return {"mcc": score, "seconds": seconds, "linear": fit(n_components=k, mixing="linear")[0]}


if __name__ == "__main__":
    rows = measure(trial, NAMED, options(__doc__))
    medians = {name: (name, "median") for name in ("linear", "mcc", "seconds")}
    show(rows, **medians, worst=("mcc", "min"))
