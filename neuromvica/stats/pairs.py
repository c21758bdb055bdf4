"""Statistics of two modalities whose subjects are joined along time."""

from functools import partial

import pandas as pd
import torch
from scipy.stats import t as student
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.moments import TINY, average, centre, estimator, standardise
from neuromvica.core.products import outer_product
from neuromvica.core.splits import FOLD_VARIANCE, Clock, Split
from neuromvica.runtime.store import Scratch
from neuromvica.stats.folds import OutOfFold
from neuromvica.stats.maps import Slopes
from neuromvica.views import Joined

_RIDGES = (1e-3, 1e-2, 0.1, 1, 10, 100)
_SLOPES = 2**26  # values that one read of the brain may give


def run_shift_test(folds: OutOfFold, clock: Clock) -> tuple[Tensor, Tensor]:
    """(k,) z scores of the modalities' agreement, and Holm's corrected p values.

    The null turns one modality round within every run, by the same share of each. Subjects who had
    one stimulus thereby stay alike. Shifts so close together are few and dependent, so they only
    give the null's variance, and p comes from Student's t.
    """
    lengths = clock.runs.unique_consecutive(return_counts=True)[1].tolist()
    steps = torch.arange(longest := max(lengths), device=clock.runs.device)
    sums = folds.matched.new_zeros(longest, folds.matched.shape[-1])
    for run in folds.matched.split(lengths, dim=1):
        first, second = torch.fft.rfft(run, dim=1)
        curve = torch.fft.irfft(first * second.conj(), run.shape[1], dim=0)
        sums += curve[steps * run.shape[1] // longest]
    span = 2 * clock.memory + 1
    null = sums[steps.minimum(longest - steps) > min(span, longest // 4)]
    z = sums[0] / (FOLD_VARIANCE * null.square().mean(0) + TINY).sqrt()
    plain = torch.from_numpy(student.sf(z.double().cpu(), max(len(null) / span, 2))).to(z.device)
    rising, order = plain.sort()
    corrected = (rising * torch.arange(len(z), 0, -1, device=z.device)).cummax(0).values
    return z, corrected.clamp(1e-30, 1)[order.argsort()]


def wrong_person(folds: OutOfFold, joined: Joined, groups: Tensor) -> Tensor:
    """(k,) the correlation of a subject's brain with other subjects' modality at the same moment.

    This is the part of the agreement that a common stimulus explains.
    """
    moments = torch.from_numpy(joined.moments).to(groups)
    own = (moments * (groups.max() + 1) + groups).unique(return_inverse=True)[1]
    both = torch.cat([folds.matched, folds.present], -1)
    everyone, alone = (
        torch.zeros_like(both[1]).index_add_(0, x, both[1])[x] for x in (moments, own)
    )
    products = (both[0] * (everyone - alone)).sum(0)
    return torch.where(products[-1] > 0, products[:-1] / products[-1], torch.nan)


def global_signal(data: Data, splits: list[Split]) -> float:
    """The held-out correlation of the brain's mean with its prediction from the other modality.

    It is the best of several ridge penalties, so that the baseline is at its strongest.
    """
    target = torch.stack([block.values.sum(1, keepdim=True) for block in data.views[0]]).sum(0)
    features = data.views[1].whole().values
    both, ridges = data.present.amin(0), target.new_tensor(_RIDGES)
    total, count = torch.zeros_like(ridges), target.new_zeros(())
    for split in splits:
        train, test = (both * mask[:, None] for mask in (split.train, split.test))
        design, wanted = (centre(x, train)[split.train] for x in (features, target))
        wide = design.shape[1] > len(design)
        system = outer_product(design if wide else design.T).double()
        system = system + (ridges * train.sum())[:, None, None] * torch.eye(len(system)).to(system)
        right = (wanted if wide else design.T @ wanted).double()
        weights = torch.cholesky_solve(right, torch.linalg.cholesky(system))[..., 0].T.to(design)
        predicted = features @ (design.T @ weights if wide else weights)
        total += (standardise(predicted, test) * standardise(target, test)).sum(0)
        count += test.sum()
    return float(total.max() / count)


def person_slopes(data: Data, folds: OutOfFold, groups: Tensor) -> list[Slopes]:
    """Each subject's brain, regressed on its other modality's components."""
    people = [(groups == x) & (folds.present[0, :, 0] > 0) for x in groups.unique()]
    people = [mask.nonzero()[:, 0] for mask in people if mask.any()]
    courses = [folds.aligned[1, rows] for rows in people]
    estimators = [estimator(own - own.mean(0)) for own in courses]
    scratch, k, found = Scratch(), folds.aligned.shape[-1], []

    def slopes(values: Tensor, some: slice) -> Tensor:
        parts = []
        for rows, weights in zip(people[some], estimators[some], strict=True):
            own = values.T[:, rows]
            varies = (own != own[:, :1]).any(1, keepdim=True)
            parts += [own @ weights.T * varies, varies]
        return torch.cat(parts, 1).T

    step = max(1, _SLOPES // ((k + 1) * len(data.views[0].columns)))
    for some in (slice(start, start + step) for start in range(0, len(people), step)):
        height = (k + 1) * len(people[some])
        stacked, sizes = data.views[0].gather(height, partial(slopes, some=some))
        found += [Slopes.of(own[:k], own[k] * sizes, scratch) for own in stacked.split(k + 1)]
    return found


def person_table(
    folds: OutOfFold, significant: Tensor, joined: Joined, groups: Tensor
) -> pd.DataFrame:
    """Each subject's samples, and mean held-out correlation over the significant components."""
    components, rows = folds.matched[..., significant if significant.any() else slice(None)], []
    for person, name in enumerate(sorted(set(joined.subjects.tolist()))):
        own, present = components[:, groups == person], folds.present[0, groups == person]
        first, second = standardise(own, present)
        r = float(average(first * second, present).mean()) if present.any() else torch.nan
        rows.append({"subject": name, "samples": int(present.sum()), "isc_heldout": r})
    return pd.DataFrame(rows)
