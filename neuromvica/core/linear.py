"""Stage B: linear unmixing by maximum likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.descent import minimise
from neuromvica.core.information import gaussian_scores, negentropy, pointwise_information
from neuromvica.core.moments import (
    best_pairs,
    centre,
    covariance,
    inverse_root,
    leave_one_out_isc,
    mean_of_others,
    paired,
    spread_out,
    standardise,
)
from neuromvica.core.objective import Objective
from neuromvica.core.sparsity import MapPrior

# Iterations, and tolerance in nats over all independent samples, in which 1 is a standard error.
# The densities adapt between rounds, as the components emerge.
_ROUNDS = ((15, 0.1), (25, 0.01), (1000, 0.002))


@dataclass(frozen=True)
class Unmixing:
    """(views or 1, k, k) matrices from centred views to components, and how the search went."""

    matrices: Tensor
    iterations: int
    converged: bool
    used_maps: bool = False


def unmix(
    views: Tensor,
    present: Tensor,
    memory: int,
    tied: bool,
    precise: bool = True,
    maps: Tensor | None = None,
    doubt_maps: bool = True,
) -> Unmixing:
    """Unmix (views, time, k) views, whose samples are dependent if at most `memory` apart.

    `tied` views are already aligned, and get one matrix. Unless `precise`, the search ends early.
    The (features, k) `maps` of tied views bring in a `MapPrior`, which with `doubt_maps` is
    dropped if the time courses object.
    """
    kept = present[..., 0].any(0)
    present = present[:, kept].double()
    views = centre(views[:, kept].double(), present)
    joint = _maximise(views, present, memory, tied, precise, maps)
    if maps is not None and doubt_maps and _time_objects(joint, views, present, memory):
        return _maximise(views, present, memory, tied, precise, None)
    if tied or len(views) == 1:
        return joint
    rows = spread_out(torch.arange(views.shape[1], device=views.device), 4000)
    sample, seen = views[:, rows], paired(present[:, rows])
    chance = (views.shape[-1] * (1 + memory) / views.shape[1]) ** 0.5
    signs = (sample @ joint.matrices).sign()
    if leave_one_out_isc(signs, seen).mean() > 0.05 + chance:
        return joint

    def nats(found: Unmixing) -> float:
        own = standardise(sample @ found.matrices, seen)
        return float(pointwise_information(own, mean_of_others(own, seen), seen).sum())

    return max(joint, _unmix_apart(views, present, memory, precise), key=nats)


def _maximise(
    views: Tensor, present: Tensor, memory: int, tied: bool, precise: bool, maps: Tensor | None
) -> Unmixing:
    return list(_rounds(views, present, memory, tied, precise, maps))[-1]


def _rounds(
    views: Tensor, present: Tensor, memory: int, tied: bool, precise: bool, maps: Tensor | None
) -> Iterator[Unmixing]:
    within = covariance(views, present)
    whitening = inverse_root(within.mean(0, keepdim=True) if tied else within)
    prior = None
    if maps is not None:
        mean, length = views.sum(0) / present.sum(0) @ whitening[0], views.shape[1]
        patterns = maps.double() @ whitening[0].inverse()
        prior = MapPrior(patterns, mean.T @ mean / length, length / (1 + memory))
    objective = Objective(views @ whitening, present, memory, tied, prior)
    state, iterations = objective.start(), 0
    for index, (budget, tolerance) in enumerate(_ROUNDS if precise else _ROUNDS[:2]):
        state = objective.adapt(state, first=index == 0)
        state, spent, converged = minimise(
            state,
            torch.cat([part.flatten() for part in state]),
            objective.move,
            objective.cost,
            objective.precondition,
            budget,
            tolerance * (1 + memory) / views.shape[1],
        )
        iterations += spent
        yield Unmixing(whitening @ state[0], iterations, converged, maps is not None)


def _time_objects(guided: Unmixing, views: Tensor, present: Tensor, memory: int) -> bool:
    """Whether time courses are clearly more independent without the prior, as when maps overlap."""
    counts, k = present.sum(0, keepdim=True), views.shape[-1]
    mean = views.sum(0, keepdim=True) / counts
    before = negentropy(mean @ guided.matrices, counts.sign()).sum()
    for free in _rounds(views, present, memory, True, False, None):
        gain = negentropy(mean @ free.matrices, counts.sign()).sum() - before
        # By chance, this chi-square gains about 1 for each pair of components that may turn.
        excess = float(2 * gain * mean.shape[1] / (1 + memory)) / (k * (k - 1) + 6)
        if excess < 0.5:  # too far off for another round to matter
            break
    return excess > 1


def _unmix_apart(views: Tensor, present: Tensor, memory: int, precise: bool) -> Unmixing:
    """For uncorrelated views: unmix each alone, and pair the components that swell together."""
    alone = [
        unmix(x[None], p[None], memory, True, precise) for x, p in zip(views, present, strict=True)
    ]
    matrices = torch.cat([found.matrices for found in alone])
    sizes = gaussian_scores((views @ matrices).abs(), present)
    for matrix, table in zip(matrices, sizes[present.sum((1, 2)).argmax()].T @ sizes, strict=True):
        order = [match for _, match in sorted(best_pairs(table))]
        matrix.copy_(matrix[:, order])
    return Unmixing(matrices, sum(f.iterations for f in alone), all(f.converged for f in alone))
