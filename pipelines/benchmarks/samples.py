"""Held-out MCC against the number of samples, for mixing="auto" and mixing="linear"."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from common import FIGURES, HELD_OUT, band, measure, options, show

from neuromvica import MultiViewICA
from neuromvica.metrics import mcc
from neuromvica.simulate import simulate_views

SIZES = (200, 500, 1000, 2000, 5000, 20_000, 50_000)
MIXINGS: dict[str, dict[str, Any]] = {
    "linear": {"mixing": "linear"},
    "1 softplus layer": {"n_layers": 1, "activation": "softplus"},
    "2 leaky layers": {},
    "2 saturating layers": {"activation": "saturating"},
}


def trial(case: tuple[str, int], seed: int) -> dict[str, Any]:
    name, n = case
    train, test = simulate_views(2, 6, n + HELD_OUT, seed=seed, **MIXINGS[name]).split(n)
    row: dict[str, Any] = {"mixing": name, "samples": n}
    for mixing in ("linear", "auto"):
        model = MultiViewICA(6, mixing=mixing, verbose=False).fit(train.views)
        row[mixing] = np.mean(list(map(mcc, test.corrupted, model.transform(test.views))))
    return row | {"gain": row["auto"] - row["linear"], "kept": model.mixing_ == "nonlinear"}


if __name__ == "__main__":
    rows = measure(trial, [(name, n) for name in MIXINGS for n in SIZES], options(__doc__))
    medians = {name: (name, "median") for name in ("linear", "auto")}
    show(rows, **medians, worst=("auto", "min"), least_gain=("gain", "min"), kept=("kept", "sum"))
    figure, panels = plt.subplots(1, 4, figsize=(10, 2.8), layout="constrained", sharey=True)
    for axes, (name, part) in zip(panels, rows.groupby("mixing", sort=False), strict=False):
        band(axes, part.samples, part.auto, 'mixing="auto"')
        band(axes, part.samples, part.linear, 'mixing="linear"', linestyle="--")
        axes.set(xscale="log", xlabel="Samples", title=name)
    panels[0].set_ylabel("Held-out MCC")
    panels[0].legend(frameon=False)
    figure.savefig(FIGURES / "samples.png", dpi=110)
