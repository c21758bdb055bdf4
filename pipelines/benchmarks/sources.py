"""Recovery of the sources themselves, as one view's noise shrinks and as views are added."""

from typing import Any

import matplotlib.pyplot as plt
from common import FIGURES, HELD_OUT, band, measure, options, show

from neuromvica import MultiViewICA
from neuromvica.metrics import mcc
from neuromvica.simulate import simulate_views

SAMPLES = 10_000
CASES = [("noise", sd) for sd in (1.0, 0.5, 0.2, 0.05)] + [("views", n) for n in (2, 4, 8, 16)]


def trial(case: tuple[str, Any], seed: int) -> dict[str, Any]:
    varied, value = case
    n_views, sd = (2, [value, 1.0]) if varied == "noise" else (value, 1.0)
    mixture = simulate_views(n_views, 6, SAMPLES + HELD_OUT, noise_sd=sd, seed=seed)
    train, test = mixture.split(SAMPLES)
    model = MultiViewICA(verbose=False).fit(train.views)
    if varied == "noise":  # one view's components are known up to scalar functions
        found, best, method = model.transform(test.views)[0], test.corrupted[0], "spearman"
    else:
        found, best, method = model.shared_response(test.views), test.corrupted.mean(0), "pearson"
    r, ceiling = (mcc(test.sources, x, method) for x in (found, best))
    return {"varied": varied, "value": value, "r": r, "true": ceiling, "gap": ceiling - r}


if __name__ == "__main__":
    rows = measure(trial, CASES, options(__doc__))
    show(rows, r=("r", "median"), worst=("r", "min"), true=("true", "median"), gap=("gap", "max"))
    figure, panels = plt.subplots(1, 2, figsize=(8, 3), layout="constrained", sharey=True)
    titles = {
        "noise": ("Noise s.d. of view 1", "View 1's components (rank correlation)"),
        "views": ("Views", "Shared response (Pearson)"),
    }
    for axes, (varied, part) in zip(panels, rows.groupby("varied"), strict=False):
        band(axes, part.value, part.r, "fitted")
        band(axes, part.value, part.true, "true corrupted sources", linestyle="--")
        axes.set(xscale="log", xlabel=titles[varied][0], title=titles[varied][1])
        axes.set_xticks(ticks := part.value.unique(), [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
    panels[0].set_ylabel("Correlation with the sources")
    panels[1].legend(frameon=False)
    figure.savefig(FIGURES / "sources.png", dpi=110)
