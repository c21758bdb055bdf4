"""Each subject's view, as the sum of its cleaned runs at their rows of the common clock."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuromvica.bids.messages import PARTICIPANTS, Log
from neuromvica.bids.runs import Run
from neuromvica.bids.segments import Segment
from neuromvica.bids.storing import Cleaned
from neuromvica.errors import InputError
from neuromvica.runtime.matrix import Part, StoredView
from neuromvica.runtime.store import Store
from neuromvica.spaces.files import listing

LOW_COVERAGE = 0.5


def assemble(
    segments: Sequence[Segment], cleaned: Mapping[Run, Cleaned], store: Store, log: Log
) -> dict[str, StoredView]:
    """A view has the features that all of its runs have, and the mean of any repeats."""
    parts: dict[str, list[Part]] = {run.subject: [] for run in cleaned}
    for segment in segments:
        counts = {subject: segment.counts(subject) for subject in segment.subjects}
        for showing in segment.showings:
            run, weights = showing.piece.run, showing.weights.copy()
            repeats = counts[run.subject][showing.rows - segment.rows.start]
            weights.data /= np.repeat(repeats, np.diff(weights.indptr))
            parts[run.subject].append(cleaned[run].part(showing.rows, weights))
    views = {}
    for subject, own in parts.items():
        columns = own[0].columns if len(own) == 1 else np.all([x.columns for x in own], axis=0)
        if not columns.any():
            raise InputError(
                f"No feature of {subject} varies and is finite in all of its runs. Check its "
                f"files, or leave it out with {PARTICIPANTS}."
            )
        views[subject] = StoredView(subject, store, own, segments[-1].rows.stop, columns)
    shares = {subject: view.columns.mean() for subject, view in views.items()}
    if low := [f"{name} ({share:.0%})" for name, share in shares.items() if share < LOW_COVERAGE]:
        log.warn(
            f"Under half of the features are usable for {listing(low)}. The rest are outside the "
            "subject's masks, constant or non-finite."
        )
    return views
