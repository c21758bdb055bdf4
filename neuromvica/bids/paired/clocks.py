"""Set a recording's clock against the scanner's, from volume triggers or from shared events."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neuromvica.bids.events import Events
from neuromvica.bids.messages import Log, option
from neuromvica.bids.runs import Run
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing

USUAL_TRIGGER = "R128"
_DRIFT = 0.02  # two clocks differ by far less, but a sidecar's TR may be rounded
_JITTER_TRS, _JITTER_SECONDS = 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Sync:
    """Matching seconds of the `scanner` and of the `recording`, and the marker that gave them."""

    scanner: np.ndarray
    recording: np.ndarray
    marker: str

    @property
    def clock(self) -> Callable[[np.ndarray], np.ndarray]:
        """From the scanner's seconds to the recording's. Beyond the markers, they keep step."""
        return lambda times: times + np.interp(times, self.scanner, self.recording - self.scanner)

    def record(self) -> dict[str, str | float]:
        """The marker, its count, the first volume's second, and the drift, as JSON values."""
        ahead, span = self.recording - self.scanner, np.ptp(self.scanner)
        return {
            "marker": self.marker,
            "count": len(ahead),
            "start": float(self.clock(np.zeros(1))[0]),
            "drift_ppm": float((ahead[-1] - ahead[0]) / span * 1e6) if span else 0.0,
        }


def by_triggers(
    path: Path,
    markers: Mapping[str, np.ndarray],
    name: str | None,
    run: Run,
    dummies: int,
    log: Log,
) -> Sync | None:
    """Use the named marker, else R128, else the only one that fits the volumes, else nothing.

    The triggers may begin with those of `dummies` volumes that the run no longer has.
    """
    named = [key for key in markers if _is_called(key, name or USUAL_TRIGGER)]
    if name and not named:
        counts = [f"{key} ({len(times)})" for key, times in markers.items()]
        raise InputError(
            f"{path} has no marker {name!r}; it has {listing(counts, 20) or 'none'}. Correct "
            f"{option('trigger')}."
        )
    found = {key: _match(np.unique(markers[key]), run, dummies) for key in named or markers}
    fitting = {key: match for key, match in found.items() if match is not None}
    if name and len(times := markers[named[0]]) == 1:
        return Sync(np.zeros(1), times, named[0])
    if named and not fitting:
        times = np.unique(markers[named[0]])
        raise InputError(
            f"{path} has {len(times)} {named[0]} markers over {np.ptp(times):.1f} s, but "
            f"{run.file.path.name} has {len(run)} volumes over {np.ptp(run.times):.1f} s, so it is "
            "unclear which marks the first. Check that the file is whole, delete the markers of "
            "other scans, set "
            f"NumberOfVolumesDiscardedByUser, or choose another with {option('trigger')}."
        )
    if not fitting:
        return None
    (key, (volumes, times)), *others = fitting.items()
    if any(abs(other[0] - times[0]) > _JITTER_TRS * run.tr for _, (_, other) in others):
        raise InputError(
            f"In {path}, {listing(fitting)} each fit the volumes. Choose {option('trigger')}."
        )
    if len(times) < len(run):
        log.note(f"{path.name} lacks {len(run) - len(times)} of its {len(run)} triggers.")
    onsets = (run.times - run.times[0])[volumes]
    if (abs(np.diff(times - onsets)) > _JITTER_TRS * run.tr).any():
        log.warn(f"The triggers in {path} have a gap, as from a pause. Each volume keeps its own.")
    return Sync(onsets, times, key)


def by_events(
    path: Path, markers: Mapping[str, np.ndarray], name: str | None, run: Run, events: Events
) -> Sync:
    """Use the named trial type, or else all that both recordings have equally often."""
    pairs: list[tuple[float, float]] = []
    used = []
    for kind in sorted({event.trial_type for event in events} - {""}):
        onsets = np.unique([event.onset for event in events if event.trial_type == kind])
        for key in (key for key in markers if _is_called(key, kind)):
            if len(times := np.unique(markers[key])) == len(onsets) and _is_called(
                kind, name or kind
            ):
                pairs += zip(onsets, times, strict=True)
                used.append(kind)
    if not pairs:
        raise InputError(
            f"Nothing sets the clock of {path} against {run.file.path.name}. Its markers are "
            f"{listing(markers, 20) or 'none'}. Name the scanner's with {option('trigger')}, or "
            f"give both an event of one trial_type, equally often: see {option('align_event')}."
        )
    scanner, recording = np.array(sorted(pairs)).T
    ahead, ends = recording - scanner, scanner[[0, -1]]
    # Events are timed too loosely to show a drift over a short span.
    line = np.polyfit(scanner, ahead, 1) if np.ptp(scanner) > 60 else np.array([0, ahead.mean()])
    if abs(line[0]) > _DRIFT or abs(np.polyval(line, scanner) - ahead).max() > _JITTER_SECONDS:
        raise InputError(
            f"The events {listing(used)} are not equally spaced in {path} and in "
            f"{run.file.path.name}. Check that both are of one run, or name one that is with "
            f"{option('align_event')}."
        )
    return Sync(ends, ends + np.polyval(line, ends), listing(used))


def _is_called(marker: str, name: str) -> bool:
    """BrainVision pads its codes with spaces, and MNE puts their type in front."""
    whole, wanted = (re.sub(r"\s", "", text).casefold() for text in (marker, name))
    return wanted in (whole, whole.rpartition("/")[2])


def _match(times: np.ndarray, run: Run, dummies: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The volumes that some triggers mark and those triggers, if they can be told for certain."""
    if len(times) < max(len(run) / 2, 3):
        return None
    # Some scanners mark every slice.
    if (each := round(run.tr / np.median(np.diff(times)))) > 1 and len(times) % each == 0:
        times = times[::each]
    onsets = run.times - run.times[0]
    for own in (times, times[dummies:]):
        if len(own) == len(run):
            if np.mean(abs(np.diff(own) - np.diff(onsets)) < _JITTER_TRS * run.tr) > 0.9:
                return np.arange(len(run)), own
        elif 1 < len(own) < len(run) and abs(np.ptp(own) - onsets[-1]) < run.tr / 2:
            # The first and the last are there, and some between them were lost.
            elapsed = (own - own[0]) * onsets[-1] / np.ptp(own)
            volumes = np.interp(elapsed, onsets, np.arange(len(run))).round().astype(int)
            if abs(elapsed - onsets[volumes]).max() < _JITTER_TRS * run.tr:
                return volumes, own
    return None
