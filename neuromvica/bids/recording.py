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
        Each column may be off by a constant.
    covered
        (features,) which columns lie in the subject's own masks; None if all do.
    header_tr
        The TR in seconds, in formats whose header has one.
    sources
        Other files that were read, such as masks.
    """

    file: BidsFile
    space: Space
    present: np.ndarray
    read: Callable[[np.ndarray, np.ndarray], None]
    covered: np.ndarray | None = None
    header_tr: float | None = None
    sources: list[Path] = field(default_factory=list)
