"""Find the other modality's recordings of a run, and set their clocks. No samples are read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from neuromvica.bids.continuous import Continuous
from neuromvica.bids.dataset import Dataset
from neuromvica.bids.events import find_events
from neuromvica.bids.names import BidsFile
from neuromvica.bids.paired.clocks import by_events, by_triggers
from neuromvica.bids.paired.electrodes import EXTENSIONS, Electrodes
from neuromvica.bids.paired.eyes import eye_trace, is_eye_tracking
from neuromvica.bids.paired.physiology import physio_trace, stim_trace
from neuromvica.bids.paired.traces import Trace
from neuromvica.bids.runs import Run
from neuromvica.bids.survey import Survey
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing

_TRACES = {"physio": physio_trace, "eyetrack": eye_trace, "stim": stim_trace}


@dataclass(frozen=True, eq=False)
class Partner:
    """A recording that goes with a run, and JSON values that say how its clock was set."""

    path: Path
    read: Callable[[], Trace]
    clock: dict[str, Any] = field(default_factory=dict)
    positions: Callable[[], dict[str, Any]] = dict


def partners_of(run: Run, survey: Survey) -> list[Partner]:
    """Those in the first of the survey's datasets that has any."""
    for dataset in survey.sources:
        find = _continuous if survey.request.pair in _TRACES else _electrodes
        if found := find(dataset, run, survey):
            return found
    return []


def sensor_positions(partners: dict[Run, list[Partner]]) -> dict[str, Any]:
    """Those of the first recording, which serve to draw the group's weights."""
    return next(iter(partners.values()))[0].positions()


def _continuous(dataset: Dataset, run: Run, survey: Survey) -> list[Partner]:
    kind, found = survey.request.pair or "", []
    for path, sidecars in dataset.recordings(run.file, "stim" if kind == "stim" else "physio"):
        recording = Continuous.open(path, sidecars)
        if kind == "stim" or is_eye_tracking(recording) == (kind == "eyetrack"):
            name = replace(
                run.file, entities={**run.file.entities, **BidsFile.parse(path).entities}
            )
            logs = dataset.inherited(name, "physioevents", ".json")
            read = partial(_TRACES[kind], replace(recording, event_sidecars=logs), survey.log)
            found.append(Partner(path, read, {"start": -recording.start}))
    return found


def _electrodes(dataset: Dataset, run: Run, survey: Survey) -> list[Partner]:
    request, kind = survey.request, survey.request.pair or ""
    if (file := _electrode_file(dataset.root, run, kind, survey.runs)) is None:
        return []
    opened, sync = Electrodes.open(file.path, kind), None
    if request.trigger or not request.align_event:
        timing = survey.sources[0].metadata(run.file) | survey.sources[-1].metadata(run.file)
        count = timing.get("NumberOfVolumesDiscardedByUser", [0])[0]
        dummies = count if isinstance(count, int) else 0
        sync = by_triggers(file.path, opened.markers, request.trigger, run, dummies, survey.log)
    if sync is None:
        events = find_events(survey.sources, [run.file]).get(run.file, (None, ()))[1]
        sync = by_events(file.path, opened.markers, request.align_event, run, events)
    elif kind == "eeg":
        survey.log.note(
            "Gradient and pulse artefacts are not removed from the EEG. If it still has them, "
            "give the corrected recordings' folder as raw_dir= (--raw-dir)."
        )

    def read() -> Trace:
        return replace(opened.trace(), clock=sync.clock)

    return [Partner(file.path, read, sync.record(), opened.positions)]


def _electrode_file(root: Path, run: Run, kind: str, runs: list[Run]) -> BidsFile | None:
    """The recording of the run's task and number: from its session, or from one without fMRI."""
    paths = [*root.glob(f"{run.subject}/{kind}/*"), *root.glob(f"{run.subject}/ses-*/{kind}/*")]
    scanned = {other.file.get("ses") for other in runs if other.subject == run.subject}
    files = [
        file
        for file in map(BidsFile.parse, sorted(paths))
        if (file.suffix, file.get("task")) == (kind, run.file.get("task"))
        and file.extension in EXTENSIONS[kind]
        and (file.get("run") or "1") == (run.file.get("run") or "1")
        and int(file.get("split") or 1) == 1
    ]
    same = [file for file in files if file.agrees(run.file, ("ses",))]
    files = same or [f for f in files if f.get("ses") not in scanned and len(scanned) == 1]
    # An acq label describes the recording, unless the subject's scans have it too.
    scans = {other.file.get("acq") for other in runs if other.subject == run.subject}
    exact = [file for file in files if file.agrees(run.file, ("acq",))]
    files = exact or [file for file in files if file.get("acq") not in scans - {None}]
    if len(files) > 1:
        raise InputError(
            f"{listing(file.path for file in files)} could each go with {run.file.path.name}. Keep "
            "one, or give them the run's own session, acq and run labels."
        )
    return files[0] if files else None
