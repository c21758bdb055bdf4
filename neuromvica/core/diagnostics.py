"""What each component shares, and whether the data can identify it."""

import torch
from torch import Tensor

from neuromvica.core.fusion import Fusion, pair_correlations
from neuromvica.core.information import (
    gaussian_scores,
    information,
    negentropy,
    scored_information,
)
from neuromvica.core.moments import TINY, average, covariance, paired, standardise

# Above this correlation two views are one recording. Trained encoders match copies less exactly.
_COPY = {True: 1 - 1e-6, False: 0.9995}


def dependence(outputs: Tensor, present: Tensor) -> Tensor:
    """(k,) the largest rank correlation of a component's value or size with another's."""
    k = outputs.shape[-1]
    scores = gaussian_scores(outputs, present)
    # The rank of a Gaussian score's size is known without sorting again.
    ranks = (scores.abs() * 0.5**0.5).erf().clamp(edge := 0.5 / outputs.shape[1], 1 - edge)
    both = torch.cat([scores, standardise(torch.special.ndtri(ranks), present)], -1)
    table = covariance(both, present).abs().view(-1, 2, k, 2, k).amax((1, 3))
    return (table * (1 - torch.eye(k).to(table))).amax(-1).mean(0)


def copies(correlations: Tensor, linear: bool) -> list[tuple[int, int]]:
    """The pairs of views that agree exactly in every component, given `pair_correlations`."""
    same = (correlations > _COPY[linear]).all(0).triu(1)
    return [(first, second) for first, second in same.nonzero().tolist()]


def identified(outputs: Tensor, present: Tensor, memory: int, maps: Tensor | None = None) -> Tensor:
    """(k,) whether the data tell each component from a rotation of it with any other.

    A pair is told apart if either one's mean or residuals over views are not Gaussian, or its
    (features, k) `maps` if the fit used them, or if their noise levels differ. The thresholds are
    in standard errors, just above what a fit's search over k dimensions finds in Gaussian sources
    with equal Gaussian noise.
    """
    n_views, _, k = outputs.shape
    present = paired(present)
    outputs, counts = standardise(outputs, present), present.sum(0, keepdim=True)
    mean, seen = outputs.sum(0, keepdim=True) / counts.clamp_min(1), counts.clamp_max(1)
    n = float(seen.sum()) / (1 + memory)
    residuals = standardise(outputs - mean, present).flatten(0, 1)[None]
    n_residuals = float((counts - seen).sum()) / (1 + memory)
    shape = torch.maximum(
        n * negentropy(mean, seen), n_residuals * negentropy(residuals, present.flatten(0, 1)[None])
    )[0]
    if maps is not None:  # features count half, as neighbours and mirror images are alike
        shape = shape.maximum(
            len(maps) / 2 * negentropy(maps[None], torch.ones_like(maps[None, :, :1]))[0]
        )
    non_gaussian = (2 * shape).sqrt() > 2.5 + 1.15 * k**0.5

    # Log noise variances, relative to the mean's: their level, and their profile over the views.
    noise = (average((outputs - mean).square(), present)[:, 0] + TINY).log()
    level = noise.mean(0) - (average(mean.square(), seen)[0, 0] + TINY).log()
    profile = (noise - noise.mean(0)).T
    apart = (level[:, None] - level).abs() * (n * (1 - 1 / n_views) / 4) ** 0.5 > 3.5
    apart |= torch.cdist(profile, profile) * (n / 4) ** 0.5 > (n_views - 1) ** 0.5 + 2.5
    return (apart | non_gaussian | non_gaussian[:, None]).fill_diagonal_(True).all(1)


def residual_conditions(
    outputs: Tensor, present: Tensor, fusion: Fusion, memory: int
) -> dict[str, Tensor]:
    """(k,) checks that the residuals from the mean are noise, as additive noise requires."""
    present = paired(present)
    scaled = outputs * present / fusion.loadings
    mean = scaled.sum(0, keepdim=True) / present.sum(0).clamp_min(1)
    residuals = (scaled - mean) * present
    scores = (
        gaussian_scores(residuals, present),
        gaussian_scores(mean, present.amax(0, keepdim=True)),
    )
    nats = information(scored_information(*scores, present), present, memory)
    return {
        "residual_mean": average(residuals, present).abs().mean((0, 1)),
        "residual_correlation": pair_correlations(residuals, present).nanmean((1, 2)),
        "residual_dependence": nats.clamp_min(0),
    }
