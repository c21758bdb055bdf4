"""A stretch of one run, and where it belongs in the stimulus."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neuromvica.bids.runs import Run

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


def add_up(pieces: list[Piece]) -> bool:
    """Whether subjects' pieces are the parts of one whole: unequal, but with one total."""
    own, tr = by_subject(pieces).values(), pieces[0].run.tr
    totals = [sum(piece.length for piece in parts) for parts in own]
    return alike(totals, tr) and not alike([piece.length for piece in pieces], tr)


def end_to_end(pieces: list[Piece]) -> list[Piece]:
    """Each subject's pieces, moved so that each goes on where the last one stopped."""
    moved = []
    for parts in by_subject(pieces).values():
        elapsed = 0.0
        for piece in parts:
            stop = elapsed + piece.length
            moved.append(replace(piece, onset=piece.onset - elapsed, start=elapsed, stop=stop))
            elapsed = stop
    return moved
