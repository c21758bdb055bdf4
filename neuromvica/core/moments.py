"""Means, whitening and correlations of stacked views with missing samples."""

import torch
from torch import Tensor

TINY = 1e-12


def average(values: Tensor, present: Tensor) -> Tensor:
    """Each view's mean over its present samples, as (views, 1, k)."""
    return present.mT @ values / present.sum(-2, keepdim=True).clamp_min(1)


def centre(values: Tensor, present: Tensor) -> Tensor:
    """Remove each view's mean, and zero its missing samples."""
    return (values - average(values, present)) * present


def deviation(centred: Tensor, present: Tensor) -> Tensor:
    """Each view's standard deviation, as (views, 1, k)."""
    return (average(centred.square(), present) + TINY).sqrt()


def reciprocal(deviations: Tensor) -> Tensor:
    """What standardises each feature: one over its deviation, or zero if it is flat or absent."""
    return torch.where(deviations > 0, 1 / deviations, 0)


def standardise(values: Tensor, present: Tensor) -> Tensor:
    """Give each view's components zero mean and unit variance."""
    centred = centre(values, present)
    return centred / deviation(centred, present)


def covariance(centred: Tensor, present: Tensor) -> Tensor:
    """Each view's (k, k) covariance."""
    return centred.mT @ centred / present.sum(-2, keepdim=True).clamp_min(1)


def paired(present: Tensor) -> Tensor:
    """Keep the samples that another view has too; only those say what is shared."""
    return present * (present.sum(0) > 1)


def mean_of_others(values: Tensor, present: Tensor) -> Tensor:
    """For each view, the mean of the other views at the samples that it has."""
    return (values.sum(0) - values) * (present / (present.sum(0) - 1).clamp_min(1))


def leave_one_out_isc(values: Tensor, present: Tensor) -> Tensor:
    """(views, k) correlations of each view with the mean of the others."""
    present = paired(present)
    own = standardise(values, present)
    return average(own * standardise(mean_of_others(own, present), present), present)[:, 0]


def inverse_root(matrix: Tensor) -> Tensor:
    """Symmetric whitening matrix of a covariance. Directions without variance go to zero."""
    values, vectors = torch.linalg.eigh(matrix)
    floor = values[..., -1:] * torch.finfo(matrix.dtype).eps * 10
    gains = torch.where(values > floor, values.rsqrt(), 0)
    return vectors * gains.unsqueeze(-2) @ vectors.mT


def spread_out(samples: Tensor, limit: int) -> Tensor:
    """At most `limit` of some sample numbers, evenly spaced."""
    if len(samples) <= limit:
        return samples
    return samples[torch.arange(limit, device=samples.device) * len(samples) // limit]


def estimator(design: Tensor) -> Tensor:
    """The (k, time) map to least-squares coefficients, zero along directions that it lacks."""
    exact = design.double()
    return (torch.linalg.pinv(exact.mT @ exact, rtol=1e-12, hermitian=True) @ exact.mT).to(design)


def regress(design: Tensor, targets: Tensor) -> Tensor:
    """Least-squares coefficients."""
    return estimator(design).to(targets.dtype) @ targets


def best_pairs(table: Tensor) -> list[tuple[int, int]]:
    """Pair a square table's rows with its columns, taking the largest remaining entry each time."""
    table, pairs = table.clone(), []
    for _ in range(len(table)):
        row, column = divmod(int(table.argmax()), len(table))
        pairs.append((row, column))
        table[row], table[:, column] = -torch.inf, -torch.inf
    return pairs
