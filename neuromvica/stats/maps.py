"""Group maps with family-wise corrected p values, and the variance that components explain."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.moments import TINY, mean_of_others, standardise
from neuromvica.core.products import chunk_size, product
from neuromvica.core.settings import Progress
from neuromvica.estimators.jobs import spread
from neuromvica.runtime.store import Kept, Scratch
from neuromvica.stats.folds import OutOfFold

FREEDOM = 20  # with fewer degrees than this, a variance borrows the rest from the typical feature


class Slopes(NamedTuple):
    """One subject's (k, features) slopes in standard units, which may be on disk, and the
    (features,) deviations that restore the data's units. Both are zero where unknown."""

    values: Kept
    deviations: Kept

    @classmethod
    def of(cls, values: Tensor, deviations: Tensor, scratch: Scratch) -> "Slopes":
        """Put them away."""
        return cls(*(scratch.keep(x.contiguous().cpu().numpy()) for x in (values, deviations)))


@dataclass(frozen=True)
class Effects:
    """Each view's data, regressed on the other views' out-of-fold components.

    Attributes
    ----------
    slopes
        For each view that has any, see `sign_test`. None if the views share no space.
    explained
        (k,) the share of a view's variance that a component explains, averaged over views.
    """

    slopes: list[Slopes] | None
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
    scratch, k = Scratch(), others.shape[-1]
    tests = torch.stack([split.test for split in folds.splits], 1).to(others)

    def read(view: int) -> tuple[Tensor, Slopes | None]:
        courses, masks = others[view], tests * folds.present[view]
        crosses, sizes = data.views[view].project((masks[..., None] * courses[:, None]).flatten(1))
        crosses = crosses.T.view(len(sizes), -1, k)
        total, counts = crosses.sum(1), masks.sum(0)
        # Squared correlations, summed over features, as products between blocks have no bias.
        between = total.square().sum(0) - crosses.square().sum((0, 1))
        pairs = counts.sum() ** 2 - counts.square().sum()
        explained = torch.where(pairs > 0, between / pairs, torch.nan) / (sizes > 0).sum()
        if not one_space:
            return explained, None
        inverse = torch.linalg.pinv((courses.T @ courses).double(), rtol=1e-6, hermitian=True)
        return explained, Slopes.of(inverse.to(total) @ total.T, sizes, scratch)

    progress("Estimating maps from the other views", 0)
    views = folds.present.any(1).nonzero()[:, 0].tolist()
    explained, slopes = zip(*spread(read, views, others.device, data.size), strict=True)
    return Effects(
        list(slopes) if one_space else None, torch.stack(explained).nanmean(0).clamp(0, 1)
    )


def sign_test(
    slopes: Sequence[Slopes], permutations: int, random: torch.Generator, device: torch.device
) -> MapTest:
    """Test each feature's mean over views, two-sided, corrected over features and components.

    A feature that under half of the views have gets NaN. The null flips whole views' signs.
    """

    def read(array: Kept, part: Any = ...) -> Tensor:
        return torch.from_numpy(array[part]).to(device)

    slopes = [own for own in slopes if own.deviations[...].any()]
    n_views, (k, width) = len(slopes), slopes[0].values.shape
    counts = torch.zeros(width, device=device)
    total, power, effect = counts.new_zeros(3, k, width)
    for own in slopes:
        values, deviations = map(read, own)
        counts += deviations > 0
        total += values
        power.addcmul_(values, values)
        effect.addcmul_(values, deviations)
    known, borrowed = (2 * counts >= n_views) & (counts > 1), max(FREEDOM - (n_views - 1), 0)
    typical = torch.where(known, power / counts, torch.nan).nanmedian(1, keepdim=True).values
    # No flip changes this scale, and t rises with the scaled sum, so the null needs only sums.
    scale = known * (power + borrowed * typical + TINY).rsqrt()
    observed, signs = total * scale, _flips(n_views, permutations, random).to(total)
    null, scaled = signs.new_zeros(len(signs)), signs.new_empty(n_views, width)
    for component in range(k):
        for row, own in zip(scaled, slopes, strict=True):
            torch.mul(read(own.values, component), scale[component], out=row)
        null = _largest(signs, scaled, null)
    null = null.sort().values
    p = 1 - torch.searchsorted(null, observed.abs() * (1 - 1e-5)).double() / len(null)
    share = (observed.square() / counts).clamp_max(1 - 1e-7)
    t = observed.sign() * (share / (1 - share) * (counts - 1 + borrowed)).sqrt()
    effect, t, p = (torch.where(known, x, torch.nan) for x in (effect / counts, t, p))
    return MapTest(effect, t, p, n_views - 1 + borrowed, 1 / len(signs))


def _largest(signs: Tensor, scaled: Tensor, so_far: Tensor) -> Tensor:
    """(draws,) the largest size yet of a signed sum over (views, features) values."""
    step = max(1, chunk_size(signs) // len(signs))
    bounds, order = reduce(torch.add, map(torch.abs, scaled)).sort(descending=True)
    for start in range(0, len(order), step):
        if bounds[start] <= so_far.min():  # no signs can make a record of what is left
            break
        sums = product(signs, scaled[:, order[start : start + step]])
        so_far = so_far.maximum(sums.abs_().amax(1))
    return so_far


def _flips(n_views: int, permutations: int, random: torch.Generator) -> Tensor:
    """(draws, views) signs, starting with no flip. All that differ, if there are few enough."""
    if 2 ** (n_views - 1) <= permutations + 1:
        return torch.tensor([(1, *rest) for rest in itertools.product((1, -1), repeat=n_views - 1)])
    drawn = 2 * torch.randint(2, (permutations, n_views), generator=random) - 1
    return torch.cat([torch.ones_like(drawn[:1]), drawn])
