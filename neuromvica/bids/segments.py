"""The common clock: each segment's rows, and how each piece's volumes reach them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_low
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from neuromvica.bids.messages import FILTERS, PARTICIPANTS, Log
from neuromvica.bids.pieces import Piece, Pieces, by_subject
from neuromvica.bids.resampling import SNAP, interpolation
from neuromvica.bids.runs import Run
from neuromvica.errors import InputError
from neuromvica.runtime.resources import require_memory
from neuromvica.spaces.files import listing

MAX_SAMPLES = 1_000_000


@dataclass(frozen=True, eq=False)
class Showing:
    """A piece on the clock: the `rows` that it fills, and their (rows, volumes) `weights`."""

    piece: Piece
    rows: np.ndarray
    weights: sparse.csr_array

    @property
    def is_resampled(self) -> bool:
        """Whether any row falls between volumes."""
        return self.weights.nnz > len(self.rows)

    def record(self) -> dict[str, Any]:
        """The showing as JSON values."""
        piece = self.piece
        return {
            "subject": piece.run.subject,
            "file": piece.run.file.path.name,
            "run_length": piece.run.end,
            "onset": piece.onset,
            "start": piece.start,
            "stop": piece.start + piece.length,
            "samples": len(self.rows),
            "resampled": self.is_resampled,
        }


@dataclass(frozen=True, eq=False)
class Segment:
    """A stretch of the common clock: its name, its rows, their seconds, and who saw it when."""

    name: str
    rows: slice
    times: np.ndarray
    showings: list[Showing]

    @cached_property
    def subjects(self) -> list[str]:
        """Those who have some of it."""
        return list(dict.fromkeys(showing.piece.run.subject for showing in self.showings))

    def counts(self, subject: str) -> np.ndarray:
        """(rows,) how many times a subject has each."""
        rows = [x.rows - self.rows.start for x in self.showings if x.piece.run.subject == subject]
        return np.bincount(np.concatenate([np.zeros(0, int), *rows]), minlength=len(self.times))


def common_tr(runs: Sequence[Run]) -> float:
    """The TR of the middle run."""
    return median_low(run.tr for run in runs)


def lay_out(pieces: Pieces, runs: Sequence[Run], log: Log) -> list[Segment]:
    """Put the segments end to end, each as long as any subject has it."""
    subjects, tr = sorted({run.subject for run in runs}), common_tr(runs)
    _check_connected(pieces, subjects)
    segments, start = [], 0
    for name, own in pieces.items():
        times = _grid(name, own, tr)
        showings = [x for piece in own if len((x := _show(piece, times, tr, start)).rows)]
        segment = Segment(name, slice(start, start + len(times)), times, showings)
        if not showings:
            log.warn(f"Left out {name}: no usable volume falls in it.")
            log.exclude(None, "no usable volume", segment=name)
            continue
        _report(segment, subjects, log)
        segments.append(segment)
        start += len(times)
        require_memory(4 * start * len(subjects), "The samples", "Check the onsets and durations.")
    seen = {subject for segment in segments for subject in segment.subjects}
    if lost := [subject for subject in subjects if subject not in seen]:
        raise InputError(
            f"No usable volume of {listing(lost)} falls in a segment. Check that "
            f"onsets are seconds from the first volume, or leave them out with {PARTICIPANTS}."
        )
    moved = {x.piece.run.subject for each in segments for x in each.showings if x.is_resampled}
    if moved:
        log.note(f"Interpolated to the common clock, of TR {tr:g} s: {listing(sorted(moved))}.")
    return segments


def _grid(name: str, pieces: list[Piece], tr: float) -> np.ndarray:
    """Moments at the TR, placed where the most runs have a volume, so that few are interpolated."""
    own = [times[p.holds(times)] for p in pieces for times in [p.run.times - p.onset]]
    if not (own := [times for times in own if len(times)]):
        return np.zeros(0)
    phases = [round(times[0] / tr / SNAP) % round(1 / SNAP) for times in own]
    origin = own[phases.index(Counter(phases).most_common(1)[0][0])][0]
    first = np.ceil((min(times[0] for times in own) - origin) / tr - SNAP)
    last = np.floor((max(times[-1] for times in own) - origin) / tr + SNAP)
    if last - first > MAX_SAMPLES:
        raise InputError(f"{name} would last over {MAX_SAMPLES:,} samples. Check its onsets.")
    return origin + tr * np.arange(first, last + 1)


def _show(piece: Piece, times: np.ndarray, tr: float, start: int) -> Showing:
    (rows,) = np.nonzero(piece.holds(times))
    weights = interpolation(piece.run.times, piece.run.kept, times[rows] + piece.onset, tr)
    known = np.diff(weights.indptr) > 0
    return Showing(piece, start + rows[known], weights[known])


def _report(segment: Segment, subjects: list[str], log: Log) -> None:
    name, length = segment.name, len(segment.times)
    if absent := [subject for subject in subjects if subject not in segment.subjects]:
        log.warn(f"There is no {name} for {listing(absent)}. Those rows are missing samples.")
    held = {
        subject: np.sum([piece.holds(segment.times) for piece in own], axis=0)
        for subject, own in by_subject(x.piece for x in segment.showings).items()
    }
    if short := [f"{s} ({n})" for s, x in held.items() if (n := np.count_nonzero(x)) < length - 1]:
        log.warn(
            f"{name} has {length} volumes, but fewer for {listing(short)}. The rest are missing "
            "samples, which is right only if the onsets are."
        )
    if repeated := [subject for subject, counts in held.items() if counts.max() > 1]:
        log.note(f"Repeats of {name} are averaged for {listing(repeated)}.")


def _check_connected(pieces: Pieces, subjects: list[str]) -> None:
    """Groups with no stimulus in common would get unrelated components under the same names."""
    seen = np.array([[s in own for s in subjects] for own in map(by_subject, pieces.values())]).T
    common = seen * [max(1, *(piece.length for piece in own)) for own in pieces.values()] @ seen.T
    # The same few seconds of introduction do not make two stories one.
    count, groups = connected_components(5 * common > np.minimum.outer(*[common.diagonal()] * 2))
    if count > 1:
        described = [
            f"{listing(np.compress(groups == group, subjects), 3)} had "
            + listing(np.compress(seen[groups == group].any(0) & ~seen.all(0), list(pieces)), 2)
            for group in range(min(count, 3))
        ]
        raise InputError(
            f"Subjects got different stimuli under one task name: {'; '.join(described)}. Analyse "
            f"each group alone, with {PARTICIPANTS} or {FILTERS}."
        )
