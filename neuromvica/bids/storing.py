"""Participant work: each run is read, cleaned and stored once, whoever else is analysed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.bids.cleaning import clean
from neuromvica.bids.messages import MASK, PARTICIPANTS
from neuromvica.bids.runs import Run
from neuromvica.bids.workers import Workers
from neuromvica.errors import InputError
from neuromvica.runtime.arrayfile import Arrays, InParts
from neuromvica.runtime.matrix import Part, as_slice
from neuromvica.runtime.resources import require_memory
from neuromvica.runtime.store import Entry, Kept
from neuromvica.spaces.files import stamp

Shapes = list[tuple[int, int]]  # the views' samples and features

_TILE = 2**17  # values that are transposed at once, within the processor's cache


@dataclass(frozen=True, eq=False)
class Cleaned:
    """A stored run: see `Part`."""

    key: str
    values: Kept
    columns: np.ndarray

    def part(self, rows: np.ndarray, weights: Any) -> Part:
        """What it adds to some rows of a view."""
        return Part(self.key, self.values, self.columns, rows, weights)


def store_runs(
    runs: Sequence[Run], workers: Workers, meanwhile: Callable[[], None]
) -> dict[Run, Cleaned]:
    """Clean the runs that the store lacks. See `run_jobs` for `meanwhile`."""
    store = workers.store
    entries = {run: entry for run in runs if (entry := store.recall(run.key))}
    missing = [run for run in runs if run not in entries]
    store.require(sum(4 * len(run) * run.recording.width for run in missing), "The cleaned runs")
    footprint = max((4 * len(run) * run.recording.n_read for run in missing), default=0)
    require_memory(footprint, "One run", f"Load fewer voxels with {MASK}.")
    jobs = [partial(store.remember, run.key, _job(run)) for run in missing]
    done = workers.map(
        call, jobs, "Reading and cleaning runs", True, footprint=footprint, meanwhile=meanwhile
    )
    entries.update(zip(missing, done, strict=True))
    return {run: _cleaned(run, entries[run]) for run in runs}


def _cleaned(run: Run, entry: Entry) -> Cleaned:
    columns = run.recording.covered.copy()
    columns[run.recording.covered] = entry["usable"]
    return Cleaned(run.key, entry["values"], columns)


def _job(run: Run) -> Callable[[], Arrays]:
    rows = np.where(run.kept[run.positions], run.positions, -1)
    recording = run.recording
    return partial(_clean, recording.read, recording.width, rows, run.kept, run.basis, run.stamps)


def _clean(
    read: Callable[[np.ndarray, np.ndarray], None],
    width: int,
    rows: np.ndarray,
    kept: np.ndarray,
    basis: np.ndarray,
    stamps: dict[Path, Any],
) -> Arrays:
    values = np.empty((len(kept), width), np.float32)
    read(values, rows)
    for path in (path for path, before in stamps.items() if stamp(path) != before):
        raise InputError(f"{path} changed while it was being read. Wait until it is finished.")
    usable = clean(values, basis, kept)
    if not usable.any():
        raise InputError(
            f"Every feature of {next(iter(stamps))} is constant or has non-finite values. Replace "
            f"the file, or leave the subject out with {PARTICIPANTS}."
        )
    shape = int(usable.sum()), len(kept)
    return {"values": InParts(values.dtype, shape, _tiles(values, usable)), "usable": usable}


def _tiles(values: np.ndarray, usable: np.ndarray) -> Iterator[np.ndarray]:
    (columns,), step = np.nonzero(usable), max(_TILE // len(values), 64)
    for start in range(0, len(columns), step):
        yield np.ascontiguousarray(values.T[as_slice(columns[start : start + step])])
