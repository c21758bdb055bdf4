"""A stretch of one run, and where it belongs in the stimulus."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuromvica.bids.messages import Log
from neuromvica.bids.runs import Run
from neuromvica.errors import InputError

_SLACK = 2.5  # volumes by which lengths may differ and still be one length


@dataclass(frozen=True, eq=False)
class Piece:
    """Seconds `start` to `stop` of a segment. Its second t is second ``onset + t`` of the `run`."""

    run: Run
    onset: float = 0.0
    stop: float = math.inf
    start: float = 0.0

    @property
    def length(self) -> float:
        """The seconds from its start that the run lasts for."""
        return min(self.stop, self.run.end - self.onset) - self.start

    @property
    def span(self) -> tuple[float, float]:
        """The seconds of the run at which it begins and ends."""
        return self.onset + self.start, self.onset + self.start + self.length

    def holds(self, times: np.ndarray) -> np.ndarray:
        """Which of some moments of the segment are its own."""
        rounding = 1e-3 * self.run.tr
        return (times >= self.start - rounding) & (times < self.start + self.length - rounding)


Pieces = dict[str, list[Piece]]  # by the name of their segment


def by_subject(pieces: Iterable[Piece]) -> dict[str, list[Piece]]:
    """Each subject's pieces, in the order given."""
    own: dict[str, list[Piece]] = {}
    for piece in pieces:
        own.setdefault(piece.run.subject, []).append(piece)
    return own


def alike(lengths: Sequence[float], tr: float) -> bool:
    """Whether some lengths in seconds are the same, to within a few volumes."""
    return max(lengths) - min(lengths) <= _SLACK * tr


def without_overlap(pieces: Pieces, log: Log) -> Pieces:
    """Give each volume to one segment at most. A copy of a training sample is no held-out sample.

    Of two that coincide the first by name stays, and one that starts during another ends it.
    """
    kept: Pieces = {name: [] for name in pieces}
    last: dict[Run, tuple[str, Piece]] = {}
    entries = [(name, piece) for name, own in pieces.items() for piece in own]
    for name, piece in sorted(entries, key=lambda x: (x[1].onset + x[1].start, x[0])):
        run, (begins, ends) = piece.run, piece.span
        earlier, before = last.get(run, ("", None))
        if before is not None and begins < before.span[1] - 1e-3 * run.tr:
            if alike([begins, before.span[0]], run.tr) and alike([ends, before.span[1]], run.tr):
                log.note(f"{max(name, earlier)} coincides with {min(name, earlier)}, as one.")
                if name >= earlier:
                    continue
                kept[earlier].remove(before)
            elif ends <= before.span[1] or alike([begins, before.span[0]], run.tr):
                raise InputError(
                    f"In {run.file.path.name}, {name} and {earlier} lie one within the other, but "
                    "a volume has only one segment. Choose by align_event= (--align-event), or "
                    "give segments that do not overlap in segments= (--segments)."
                )
            else:
                kept[earlier][kept[earlier].index(before)] = replace(
                    before, stop=begins - before.onset
                )
        kept[name].append(piece)
        last[run] = name, piece
    place = {run: index for index, run in enumerate(dict.fromkeys(x.run for _, x in entries))}
    return {name: sorted(own, key=lambda x: place[x.run]) for name, own in kept.items() if own}
