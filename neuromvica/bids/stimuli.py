"""One events or _stim file as regressors: their means over the span of each volume."""

from pathlib import Path

import numpy as np
import pandas as pd

from neuromvica.bids.continuous import Continuous
from neuromvica.errors import InputError
from neuromvica.spaces.tables import Table, read_table

Regressors = dict[str, np.ndarray]
_NOT_STIMULI = ("onset", "duration", "trial_type", "stim_file", "response_time", "sample", "")


def event_regressors(path: Path, edges: np.ndarray, end: float) -> Regressors:
    """The share of each volume that each trial type fills, and each numeric column's values.

    `edges` holds the (volumes + 1,) seconds between volumes of a run that lasts until `end`. An
    instant lasts for one volume.
    """
    table, tr = read_table(path, timed=False), edges[1] - edges[0]
    onsets, durations = table.numbers(["onset", "duration"]).T
    if (durations < 0).any() or np.isinf([onsets, durations]).any():
        raise InputError(f"{path} has a negative duration or an infinite time. Correct it.")
    starts = np.where(durations > 0, onsets, onsets - tr / 2)
    spans = np.column_stack([starts, starts + np.where(durations > 0, durations, tr)])
    timed = np.isfinite(onsets)
    if 4 * (inside := (starts < end).sum()) < timed.sum():
        raise InputError(
            f"Only {inside} of the {timed.sum()} events in {path} fall in the run, which ends at "
            f"{end:g} s. "
            "Give onsets in seconds from its first volume."
        )
    others = [name for name in table.names if name.casefold() not in _NOT_STIMULI]
    numeric = [name for name in others if _is_numeric(table, name)]
    if table.find("trial_type"):
        labellings = [table.spellings("trial_type")]
    else:
        texts = [name for name in others if name not in numeric]
        labellings = [[x and f"{name}.{x}" for x in table.spellings(name)] for name in texts]
    found = {
        kind: _integral(spans[rows], np.ones(len(rows)), edges) / tr
        for labels in labellings or [["event"] * len(table)]
        for kind, rows in _groups(labels, timed).items()
        if kind
    }
    for name, values in zip(numeric, table.numbers(numeric).T, strict=True):
        found[name] = _means(spans[timed], values[timed], edges, 1e-6)
    return found


def stim_regressors(recording: Continuous, edges: np.ndarray) -> Regressors:
    """The columns of a continuous recording, NaN where it covers under half of a volume."""
    values = recording.read()
    spans = recording.start + (np.arange(len(values))[:, None] + [-0.5, 0.5]) / recording.rate
    columns = zip(recording.columns, values.T, strict=True)
    return {name: _means(spans, column, edges, 0.499) for name, column in columns}


def _groups(labels: list[str], kept: np.ndarray) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for row in np.flatnonzero(kept).tolist():
        groups.setdefault(labels[row], []).append(row)
    return groups


def _is_numeric(table: Table, name: str) -> bool:
    """Whether a column is meant to be numbers, so that any other cell in it is a mistake."""
    cells = np.array([cell.replace(",", ".") for cell in table.strings(name) if cell], dtype=object)
    return bool(2 * pd.notna(pd.to_numeric(cells, errors="coerce")).sum() > len(cells))


def _means(spans: np.ndarray, values: np.ndarray, edges: np.ndarray, least: float) -> np.ndarray:
    known = np.isfinite(values)
    origin = np.median(values[known]) if known.any() else 0  # so that a constant stays one
    covered = _integral(spans[known], np.ones(known.sum()), edges)
    covered[covered < least * np.diff(edges)] = np.nan
    return origin + _integral(spans[known], values[known] - origin, edges) / covered


def _integral(spans: np.ndarray, heights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """(volumes,) the area between successive edges of boxes with (boxes, 2) starts and ends."""
    times, steps = spans.T.ravel().clip(edges[0], edges[-1]), np.concatenate([heights, -heights])
    volume = np.searchsorted(edges[1:-1], times, "right")
    levels, within = (
        np.bincount(volume, weights, len(edges) - 1)
        for weights in (steps, steps * (edges[volume + 1] - times))
    )
    return (levels.cumsum() - levels) * np.diff(edges) + within
