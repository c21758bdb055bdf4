"""A check, from the data, that showings which are averaged really are of one stimulus."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuromvica.bids.offsets import MIN_SAMPLES, coarsen, sample_columns
from neuromvica.bids.runs import Run
from neuromvica.bids.segments import Segment, Showing
from neuromvica.bids.storing import Cleaned
from neuromvica.errors import InputError
from neuromvica.runtime.matrix import StoredView
from neuromvica.runtime.store import Store

_CLEAR = 6.0  # a z score


def check_repeats(
    segments: Sequence[Segment], cleaned: Mapping[Run, Cleaned], store: Store, groups: np.ndarray
) -> None:
    """Raise if subjects clearly agree within a turn, but not with each other's next turn.

    `groups` are the `neighbourhoods` of the space that they share.
    """

    def signals(segment: Segment, showing: Showing) -> np.ndarray:
        run, rows = showing.piece.run, showing.rows - segment.rows.start
        part = cleaned[run].part(rows, showing.weights)
        view = StoredView(run.subject, store, [part], len(segment.times), part.columns)
        return coarsen(*sample_columns(view, groups))

    for segment in segments:
        turns: dict[str, list[Showing]] = {}
        for showing in (x for x in segment.showings if len(x.rows) > MIN_SAMPLES):
            turns.setdefault(showing.piece.run.subject, []).append(showing)
        twice = [
            x[:2] for x in turns.values() if len(x) > 1 and np.isin(x[0].rows, x[1].rows).any()
        ]
        if len(twice) < 2:
            continue
        own = np.array([[signals(segment, showing) for showing in pair] for pair in twice])
        own *= np.abs(own).max(-1, keepdims=True).min(1, keepdims=True) > 0
        others = own.sum(0) - own
        same, crossed = (np.einsum("sntf,sntf->t", own, x) for x in (others, others[:, ::-1]))
        if same.sum() > _CLEAR * np.linalg.norm(same) and crossed.sum() < same.sum() / 4:
            raise InputError(
                f"{segment.name} is shown more than once, but the responses to its showings "
                "differ, so they are not repeats. If they are its successive parts, give each "
                "its own stim_file, or its own name in segments= (--segments)."
            )
