"""What each figure reaches by chance in one study of twenty: its level when timing is broken."""

from collections.abc import Callable

import torch
from scipy.stats import norm
from torch import Tensor

from neuromvica.core.moments import TINY, average, standardise
from neuromvica.core.summary import Summary
from neuromvica.stats.folds import OutOfFold, mean_response

LEVEL = 0.95
_SHIFTS = 30
_COLUMNS = 1000  # of all views together, from which the null of the explained variance is taken


def chance_level(figure: Callable[[Tensor], Tensor], series: Tensor) -> Tensor:
    """(k,) the 95th percentile of a figure of (time, k) series that are turned round in time."""
    steps = torch.linspace(0.1, 0.9, _SHIFTS) * len(series)
    draws = [figure(series.roll(round(step), 0)) for step in steps.tolist()]
    return torch.stack(draws).quantile(LEVEL, 0)


def paired_isc_level(folds: OutOfFold, z: Tensor) -> Tensor:
    """(k,) for two modalities, whose z is their correlation over its deviation by chance."""
    correlation = average(folds.matched[0] * folds.matched[1], folds.present[0])[0]
    return (correlation / z).abs() * norm.ppf(LEVEL)


def stability_level(own: Tensor, other: Tensor, response: Tensor, seen: Tensor) -> Tensor:
    """(k,) for one half's standardised (time, k) components and all of the other half's.

    Each meets the shifted component that is most like the model's, as in the real match.
    """
    wanted = standardise(response, seen)

    def correlation(shifted: Tensor) -> Tensor:
        shifted = standardise(shifted, seen)
        likeness = shifted.T @ wanted
        best = likeness.abs().argmax(0, keepdim=True)
        return (shifted.T @ own * likeness.sign()).gather(0, best)[0] / seen.sum()

    return chance_level(correlation, other)


def explained_level(summary: Summary, folds: OutOfFold) -> Tensor:
    """(k,) for the variance explained, which is made of products between blocks of time."""
    tests = [split.test for split in folds.splits]
    counts = torch.stack([folds.present[:, test].sum((1, 2)) for test in tests])
    pairs = counts.sum(0).square() - counts.square().sum(0)
    weights = (pairs > 0) / (pairs * summary.widths * (pairs > 0).sum() + TINY)
    explained = (_from_grams if summary.is_gram else _from_columns)(summary.data, weights, tests)
    courses = standardise(*mean_response(folds.aligned, folds.present))
    return chance_level(explained, courses).clamp(0, 1)


def _from_grams(grams: Tensor, weights: Tensor, tests: list[Tensor]) -> Callable[[Tensor], Tensor]:
    blocks = torch.stack(tests).to(weights)
    apart = blocks.T @ (blocks.sum(0) - blocks)
    between = apart * sum(weight * gram for weight, gram in zip(weights, grams, strict=True))
    return lambda courses: (courses * (between @ courses)).sum(0)


def _from_columns(data: Tensor, weights: Tensor, tests: list[Tensor]) -> Callable[[Tensor], Tensor]:
    n_views, _, width = data.shape
    step = min(-(-n_views * width // _COLUMNS), width)
    views = enumerate(zip(data, (step * weights).sqrt(), strict=True))
    columns = torch.cat([view[:, i % step :: step] * scale for i, (view, scale) in views], 1)
    blocks = [(test, columns[test]) for test in tests]

    def explained(courses: Tensor) -> Tensor:
        crosses = torch.stack([courses[test].T @ block for test, block in blocks])
        return crosses.sum(0).square().sum(1) - crosses.square().sum((0, 2))

    return explained
