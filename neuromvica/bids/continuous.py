"""A ``_physio`` or ``_stim`` file: a table without a header, described by its sidecars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.errors import InputError
from neuromvica.spaces.files import content_size, read_json
from neuromvica.spaces.tables import read_table

_KEYS = ("Columns", "SamplingFrequency", "StartTime")


@dataclass(frozen=True, eq=False)
class Continuous:
    """Sample k of the `columns` is at ``start + k / rate`` seconds from the run's first volume."""

    path: Path
    columns: list[str]
    rate: float
    start: float
    sidecar: Mapping[str, Any]
    event_sidecars: Sequence[Path] = ()

    @classmethod
    def open(cls, path: Path, sidecars: Sequence[Path]) -> "Continuous":
        """Check a file's sidecars, the most specific last. The table is not read yet."""
        content_size(path)
        sidecar = {key: value for each in sidecars for key, value in read_json(each).items()}
        match [sidecar.get(key) for key in _KEYS]:
            case [[_, *_] as names, int() | float() as rate, int() | float() as start] if (
                len({name for name in names if isinstance(name, str)}) == len(names)
                and 0 < rate < 1e6
                and np.isfinite(start)
            ):
                return cls(path, list(names), rate, start, sidecar)
        raise InputError(
            f"{path} needs a JSON sidecar with Columns (distinct names), SamplingFrequency (Hz) "
            f"and StartTime (seconds). They are {[sidecar.get(key) for key in _KEYS]}."
        )

    def read(self) -> np.ndarray:
        """(samples, columns) values, NaN where missing."""
        values = read_table(self.path, timed=True, names=self.columns).numbers(self.columns)
        if len(values) < 2:
            raise InputError(f"{self.path} has under two samples. Copy or write it again.")
        return np.where(np.isfinite(values), values, np.nan)
