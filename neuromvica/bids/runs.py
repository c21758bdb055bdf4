"""Each run's plan: which volumes count, when they were acquired and what to regress."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.bids.cleaning import nuisance_basis
from neuromvica.bids.confounds import read_confounds
from neuromvica.bids.messages import CONFOUNDS, FILTERS
from neuromvica.bids.names import SCAN_ENTITIES, BidsFile
from neuromvica.bids.outliers import read_outliers
from neuromvica.bids.recording import Recording
from neuromvica.bids.strategies import Confounds
from neuromvica.bids.timing import Timing
from neuromvica.errors import InputError
from neuromvica.runtime.store import make_key
from neuromvica.spaces.files import stamp

MIN_DEGREES_OF_FREEDOM = 5


@dataclass(frozen=True, eq=False)
class Run:
    """A recording with everything needed to clean it.

    Attributes
    ----------
    recording
        The opened series.
    positions
        (stored,) the position of each stored volume among those acquired.
    kept
        (acquired,) False for volumes that are non-steady, censored or lost.
    basis
        (acquired, rank) what to regress.
    sources
        Every file that the cleaned run comes from.
    times, tr
        (acquired,) each volume's seconds from the start of the first, and their usual spacing.
    stamps, key
        The state of the files that are still to be read, and the key of the cleaned run.
    """

    recording: Recording
    positions: np.ndarray
    kept: np.ndarray
    basis: np.ndarray
    sources: list[Path]
    times: np.ndarray
    tr: float
    stamps: dict[Path, Any]
    key: str

    @property
    def file(self) -> BidsFile:
        """The series."""
        return self.recording.file

    @property
    def subject(self) -> str:
        """The subject's label, with ``sub-``."""
        return self.file.subject

    @property
    def label(self) -> str:
        """The entities that tell the scan from all others of its task."""
        names = self.file.pick(*(key for key in SCAN_ENTITIES if key != "task"))
        return "_".join(f"{key}-{label}" for key, label in names.items())

    @property
    def end(self) -> float:
        """The second at which the last volume is over. A delay from slice timing does not count."""
        return float(self.times[-1] + self.tr - self.times[0] % self.tr)

    def __len__(self) -> int:
        return len(self.kept)


def plan_run(
    recording: Recording,
    timing: Timing,
    wanted: Confounds,
    censor_fd: float | None,
    confounds: Path | None,
    outliers: Path | None,
) -> Run:
    """Read a recording's confounds and outliers tables, and check that enough volumes remain."""
    n_stored = len(recording.present)
    positions, kept = np.arange(n_stored), np.ones(n_stored, dtype=bool)
    if outliers:
        positions, kept = read_outliers(outliers, n_stored)
    kept[positions] &= recording.present
    regressors = np.empty((len(kept), 0))
    if confounds:
        regressors, steady = read_confounds(confounds, wanted, len(kept), censor_fd)
        kept &= steady
    elif censor_fd:
        raise InputError(
            f"{recording.file.path} has no confounds table to give its framewise displacement. "
            "Drop censor_fd= (--censor-fd)."
        )
    if kept.sum() < (needed := regressors.shape[1] + 1 + MIN_DEGREES_OF_FREEDOM):
        raise InputError(
            f"{recording.file.path} has {kept.sum()} usable volume(s), and cleaning with "
            f"{regressors.shape[1]} confounds needs {needed}. Leave the run out with {FILTERS}, "
            f"or regress fewer columns with {CONFOUNDS}."
        )
    sources = [recording.file.path, *filter(None, (confounds, outliers)), *recording.sources]
    basis, times = nuisance_basis(regressors, kept), timing.times(len(kept))
    stamps = {path: stamp(path) for path in (recording.file.path, *recording.sources)}
    key = make_key(
        recording.file.subject, [*stamps.values()], recording.recipe, positions, kept, regressors
    )
    return Run(recording, positions, kept, basis, sources, times, timing.tr, stamps, key)
