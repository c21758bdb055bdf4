"""Reading every run straight into its rows of its subject's array."""

from collections.abc import Mapping, Sequence

import numpy as np

from neuromvica.bids.messages import PARTICIPANTS, Log
from neuromvica.bids.resources import Workers, require_memory
from neuromvica.bids.segments import Segment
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
    arrays = {subject: np.empty((length, n), dtype=np.float32) for subject, n in widths.items()}

    def fill(job: tuple[str, Segment]) -> np.ndarray:
        subject, segment = job
        rows, run = arrays[subject][segment.rows], segment.runs.get(subject)
        rows[len(run or ()) :] = np.nan
        return run.load(rows[: len(run)]) if run else np.ones(widths[subject], dtype=bool)

    jobs = [(subject, segment) for subject in spaces for segment in segments]
    usable = iter(workers.map(fill, jobs, "Reading and cleaning runs"))
    coverage = {}
    for subject, array in arrays.items():
        columns = np.logical_and.reduce([next(usable) for _ in segments])
        if not columns.any():
            raise InputError(
                f"No feature of {subject} varies and is finite in all of its runs. Check its "
                f"files, or leave it out with {PARTICIPANTS}."
            )
        array[:, np.flatnonzero(~columns)] = np.nan
        coverage[subject] = float(columns.mean())
    if low := [f"{name} ({share:.0%})" for name, share in coverage.items() if share < LOW_COVERAGE]:
        log.warn(
            f"Under half of the features are usable for {listing(low)}. The rest are outside the "
            "subject's masks, constant or non-finite."
        )
    return arrays, coverage
