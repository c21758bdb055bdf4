"""The likelihood of y_i = s + n_i, with independent components and noise free per view."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.density import Density
from neuromvica.core.moments import TINY

# The share of a view's variance that is always noise, so that duplicates have a finite optimum.
NOISE_FLOOR = 1e-7


@dataclass(frozen=True)
class Shapes:
    """The densities of the views' weighted mean and, unless Gaussian, of their residuals."""

    source: Density
    noise: Density | None = None


def weighted_mean(total: Tensor, precision: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Divide the (time, k) precision-weighted sum of views by its weight, and return both."""
    weight = present[..., 0].T @ precision + TINY
    return total / weight, weight


def residuals(outputs: Tensor, mean: Tensor, present: Tensor) -> Tensor:
    """Each view's standardised differences from the mean, stacked as (samples, k)."""
    differences = (outputs - mean) * present
    power = differences.square().sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp_min(1)
    return (differences * (power + TINY).rsqrt()).flatten(0, 1)[present.flatten() > 0]


def negative_log_likelihood(
    mean: Tensor, weight: Tensor, power: Tensor, precision: Tensor, share: Tensor, source: Density
) -> Tensor:
    """The cost per sample for Gaussian noise, apart from the encoders' log determinants.

    The views' density factors into that of their weighted mean and that of the residuals from it.

    Parameters
    ----------
    mean, weight
        (time, k) from `weighted_mean`.
    power, precision
        (views, k) each view's mean square, and one over its noise variance.
    share
        (views, 1) the fraction of the samples that each view has.
    """
    energy = (share * precision * power).sum() * (1 + NOISE_FLOOR * (1 - 1 / len(share)))
    misfit = energy - (mean.square() * weight).mean(0).sum()
    normaliser = weight.log().mean(0).sum() - (share * precision.log()).sum()
    spread = (mean.square().mean(0) + TINY).log().sum()
    return (misfit + normaliser + spread) / 2 + source.cost(mean)


def precisions(log_precision: Tensor) -> Tensor:
    """(views, k) precisions. Two views get the same, as only their summed noise is identified."""
    if len(log_precision) <= 2:
        log_precision = log_precision.mean(0).expand_as(log_precision)
    return log_precision.exp()


def initial_log_precision(outputs: Tensor, present: Tensor) -> Tensor:
    """(views, k) a start from the residuals about the plain mean."""
    mean = outputs.sum(0) / present.sum(0).clamp_min(1)
    power = ((outputs - mean) * present).square().sum(1) / present.sum(1).clamp_min(1)
    if len(outputs) == 1:
        return torch.ones_like(power)  # it has no effect on one view's likelihood
    return -(power * len(outputs) / (len(outputs) - 1) + NOISE_FLOOR).log()


def diversity(log_precision: Tensor) -> Tensor:
    """The part of the log precisions that belongs to no view alone and no component alone."""
    by_view = log_precision - log_precision.mean(0)
    return by_view - by_view.mean(1, keepdim=True)


def levelling(log_precision: Tensor, n_independent: float) -> float:
    """The weight of a Gaussian prior on `diversity`, whose variance is what exceeds chance.

    Differences in noise identify components, so differences that are only chance would turn them.
    """
    n_views, k = log_precision.shape
    if n_views < 3 or k < 2:
        return 0.0
    spread = float(diversity(log_precision).square().sum()) / ((n_views - 1) * (k - 1))
    return 1 / max(spread * n_independent - 2 * n_views / (n_views - 1), 0.2)
