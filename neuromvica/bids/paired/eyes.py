"""Eye tracking as features: gaze, its speed, pupil size and blinks."""

import re

import numpy as np
from scipy import ndimage

from neuromvica.bids.continuous import Continuous
from neuromvica.bids.messages import Log
from neuromvica.bids.names import BidsFile
from neuromvica.bids.paired.traces import Trace, bridge
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing, read_json
from neuromvica.spaces.tables import read_table

_COLUMNS = {
    "gaze_x": r"(gaze_)?x(_coordinate)?",
    "gaze_y": r"(gaze_)?y(_coordinate)?",
    "pupil": "pupil.*",
}
_LID_SECONDS, _BLINK_SECONDS = 0.1, 1.0  # a closing lid spoils the first; a longer gap is no blink


def is_eye_tracking(recording: Continuous) -> bool:
    """Whether a ``_physio`` file is, by its sidecar or by its name."""
    label = BidsFile.parse(recording.path).get("recording") or ""
    return recording.sidecar.get("PhysioType") == "eyetrack" or label.lower().startswith("eye")


def eye_trace(recording: Continuous, log: Log) -> Trace:
    """Gaze and pupil are bridged across blinks, and are unknown in longer gaps."""
    values, rate = dict(zip(recording.columns, recording.read().T, strict=True)), recording.rate
    features = {
        title: column
        for title, pattern in _COLUMNS.items()
        for name, column in values.items()
        if re.fullmatch(pattern, name, re.IGNORECASE)
    }
    if not features:
        raise InputError(
            f"{recording.path} has the columns {listing(values)}. Eye tracking needs x_coordinate, "
            "y_coordinate or pupil_size: correct Columns in its sidecar."
        )
    table = np.column_stack(list(features.values()))
    closed = np.isnan(table).any(1) | (features.get("pupil", np.ones(1)) <= 0)
    closed |= _logged_blinks(recording, values.get("timestamp"), len(closed))
    stretches = ndimage.label(closed)[0]
    lost = closed & (np.bincount(stretches)[stretches] > _BLINK_SECONDS * rate)
    table[ndimage.maximum_filter1d(closed, 2 * round(_LID_SECONDS * rate) + 1)] = np.nan
    features = dict(zip(features, bridge(table).T, strict=True))
    if {"gaze_x", "gaze_y"} <= features.keys():
        features["gaze_speed"] = (
            np.hypot(*(np.gradient(features[f"gaze_{a}"]) for a in "xy")) * rate
        )
    table = np.column_stack([*features.values(), closed])
    table[lost, :-1] = np.nan
    eye = recording.sidecar.get("RecordedEye") or BidsFile.parse(recording.path).get("recording")
    names = [(title, str(eye or "")) for title in (*features, "blink")]
    return Trace(names, table, rate, recording.start)


def _logged_blinks(recording: Continuous, stamps: np.ndarray | None, length: int) -> np.ndarray:
    """The samples in the blinks of a ``_physioevents`` file beside the recording."""
    closed = np.zeros(length, dtype=bool)
    path = recording.path.with_name(recording.path.name.replace("_physio.", "_physioevents."))
    if not (recording.event_sidecars and (path.exists() or path.is_symlink())):
        return closed
    sidecar = {key: x for each in recording.event_sidecars for key, x in read_json(each).items()}
    table = read_table(path, timed=False, names=[*map(str, sidecar.get("Columns", ["onset"]))])
    blinks = np.zeros(len(table), dtype=bool)
    if table.find("trial_type"):
        blinks |= np.char.lower(table.strings("trial_type")) == "blink"
    onsets, seconds = table.numbers(["onset", "duration"])[blinks].T
    if sidecar.get("OnsetSource", sidecar.get("ForeignIndexColumn")) and stamps is not None:
        onsets = np.searchsorted(stamps, onsets)
    for first, count in np.nan_to_num(np.column_stack([onsets, seconds * recording.rate])).astype(
        int
    ):
        closed[max(first, 0) : max(first + count, 0)] = True
    return closed
