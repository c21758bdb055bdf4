"""Whether independent fits on two halves of the data find the same components."""

from dataclasses import dataclass

import torch
from torch import Tensor

from neuromvica.core.moments import average, centre, standardise
from neuromvica.core.refit import Refitter
from neuromvica.core.settings import Progress
from neuromvica.estimators.refitting import refits
from neuromvica.stats.chance import stability_level
from neuromvica.stats.folds import matching, mean_response

STABLE = 0.7


@dataclass(frozen=True)
class Stability:
    """(k,) correlations between two halves' time courses, and what the halves were.

    Attributes
    ----------
    component
        Between the two halves' matches to each of the model's components.
    subspace
        Between one half's match and its best prediction from all of the other half's components.
    chance
        What `component` reaches with one half shifted in time. NaN unless the halves are of views,
        since filters that meet the same data agree whatever its timing.
    over
        ``"views"``, or ``"samples"`` where views cannot be split: two parts of time, or of the
        subjects that are joined along it.
    """

    component: Tensor
    subspace: Tensor
    chance: Tensor
    over: str


def stability(
    refitter: Refitter, response: Tensor, splits: int, random: torch.Generator, progress: Progress
) -> Stability:
    """Average over random splits of the views, or with under four split the samples once."""
    views, usable = list(range(len(refitter.present))), refitter.clock.usable
    if len(views) >= 4 and refitter.reference is None:
        orders = [torch.randperm(len(views), generator=random).tolist() for _ in range(splits)]
        over, parts = "views", [[(sorted(o[h::2]), usable) for h in (0, 1)] for o in orders]
    else:
        early = usable.cumsum(0) <= usable.sum() // 2
        if (people := refitter.clock.people) is not None and people.groups.any():
            early = people.groups % 2 == 0
        over, parts = "samples", [[(views, usable & early), (views, usable & ~early)]]
    found = [response.new_full((3, response.shape[1]), torch.nan)]
    halves = [half for pair in parts for half in pair] if splits else []
    fits = refits(refitter, halves, progress, f"Refitting on halves of the {over}")
    means = [mean_response(*outputs) for outputs in fits]
    for (first, one), (second, other) in zip(means[::2], means[1::2], strict=True):
        if (seen := one * other).any():
            found.append(_compare(refitter, first, second, response, seen))
    component, subspace, chance = torch.stack(found).nanmean(0)
    chance *= 1 if over == "views" else torch.nan
    return Stability(component, subspace.maximum(component), chance, over)


def verdicts(found: Stability, significant: Tensor) -> list[str]:
    """How far each component may be interpreted."""
    rows = zip(significant, found.component, found.subspace, strict=True)
    # Two filters agree far more easily on the same data than two groups do.
    stable = "stable" if found.over == "views" else "stable filters"
    return [_verdict(*row, stable) for row in rows]


def _verdict(significant: Tensor, component: Tensor, subspace: Tensor, stable: str) -> str:
    if not significant:
        return "not significant"
    if component.isnan():
        return "stability unknown"
    return stable if component >= STABLE else "subspace only" if subspace >= STABLE else "unstable"


def _compare(
    refitter: Refitter, first: Tensor, second: Tensor, response: Tensor, seen: Tensor
) -> Tensor:
    both = torch.stack([first, second])
    own = standardise(torch.stack([half @ matching(half, response, seen) for half in both]), seen)
    # Any k series predict another a little, so the prediction is cross-validated.
    predicted, others = own.flip(0), standardise(both.flip(0), seen)
    missed, width = own - predicted, others.shape[-1]
    ridge = 2 * width * (1 + refitter.clock.memory) * torch.eye(width).to(own)
    for fold in refitter.clock.folds():
        design = centre(others, seen * fold.train[:, None])
        weights = torch.linalg.solve(design.mT @ design + ridge, design.mT @ missed)
        predicted += others @ weights * fold.test[:, None]
    spanned = average(own * standardise(predicted, seen), seen).mean(0)
    chance = stability_level(own[0], second, response, seen)[None]
    return torch.cat([average(own[0] * own[1], seen), spanned, chance])
