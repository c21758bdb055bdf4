"""A check, from the data, that showings which are averaged really are of one stimulus."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuromvica.bids.offsets import MIN_SAMPLES, coarsen, neighbourhoods
from neuromvica.bids.segments import Segment, Showing
from neuromvica.errors import InputError
from neuromvica.views import Space

_CLEAR = 6.0  # a z score


class Repeats:
    """Collects a coarse copy of every showing, if any are averaged and subjects share a space."""

    def __init__(
        self,
        segments: Sequence[Segment],
        counts: Mapping[str, np.ndarray],
        spaces: Mapping[str, Space],
    ) -> None:
        first, *others = (space.layout for space in spaces.values())
        self.wanted = max(map(np.max, counts.values())) > 1 and all(x == first for x in others)
        self.segments, self.groups = segments, neighbourhoods(first)
        self.signals: dict[Showing, np.ndarray] = {}

    def add(self, showing: Showing, values: np.ndarray) -> None:
        """Take a showing's (rows, features) data."""
        if self.wanted and len(values) > MIN_SAMPLES:
            self.signals[showing] = coarsen(values, self.groups)

    def check(self) -> None:
        """Raise if subjects clearly agree within a turn, but not with each other's next turn."""
        for segment in self.segments:
            turns: dict[str, list[np.ndarray]] = {}
            for showing in (x for x in segment.showings if x in self.signals):
                placed = np.zeros((len(segment.times), len(self.groups)), np.float32)
                placed[showing.rows[1:] - segment.rows.start] = self.signals[showing]
                turns.setdefault(showing.piece.run.subject, []).append(placed)
            own = np.array([x[:2] for x in turns.values() if len(x) > 1])
            if len(own) < 2:
                continue
            own *= np.abs(own).max(-1, keepdims=True).min(1, keepdims=True) > 0
            others = own.sum(0) - own
            same, crossed = (np.einsum("sntf,sntf->t", own, x) for x in (others, others[:, ::-1]))
            if same.sum() > _CLEAR * np.linalg.norm(same) and crossed.sum() < same.sum() / 4:
                raise InputError(
                    f"{segment.name} is shown more than once, but the responses to its showings "
                    "differ, so they are not repeats. If they are its successive parts, give each "
                    "its own stim_file, or its own name in segments= (--segments)."
                )
