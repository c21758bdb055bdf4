"""What each figure reaches by chance in one study of twenty: its level when timing is broken."""

import torch
from scipy.stats import norm
from torch import Tensor

from neuromvica.core.moments import TINY, average, standardise
from neuromvica.core.summary import Summary
from neuromvica.stats.folds import OutOfFold, mean_response

LEVEL = 0.95
_SHIFTS = 30
_COLUMNS = 1000  # of all views together, from which the null of the explained variance is taken


def shifted(series: Tensor) -> Tensor:
    """(shifts, time, k) copies of (time, k) series, turned round by a tenth of the time or more."""
    length = len(series)
    steps = torch.linspace(0.1 * length, 0.9 * length, _SHIFTS).round().long()
    return series[(torch.arange(length) + steps[:, None]) % length]


def paired_isc_level(folds: OutOfFold, z: Tensor) -> Tensor:
    """(k,) for two modalities, whose z is their correlation over its deviation by chance."""
    correlation = average(folds.matched[0] * folds.matched[1], folds.present[0])[0]
    return (correlation / z).abs() * norm.ppf(LEVEL)


def stability_draws(own: Tensor, other: Tensor, response: Tensor, seen: Tensor) -> Tensor:
    """(shifts, k) correlations of one half's (time, k) components with the other half, shifted.

    Each takes the shifted component that is most like the model's, as the real match does.
    """
    moved = standardise(shifted(other), seen)
    likeness = moved.mT @ standardise(response, seen)
    best = likeness.abs().argmax(1, keepdim=True)
    return ((moved.mT @ own).gather(1, best) * likeness.gather(1, best).sign())[:, 0] / seen.sum()


def explained_level(summary: Summary, folds: OutOfFold) -> Tensor:
    """(k,) the variance that the mean out-of-fold components explain once they are shifted.

    Like the real figure, it is made of products between blocks of time.
    """
    moved = shifted(standardise(*mean_response(folds.aligned, folds.present)))
    courses, tests = moved.transpose(0, 1).flatten(1), [split.test for split in folds.splits]
    counts = torch.stack([folds.present[:, test].sum((1, 2)) for test in tests])
    pairs = counts.sum(0).square() - counts.square().sum(0)
    weights = (pairs > 0) / (pairs * summary.widths * (pairs > 0).sum() + TINY)
    if summary.is_gram:
        gram = sum(weight * view for weight, view in zip(weights, summary.data, strict=True))
        block = torch.stack(tests).to(courses)
        apart = block.T @ (1 - torch.eye(len(tests)).to(block)) @ block
        draws = (courses * (gram * apart @ courses)).sum(0)
    else:
        n_views, _, width = summary.data.shape
        step = min(-(-n_views * width // _COLUMNS), width)
        scales = (step * weights).sqrt()
        views = enumerate(zip(summary.data, scales, strict=True))
        columns = torch.cat([view[:, i % step :: step] * scale for i, (view, scale) in views], 1)
        crosses = torch.stack([courses[test].T @ columns[test] for test in tests])
        draws = crosses.sum(0).square().sum(1) - crosses.square().sum((0, 2))
    return draws.view(len(moved), -1).quantile(LEVEL, 0).clamp(0, 1)
