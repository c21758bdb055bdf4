"""Statistics of two modalities whose subjects are joined along time."""

import pandas as pd
import torch
from scipy.stats import t as student
from torch import Tensor

from neuromvica.core.fit import Data
from neuromvica.core.moments import TINY, average, centre, regress, standardise
from neuromvica.core.splits import FOLD_VARIANCE, Clock, Split
from neuromvica.stats.folds import OutOfFold
from neuromvica.views import Joined

_RIDGES = (1e-3, 1e-2, 0.1, 1, 10, 100)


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
    target, features = data.read(0)[0].mean(1, keepdim=True), data.read(1)[0]
    both, ridges = data.present.amin(0), target.new_tensor(_RIDGES)
    total, count = torch.zeros_like(ridges), target.new_zeros(())
    for split in splits:
        train, test = (both * mask[:, None] for mask in (split.train, split.test))
        left, values, right = torch.linalg.svd(centre(features, train)[split.train], False)
        gains = values[:, None] / (values[:, None] ** 2 + ridges * train.sum())
        predicted = features @ (right.T @ (left.T @ centre(target, train)[split.train] * gains))
        total += (standardise(predicted, test) * standardise(target, test)).sum(0)
        count += test.sum()
    return float(total.max() / count)


def person_slopes(data: Data, folds: OutOfFold, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each subject's brain, regressed on its other modality's components. See `Effects`."""
    (values, sizes), slopes, deviations = data.read(0), [], []
    for person in groups.unique():
        rows = (groups == person) & (folds.present[0, :, 0] > 0)
        courses, own = folds.aligned[1, rows], values[rows]
        varies = (own != own[:1]).any(0)
        slopes.append(regress(courses - courses.mean(0), own) * varies)
        deviations.append((sizes * varies)[None])
    return torch.stack(slopes), torch.stack(deviations)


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
