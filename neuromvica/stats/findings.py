"""The warnings that an evaluation calls for."""

from collections.abc import Iterator

from neuromvica.errors import DataWarning, FitWarning
from neuromvica.stats.evaluation import ALPHA, Evaluation
from neuromvica.stats.subjects import out_of_step


def evaluation_warnings(found: Evaluation) -> Iterator[tuple[type[Warning], str]]:
    """What the user must know before reporting the result."""
    table, subjects = found.table, found.subjects
    if not len(table):
        return
    if not table.significant.any():
        yield FitWarning, "No component is significantly shared, so the maps are those of noise."
        return
    if found.record.get("least_map_p", 0) > ALPHA:
        yield (
            FitWarning,
            "The test of the maps needs at least 6 subjects, so the thresholded maps are empty "
            "whatever the data. Use the unthresholded ones.",
        )
    if len(untested := subjects.subject[subjects.isc_heldout.isna()]):
        yield (
            DataWarning,
            "These subjects count in the fit, but have too few samples to count in the "
            f"statistics: {', '.join(untested)}.",
        )
    if "shares_nothing" not in subjects:  # the views are modalities
        return
    if len(idle := subjects.subject[subjects.shares_nothing]):
        yield (
            DataWarning,
            f"These subjects share nothing with the others on held-out time: {', '.join(idle)}. "
            "Check their stimulus, timing and data, or leave them out.",
        )
    if len(offset := out_of_step(subjects)):
        lags = (f"{row.subject} ({row.offset_seconds:+.1f} s)" for row in offset.itertuples())
        yield DataWarning, f"Check the onsets of subjects who are out of step: {', '.join(lags)}."
