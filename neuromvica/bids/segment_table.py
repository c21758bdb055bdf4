"""The user's own table of which run shows which segment, and from when."""

import math
from pathlib import Path

import numpy as np

from neuromvica.bids.messages import Log
from neuromvica.bids.names import canonical
from neuromvica.bids.pieces import Piece, Pieces
from neuromvica.bids.runs import Run
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.spaces.tables import Table, read_table

_COLUMNS = {
    "sub": ("subject", "participant_id", "sub"),
    "ses": ("session", "ses"),
    "run": ("run",),
    "task": ("task",),
}


def read_segments(path: Path, runs: list[Run], narrowed: bool, log: Log) -> Pieces:
    """Read subject, segment and onset, with run, session, task and duration if they are there.

    Unless the selection is `narrowed`, a row that fits no run is a mistake.
    """
    table = read_table(path, timed=False)
    table.strings(next(filter(table.find, _COLUMNS["sub"]), "subject"))  # raises if it is absent
    labels = {key: _labels(table, key) for key in _COLUMNS}
    names, onsets = table.spellings("segment"), table.numbers(["onset"])[:, 0]
    durations = table.numbers(["duration"])[:, 0] if table.find("duration") else onsets * np.nan
    placed: dict[Run, list[tuple[str, float, float]]] = {run: [] for run in runs}
    strays = []
    for row, line in enumerate(table.rows):
        if (
            not (names[row] and labels["sub"][row] and np.isfinite(onsets[row]))
            or durations[row] <= 0
        ):
            raise InputError(
                f"{path}: line {line} needs a subject, a segment, an onset in seconds and, if any, "
                "a duration above zero."
            )
        wanted = {key: own[row] for key, own in labels.items() if own[row]}
        chosen = [run for run in runs if _fits(run, wanted)]
        if len(chosen) > 1:
            raise InputError(
                f"{path}: line {line} fits {listing(run.file.path.name for run in chosen)}. Say "
                "which in the columns run and session."
            )
        if not (chosen or narrowed) and _fits(
            runs[0], {k: wanted[k] for k in wanted.keys() & {"task"}}
        ):
            strays.append(line)
        for run in chosen:
            if onsets[row] >= run.end:
                raise InputError(
                    f"{path}: line {line} has onset {onsets[row]:g}, but {run.file.path.name} ends "
                    f"at {run.end:g} s. Give seconds from its first volume."
                )
            placed[run].append((names[row], float(onsets[row]), float(durations[row])))
    _account(path, placed, log)
    if strays:
        log.warn(f"{path}: no run fits line {listing(strays)}. Check the labels and leading zeros.")
    pieces: Pieces = {name: [] for name in names}
    for run, rows in placed.items():
        for name, onset, duration in rows:
            later = min((other for _, other, _ in rows if other > onset), default=math.inf)
            pieces[name].append(Piece(run, onset, duration if duration > 0 else later - onset))
    return {name: own for name, own in pieces.items() if own}


def _labels(table: Table, key: str) -> list[str]:
    column = next(filter(table.find, _COLUMNS[key]), None)
    cells = table.strings(column) if column else [""] * len(table)
    return [canonical(key, cell.casefold().removeprefix(f"{key}-")) for cell in cells]


def _fits(run: Run, wanted: dict[str, str]) -> bool:
    # A scan without a run or session in its name is the first.
    return all((run.file.get(key) or "1").casefold() == label for key, label in wanted.items())


def _account(path: Path, placed: dict[Run, list[tuple[str, float, float]]], log: Log) -> None:
    listed = {run.subject for run, rows in placed.items() if rows}
    if absent := sorted({run.subject for run in placed} - listed):
        raise InputError(
            f"{path} has no row for a run of {listing(absent)}. Add them, with labels as in the "
            "file names and any leading zeros, or leave them out with --participant-label."
        )
    if unused := [run for run, rows in placed.items() if not rows]:
        log.warn(f"{path} does not list {listing(run.file.path.name for run in unused)}: left out.")
    for run in unused:
        log.exclude(run.subject, "not in the table of segments", file=run.file.path.name)
