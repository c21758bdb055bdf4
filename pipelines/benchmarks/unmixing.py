"""Linear mixtures: Amari distance and time, beside the multiviewica package."""

from typing import Any

import numpy as np
import torch
from common import measure, options, show, timed
from multiviewica import multiviewica

from neuromvica import MultiViewICA
from neuromvica.core.linear import unmix
from neuromvica.metrics import amari_distance

SAMPLES = 1000
NOISES = (0.1, 1.0, 3.0)  # the peer's setting, of which each case gets the best in hindsight
CASES = [("laplace", 15, sd) for sd in (0.01, 0.1, 0.3, 0.5, 1.0, 2.0)]
CASES += [("laplace", 40, 1.0), ("gaussian", 4, None), ("mixed", 4, None)]


def corrupted(rng: np.random.Generator, kind: str, k: int, sd: float | None) -> np.ndarray:
    """Laplace sources in 10 views. Gaussian ones, in 5 views, have noise s.d. uniform on (0, 1)."""
    if kind == "laplace":
        return rng.laplace(size=(SAMPLES, k)) + sd * rng.standard_normal((10, SAMPLES, k))
    sources, sds = rng.standard_normal((SAMPLES, k)), rng.uniform(size=(5, 1, k))
    if kind == "mixed":
        sources[:, k // 2 :], sds[..., k // 2 :] = rng.laplace(size=(SAMPLES, k // 2)), 1
    return sources + sds * rng.standard_normal((5, SAMPLES, k))


def trial(case: tuple[str, int, float | None], seed: int) -> dict[str, Any]:
    rng, k = np.random.default_rng(seed), case[1]
    noisy = corrupted(rng, *case)
    mixings = rng.standard_normal((len(noisy), k, k))
    views = noisy @ mixings.mT

    def distance(unmixings: Any) -> float:
        return float(np.mean(list(map(amari_distance, unmixings, mixings))))

    auto = MultiViewICA(verbose=False).fit(views)
    model, seconds = timed(MultiViewICA(k, mixing="linear", verbose=False).fit, views)
    white = torch.tensor(views / views.std(1, keepdims=True))
    stage_b = timed(unmix, white, torch.ones_like(white[..., :1]), 0, False)[1]
    peer = {}
    for noise in NOISES:
        (_, theirs, _), spent = timed(multiviewica, views.mT, noise=noise, random_state=seed)
        peer |= {f"theirs {noise}": distance(theirs), f"their seconds {noise}": spent}
    return {
        "ours": distance([np.linalg.inv(maps.T) for maps in model.maps_]),
        "seconds": seconds,
        "stage_b": stage_b,
        **peer,
        "auto_linear": auto.mixing_ == "linear",
        "auto_k": auto.n_components_ == k,
    }


if __name__ == "__main__":
    rows = measure(trial, CASES, options(__doc__))
    best = rows.groupby("case")[[f"theirs {noise}" for noise in NOISES]].transform("median")
    for column, name in (("theirs", "theirs"), ("their_seconds", "their seconds")):
        chosen = zip(rows.index, best.to_numpy().argmin(1), strict=True)
        rows[column] = [rows[f"{name} {NOISES[index]}"][row] for row, index in chosen]
    medians = {
        name: (name, "median") for name in ("ours", "theirs", "stage_b", "seconds", "their_seconds")
    }
    counts = {name: (name, "sum") for name in ("auto_linear", "auto_k")}
    show(rows, **medians, our_worst=("ours", "max"), their_worst=("theirs", "max"), **counts)
