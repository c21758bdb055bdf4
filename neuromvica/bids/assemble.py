"""Reading every run into its rows of its subject's array."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuromvica.bids.messages import PARTICIPANTS, Log
from neuromvica.bids.repeats import Repeats
from neuromvica.bids.resources import Workers, require_memory
from neuromvica.bids.runs import Run
from neuromvica.bids.segments import Segment, Showing
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.views import Space

LOW_COVERAGE = 0.5


def assemble(
    segments: Sequence[Segment], spaces: Mapping[str, Space], workers: Workers, log: Log
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Return each subject's cleaned (time, features) array, and the share of features it has."""
    length = segments[-1].rows.stop
    widths = {subject: len(space.layout.ids) for subject, space in spaces.items()}
    require_memory(4 * length * sum(widths.values()), "The cleaned data")
    arrays = {subject: np.zeros((length, n), dtype=np.float32) for subject, n in widths.items()}
    counts = {s: np.concatenate([segment.counts(s) for segment in segments]) for s in spaces}
    showings: dict[Run, list[Showing]] = {}
    for showing in (showing for segment in segments for showing in segment.showings):
        showings.setdefault(showing.piece.run, []).append(showing)
    repeats = Repeats(segments, counts, spaces)

    def fill(runs: list[Run]) -> list[np.ndarray]:
        array, count = arrays[runs[0].subject], counts[runs[0].subject]
        return [_fill(array, count, run, showings[run], repeats) for run in runs]

    # Runs that add to the same rows take turns, so that the sum is the same every time.
    jobs: dict[str | Run, list[Run]] = {}
    for run in showings:
        jobs.setdefault(run.subject if counts[run.subject].max() > 1 else run, []).append(run)
    found = workers.map(fill, list(jobs.values()), "Reading and cleaning runs")
    usable: dict[str, list[np.ndarray]] = {subject: [] for subject in spaces}
    for runs, masks in zip(jobs.values(), found, strict=True):
        usable[runs[0].subject] += masks
    repeats.check()
    coverage = {}
    for subject, array in arrays.items():
        columns = np.logical_and.reduce(usable[subject])
        if not columns.any():
            raise InputError(
                f"No feature of {subject} varies and is finite in all of its runs. Check its "
                f"files, or leave it out with {PARTICIPANTS}."
            )
        array[:, np.flatnonzero(~columns)] = array[counts[subject] == 0] = np.nan
        coverage[subject] = float(columns.mean())
    if low := [f"{name} ({share:.0%})" for name, share in coverage.items() if share < LOW_COVERAGE]:
        log.warn(
            f"Under half of the features are usable for {listing(low)}. The rest are outside the "
            "subject's masks, constant or non-finite."
        )
    return arrays, coverage


def _fill(
    array: np.ndarray, counts: np.ndarray, run: Run, showings: list[Showing], repeats: Repeats
) -> np.ndarray:
    """Add a run's share to its rows of `array`, and return which features it has."""
    first, kept = showings[0], np.flatnonzero(run.kept)
    start = first.rows[0] - kept[0]
    whole = len(showings) == 1 and np.array_equal(first.weights.indices, kept)
    alone = start >= 0 and np.array_equal(counts[start : start + len(run)], run.kept)
    if whole and alone and np.array_equal(first.rows, start + kept) and not repeats.wanted:
        return run.load(array[start : start + len(run)])  # the usual case needs no copy
    cleaned = np.empty((len(run), array.shape[1]), np.float32)
    usable = run.load(cleaned)
    for showing in showings:
        values = showing.weights @ cleaned
        repeats.add(showing, values)
        values /= counts[showing.rows, None]
        array[showing.rows] += values
    return usable
