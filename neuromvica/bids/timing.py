"""When volumes were acquired."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.bids.dataset import Dataset
from neuromvica.bids.messages import TR, Log
from neuromvica.bids.recording import Recording
from neuromvica.errors import InputError

Metadata = Mapping[str, tuple[Any, Path]]

TR_RANGE = (0.05, 30.0)
PLACEHOLDER_TR = 1.0  # what writers leave in a header when they do not know


def check_tr(value: object, source: str) -> float:
    """Return a TR that is a plausible number of seconds."""
    if not (_is_number(value) and TR_RANGE[0] <= (seconds := float(str(value))) <= TR_RANGE[1]):
        raise InputError(
            f"{source} is {value!r}. Give a number of seconds, from {TR_RANGE[0]} to "
            f"{TR_RANGE[1]:g}, without quotes."
        )
    return seconds


@dataclass(frozen=True)
class Timing:
    """A run's TR and `StartTime`, and its `VolumeTiming` with the sidecar that gave it, if any."""

    tr: float
    start: float
    onsets: tuple[np.ndarray, Path] | None = None

    def times(self, n_volumes: int) -> np.ndarray:
        """(n_volumes,) seconds from the start of the first volume."""
        if self.onsets is None:
            return self.start + self.tr * np.arange(n_volumes)
        if len(self.onsets[0]) != n_volumes:
            raise InputError(
                f"VolumeTiming in {self.onsets[1]} has {len(self.onsets[0])} values, but its "
                f"series has {n_volumes} volumes. Give one for each."
            )
        return self.start + self.onsets[0]


def run_timing(
    sources: Sequence[Dataset], recording: Recording, given: float | None, log: Log
) -> Timing:
    """When a run's volumes were acquired, by its sidecars, else its raw dataset's, else `given`."""
    metadata = sources[-1].metadata(recording.file)
    if not metadata.keys() & {"RepetitionTime", "VolumeTiming"}:
        metadata = sources[0].metadata(recording.file) | metadata
    if "VolumeTiming" in metadata:
        values, sidecar = metadata["VolumeTiming"]
        listed = isinstance(values, list) and len(values) > 1 and all(map(_is_number, values))
        if not (listed and np.diff(values).min() > 0):
            raise InputError(f"VolumeTiming in {sidecar} must be a list of rising seconds.")
        tr = check_tr(float(np.median(np.diff(values))), f"The usual step in {sidecar}")
        return Timing(tr, _start(metadata), (np.array(values, float), sidecar))
    if given is None and "RepetitionTime" not in metadata:
        log.note("Where no sidecar gives RepetitionTime, the TR is the image header's.")
    return Timing(_tr(recording, metadata, given), _start(metadata))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _tr(recording: Recording, metadata: Metadata, given: float | None) -> float:
    if "RepetitionTime" not in metadata:
        return given or _header_tr(recording)
    value, sidecar = metadata["RepetitionTime"]
    seconds = check_tr(value, f"RepetitionTime in {sidecar}")
    if given and not math.isclose(given, seconds, rel_tol=1e-3):
        raise InputError(
            f"{TR} is {given:g} s, but {sidecar} gives RepetitionTime {seconds:g} s. "
            "Drop the option, or correct the sidecar."
        )
    return seconds


def _header_tr(recording: Recording) -> float:
    tr = recording.header_tr
    if tr is not None and tr != PLACEHOLDER_TR and TR_RANGE[0] <= tr <= TR_RANGE[1]:
        return round(tr, 6)
    header = "" if tr is None else f", and its header's TR of {tr:g} s cannot be trusted"
    raise InputError(
        f"No sidecar gives RepetitionTime for {recording.file.path}{header}. "
        f"Add it to the JSON sidecar, or give {TR}."
    )


def _start(metadata: Metadata) -> float:
    value, sidecar = metadata.get("StartTime", (0.0, None))
    if not _is_number(value):
        raise InputError(f"StartTime in {sidecar} is {value!r}. Give a number of seconds.")
    return float(value)
