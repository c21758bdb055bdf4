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


def suspect_subjects(subjects: pd.DataFrame) -> list[tuple[str, str]]:
    """Each subject to look into, with the reason as the rest of a sentence."""
    untested = subjects.subject[subjects.isc_heldout.isna()]
    found = [(name, "has too few samples to test") for name in untested]
    if "shares_nothing" in subjects and len(subjects):
        found += [(name, "shares nothing") for name in subjects.subject[subjects.shares_nothing]]
        found += [
            (row["subject"], f"is out of step by {row['offset_seconds']:+.1f} s")
            for row in out_of_step(subjects).to_dict("records")
        ]
    return found
