"""Group maps with family-wise corrected p values, and the variance that components explain."""

from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.moments import TINY, centre, mean_of_others, regress, standardise
from neuromvica.core.settings import Progress
from neuromvica.core.splits import Split
from neuromvica.stats.folds import OutOfFold

FREEDOM = 20  # with fewer degrees than this, a variance borrows the rest from the typical feature
_CHUNK = 1 << 19


@dataclass(frozen=True)
class Effects:
    """Each view's data, regressed on the other views' out-of-fold components.

    Attributes
    ----------
    slopes, deviations
        (views, k, features) in standard units, zero where unknown, and the (views, 1, features)
        deviations that restore the data's units. None if the views share no space.
    explained
        (k,) the share of a view's variance that a component explains, averaged over views.
    """

    slopes: Tensor | None
    deviations: Tensor | None
    explained: Tensor


@dataclass(frozen=True)
class MapTest:
    """(k, features) mean effects in data units, t and corrected p, t's degrees of freedom,
    and the least p that so many views can give."""

    effect: Tensor
    t: Tensor
    p: Tensor
    freedom: int
    least_p: float


def effects(data: Data, folds: OutOfFold, one_space: bool, progress: Progress) -> Effects:
    """Read each view again. A view's own components would find its own noise, so none are used."""
    others = standardise(mean_of_others(folds.aligned, folds.present), folds.present)
    (n_views, _, k), explained = others.shape, []
    slopes = others.new_zeros(n_views, k, data.widths[0]) if one_space else None
    deviations = others.new_zeros(n_views, 1, data.widths[0]) if one_space else None
    for view, (courses, present) in enumerate(zip(others, folds.present, strict=True)):
        progress("Estimating maps from the other views", view / n_views)
        if not present.any():
            continue
        values, sizes = data.read(view)
        explained.append(_explained(courses, values, present, folds.splits) / (sizes > 0).sum())
        if slopes is not None and deviations is not None:
            slopes[view], deviations[view] = regress(centre(courses, present), values), sizes
    return Effects(slopes, deviations, torch.stack(explained).nanmean(0).clamp(0, 1))


def _explained(courses: Tensor, values: Tensor, present: Tensor, splits: list[Split]) -> Tensor:
    """(k,) squared correlations summed over features, as products between blocks: no bias."""
    masks = [split.test & (present[:, 0] > 0) for split in splits]
    crosses = torch.stack([courses[mask].T @ values[mask] for mask in masks])
    counts = torch.stack([mask.sum() for mask in masks])
    between = crosses.sum(0).square().sum(1) - crosses.square().sum((0, 2))
    pairs = counts.sum() ** 2 - counts.square().sum()
    return torch.where(pairs > 0, between / pairs, torch.nan)


def sign_test(
    slopes: Tensor, deviations: Tensor, permutations: int, random: torch.Generator
) -> MapTest:
    """Test each feature's mean over views, two-sided, corrected over features and components.

    A feature that under half of the views have gets NaN. The null flips whole views' signs.
    """
    counts, n_views = (deviations > 0).sum(0), int((deviations > 0).any(-1).sum())
    slopes, deviations = (x[(deviations > 0).any(-1)[:, 0]] for x in (slopes, deviations))
    known = (2 * counts >= n_views) & (counts > 1)
    power, borrowed = slopes.square().sum(0), max(FREEDOM - (n_views - 1), 0)
    typical = torch.where(known, power / counts, torch.nan).nanmedian(1, keepdim=True).values
    # No flip changes this scale, and t rises with the scaled sum, so the null needs only sums.
    scale = known * (power + borrowed * typical + TINY).rsqrt()
    scaled = (slopes * scale).flatten(1)
    observed = scaled.sum(0).view_as(power)

    signs = _flips(n_views, permutations, random).to(slopes)
    parts = scaled.split(max(1, _CHUNK // len(signs)), 1)
    null = torch.stack([(signs @ part).abs_().amax(1) for part in parts]).amax(0).sort().values
    p = 1 - torch.searchsorted(null, observed.abs() * (1 - 1e-5)).double() / len(null)
    share = (observed.square() / counts).clamp_max(1 - 1e-7)
    t = observed.sign() * (share / (1 - share) * (counts - 1 + borrowed)).sqrt()
    effect = (slopes * deviations).sum(0) / counts
    effect, t, p = (torch.where(known, x, torch.nan) for x in (effect, t, p))
    return MapTest(effect, t, p, n_views - 1 + borrowed, 1 / len(signs))


def _flips(n_views: int, permutations: int, random: torch.Generator) -> Tensor:
    """(draws, views) signs, starting with no flip. All that differ, if there are few enough."""
    if 2 ** (n_views - 1) <= permutations + 1:
        return torch.tensor([(1, *rest) for rest in product((1, -1), repeat=n_views - 1)])
    drawn = 2 * torch.randint(2, (permutations, n_views), generator=random) - 1
    return torch.cat([torch.ones_like(drawn[:1]), drawn])
