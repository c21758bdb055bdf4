"""The held-out ISC of time courses that need no model, to set beside the components'."""

from typing import Any

import torch
from torch import Tensor

from neuromvica.core.moments import TINY, centre, standardise
from neuromvica.core.products import outer_product
from neuromvica.core.summary import CommonBasis, Summary
from neuromvica.stats.agreement import fisher_interval, view_isc
from neuromvica.stats.folds import OutOfFold

BASELINES = ("global_signal_isc", "best_feature_isc", "group_pca_isc")


def baselines(summary: Summary, present: Tensor, folds: OutOfFold) -> dict[str, Any]:
    """Entries for the record: the ISC of each of `BASELINES`, and the 95% limits of the first
    component's lead over the best of them, in Fisher's z. None if the views share no space."""
    if summary.common is None:
        return {}
    courses = _courses(summary.common, summary.basis, present, folds)
    isc = view_isc(courses, folds.present).nanmean(0)
    both = torch.stack([folds.matched[..., 0], courses[..., isc.argmax()]], -1)
    lead, margin = fisher_interval(both, folds.present, torch.tensor([[1.0], [-1.0]]))
    return {
        "baselines": dict(zip(BASELINES, isc.tolist(), strict=True)),
        "lead_over_baselines": [float(lead - margin), float(lead + margin)],
    }


def _courses(
    scores: Tensor, basis: CommonBasis | None, present: Tensor, folds: OutOfFold
) -> Tensor:
    """(views, time, 3) held-out time courses, on the components' own folds.

    They are the mean over features, the one feature that agrees best in training, and the first
    principal component of the views' mean. Wide views' features are the summary's blocks.
    """
    axes = torch.eye(scores.shape[-1]).to(scores) if basis is None else basis.axes
    sizes = torch.ones_like(axes[:, 0]) if basis is None else basis.blocks.bincount().to(axes)
    # Each is a variance because the axes are the features, or else their principal axes.
    within = axes.square() @ sum(view.square().sum(0) for view in scores)
    total, counts = sum(scores), present.sum(0)
    courses = scores.new_zeros(*present.shape[:2], len(BASELINES))
    for fold in folds.splits:
        mean = centre(total / counts.clamp_min(1), fold.train[:, None].to(axes))[fold.train]
        best = ((mean @ axes.T).square().sum(0) / (within + TINY)).argmax()
        first = torch.linalg.eigh(outer_product(mean.T))[1][:, -1]
        filters = torch.stack([sizes.sqrt() @ axes, axes[best], first], 1)
        courses += standardise(scores @ filters, folds.present * fold.test[:, None])
    return courses
