"""What every file format hands to the rest of the loader."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neuromvica.bids.names import BidsFile
from neuromvica.views import Space


@dataclass(frozen=True, eq=False)
class Recording:
    """One run, opened but not yet copied into its view.

    Attributes
    ----------
    file, space
        The series, and the feature space of its subject.
    present
        (stored volumes,) False where the file marks a whole volume as missing.
    read
        ``read(out, rows)`` writes stored volume i to ``out[rows[i]]``, unless that is -1.
        It gives only the `covered` columns, each of which may be off by a constant.
    covered
        (features,) which of the space's columns lie in the subject's own masks or tables.
    recipe
        A key of all that decides what `read` gives, apart from the files.
    header_tr
        The TR in seconds, in formats whose header has one.
    sources
        Other files that were read, such as masks.
    averaged
        The number of voxels that the columns are means over, if they are.
    """

    file: BidsFile
    space: Space
    present: np.ndarray
    read: Callable[[np.ndarray, np.ndarray], None]
    covered: np.ndarray
    recipe: str = ""
    header_tr: float | None = None
    sources: list[Path] = field(default_factory=list)
    averaged: int = 0

    @property
    def width(self) -> int:
        """The number of columns that `read` gives."""
        return int(np.count_nonzero(self.covered))

    @property
    def n_read(self) -> int:
        """The number of values that are held in memory for each volume."""
        return self.width + self.averaged
