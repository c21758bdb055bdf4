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
# Beyond both, an offset is more than a person's haemodynamic delay.
_LATE_SAMPLES, _LATE_SECONDS = 2, 3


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


def out_of_step(subjects: pd.DataFrame) -> pd.DataFrame:
    """The rows of a `subject_table` whose offset is too large to be physiological."""
    samples, seconds = subjects.offset_samples.abs(), subjects.offset_seconds.abs()
    return subjects[(samples > _LATE_SAMPLES) & (seconds > _LATE_SECONDS)]


def suspect_subjects(subjects: pd.DataFrame, shared: bool) -> dict[str, str]:
    """See `Evaluation.suspects`. Unless something is `shared`, no subject stands out."""
    isc = subjects.isc_heldout
    found = dict.fromkeys(subjects.subject[isc.isna()], "has too few samples to test")
    if not shared:
        return found
    if "shares_nothing" not in subjects:  # the views are modalities
        faint = subjects.subject[isc < _FAINT * isc.median()]
        return found | dict.fromkeys(faint, "has under a third of the median correlation")
    found |= dict.fromkeys(subjects.subject[subjects.shares_nothing], "shares nothing")
    late = out_of_step(subjects).to_dict("records")
    return found | {x["subject"]: f"is out of step by {x['offset_seconds']:+.1f} s" for x in late}
