"""When volumes were acquired: one TR and one start time for all runs."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.bids.dataset import Dataset
from neuromvica.bids.messages import FILTERS, PARTICIPANTS, TR, Log
from neuromvica.bids.recording import Recording
from neuromvica.errors import InputError

Metadata = Mapping[str, tuple[Any, Path]]

TR_RANGE = (0.05, 30.0)
PLACEHOLDER_TR = 1.0  # what writers leave in a header when they do not know
SLIP_VOLUMES = 0.1  # a difference in time below this is rounding


def check_tr(value: object, source: str) -> float:
    """Return a TR that is a plausible number of seconds."""
    if not (_is_number(value) and TR_RANGE[0] <= (seconds := float(str(value))) <= TR_RANGE[1]):
        raise InputError(
            f"{source} is {value!r}. Give a number of seconds, from {TR_RANGE[0]} to "
            f"{TR_RANGE[1]:g}, without quotes."
        )
    return seconds


def common_timing(
    dataset: Dataset, recordings: Sequence[Recording], tr: float | None, log: Log
) -> tuple[float, float]:
    """Return the TR and the time of the first volume, in seconds, refusing runs that disagree."""
    metadata = [dataset.metadata(recording.file) for recording in recordings]
    trs = np.array([_tr(*pair, tr) for pair in zip(recordings, metadata, strict=True)])
    if tr is None and not all("RepetitionTime" in keys for keys in metadata):
        log.note("Where no sidecar gives RepetitionTime, the TR is the image header's.")
    common = float(np.median(trs))
    longest = max(len(recording.present) for recording in recordings)
    if np.ptp(trs) * longest > SLIP_VOLUMES * common:
        raise _disagreement("TR", recordings, trs)
    starts = np.array([_start(keys) for keys in metadata])
    if np.ptp(starts) >= common:
        raise _disagreement("StartTime", recordings, starts)
    if np.ptp(starts) > SLIP_VOLUMES * common:
        log.warn(
            f"StartTime differs by up to {np.ptp(starts):g} s between runs, as when only some are "
            "slice-time corrected. Volumes are paired by number all the same."
        )
    return common, float(np.median(starts))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _tr(recording: Recording, metadata: Metadata, given: float | None) -> float:
    if "VolumeTiming" in metadata:
        raise InputError(
            f"{metadata['VolumeTiming'][1]} gives VolumeTiming, and only runs with a constant "
            "RepetitionTime can be analysed. Resample them to one, or leave them out with "
            f"{FILTERS}."
        )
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


def _disagreement(what: str, recordings: Sequence[Recording], values: np.ndarray) -> InputError:
    low, high = (
        f"{values[at]:.8g} s in {recordings[at].file.path.name}"
        for at in (int(values.argmin()), int(values.argmax()))
    )
    return InputError(
        f"The {what} differs between runs, from {low} to {high}, so their volumes are not the "
        f"same moments. Select runs that agree with {PARTICIPANTS} or {FILTERS}."
    )
