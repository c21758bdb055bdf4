"""How well each view follows the others, and when."""

import pandas as pd
import torch
from torch import Tensor

from neuromvica.core.moments import mean_of_others, standardise
from neuromvica.core.timing import Z_FOLLOWS, timing
from neuromvica.estimators.inputs import Inputs
from neuromvica.stats.agreement import view_isc
from neuromvica.stats.folds import OutOfFold

_FAINT = 1 / 3  # of the median view's ISC


def subject_table(
    folds: OutOfFold, significant: Tensor, present: Tensor, inputs: Inputs
) -> pd.DataFrame:
    """One row a view, from the `significant` components, or from all if none is.

    A view is flagged only if it is both near chance and far below the others, since in a weak
    study many are near chance.
    """
    own = folds.matched[..., significant if significant.any() else slice(None)]
    others = standardise(mean_of_others(own, folds.present), folds.present)
    isc, found = view_isc(own, folds.present).mean(1), timing(own, others)
    faint = (found.z < Z_FOLLOWS) & (isc < _FAINT * isc.nanmedian())
    columns = {
        "samples": present.sum((1, 2)).long(),
        "isc_heldout": isc,
        "z": torch.where(isc.isnan(), torch.nan, found.z),
        "offset_samples": found.lag,
        "offset_seconds": found.lag * (inputs.timeline.tr or torch.nan),
        "shares_nothing": faint & significant.any(),
    }
    names = [inputs.name(view) for view in range(len(isc))]
    return pd.DataFrame({"subject": names} | {k: v.cpu().numpy() for k, v in columns.items()})
