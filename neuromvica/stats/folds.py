"""Every view's components at times that their fit did not see."""

from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from neuromvica.core.moments import centre, paired, regress, standardise
from neuromvica.core.refit import Refitter
from neuromvica.core.settings import Progress
from neuromvica.core.splits import Split
from neuromvica.estimators.refitting import refits


@dataclass(frozen=True)
class OutOfFold:
    """(views, time, k) components, standardised within each held-out block and zero if missing.

    Attributes
    ----------
    matched
        Each refit's own components, put in the model's order. These are what is tested.
    aligned
        The combinations of them that best reproduce the model's. They describe its components more
        exactly, but the model has seen the held-out time, so they cannot show that one is shared.
    present, splits
        (views, time, 1), and the folds.
    """

    matched: Tensor
    aligned: Tensor
    present: Tensor
    splits: list[Split]


def out_of_fold(refitter: Refitter, response: Tensor, progress: Progress) -> OutOfFold:
    """Refit without each block of time in turn. `response` is the model's, (time, k)."""
    if (crossed := refitter.clock.crossed()) is not None:
        folds = [split for row in crossed for split in row if split.test.any()]
    else:
        # A view whose only run is one block could not be tested, so blocks may have to be shorter.
        choices = [refitter.clock.folds(blocks) for blocks in (1, 2, 3)]
        folds = max(choices, key=lambda folds: sum(sum(refitter.can_learn(x.train)) for x in folds))
    views = list(range(len(refitter.present)))
    matched, aligned = response.new_zeros(2, len(views), *response.shape)
    present = torch.zeros_like(refitter.present)
    parts = [(views, fold.train) for fold in folds]
    found = refits(refitter, parts, progress, "Refitting without each block of time")
    for fold, (outputs, fitted) in zip(folds, found, strict=True):
        train, test = fitted * fold.train[:, None], paired(fitted * fold.test[:, None])
        mean, seen = mean_response(outputs, train)
        target = centre(response, seen)
        matched += standardise(outputs @ matching(mean, target, seen), test)
        aligned += standardise(outputs @ regress(mean, target), test)
        present += test
    return OutOfFold(matched, aligned, present, folds)


def mean_response(outputs: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """The (time, k) mean of views' components, and the (time, 1) mask of where there is one."""
    counts = present.sum(0)
    return (centre(outputs, present).sum(0) / counts.clamp_min(1)), counts.sign()


def matching(found: Tensor, wanted: Tensor, seen: Tensor) -> Tensor:
    """The (width, k) signed selection of `found` time courses that best matches `wanted` ones."""
    table = standardise(found, seen).T @ standardise(wanted, seen)
    rows, columns = linear_sum_assignment(table.abs().cpu(), maximize=True)
    selection = torch.zeros_like(table)
    selection[rows, columns] = table[rows, columns].sign()
    return selection
