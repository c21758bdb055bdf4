"""Joining subjects' runs by their session and run labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from neuromvica.bids.filters import ANY, LONG_NAMES
from neuromvica.bids.messages import FILTERS, PARTICIPANTS, Log, filter_example
from neuromvica.bids.names import BidsFile
from neuromvica.bids.runs import Run
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing


@dataclass(frozen=True)
class Segment:
    """A stretch of the common clock: its name, its rows, and each subject's run of it."""

    name: str
    rows: slice
    runs: Mapping[str, Run]


def join_by_label(files: list[BidsFile]) -> dict[str, dict[str, BidsFile]]:
    """Return each subject's file for each segment, with segments in the order of their labels."""
    joined: dict[str, dict[str, BidsFile]] = {}
    sessions = _split(files, "ses")
    for session, in_session in sessions.items():
        for run, in_run in _split(in_session, "run").items():
            name = (f"ses-{session}_" if len(sessions) > 1 else "") + f"run-{run}"
            joined[name] = _one_per_subject(in_run)
    _check_numbering(joined)
    return {name: joined[name] for name in sorted(joined, key=_natural_order)}


def lay_out(
    joined: Mapping[str, Mapping[str, BidsFile]], runs: Mapping[BidsFile, Run], log: Log
) -> list[Segment]:
    """Put the segments end to end, each as long as its longest run."""
    subjects = {file.subject for file in runs}
    segments, start = [], 0
    for name, files in joined.items():
        own = {subject: runs[file] for subject, file in files.items()}
        length = max(map(len, own.values()))
        if absent := sorted(subjects - own.keys()):
            log.warn(f"There is no {name} for {listing(absent)}. Those rows are missing samples.")
        if short := [
            f"{subject} ({len(run)})" for subject, run in own.items() if len(run) < length
        ]:
            log.warn(
                f"{name} has {length} volumes, but fewer for {listing(short)}. These are padded "
                "with missing samples at the end, which is right only if all began together."
            )
        segments.append(Segment(name, slice(start, start + length), own))
        start += length
    return segments


def _natural_order(name: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _split(files: list[BidsFile], key: str) -> dict[str, list[BidsFile]]:
    """Group files by a label. Those without it join the rest if there is only one group."""
    labels = sorted({*filter(None, (file.get(key) for file in files))}, key=_natural_order)
    if len(labels) < 2:
        return {labels[0] if labels else "1": files}
    for file in files:
        if file.get(key) is None:
            long = LONG_NAMES.get(key, key)
            raise InputError(
                f"{file.path.name} has no {key} label, and other files have {key} "
                f"{listing(labels)}, so it is unclear which it goes with. Pair it with one by "
                f"{filter_example({long: [labels[0], None]})}, or keep only labelled files by "
                f'giving "{ANY}" for {long}.'
            )
    return {label: [file for file in files if file.get(key) == label] for label in labels}


def _one_per_subject(files: list[BidsFile]) -> dict[str, BidsFile]:
    chosen: dict[str, BidsFile] = {}
    for file in files:
        if (other := chosen.setdefault(file.subject, file)) is file:
            continue
        remedy = "Keep only one of them."
        for key in (*other.entities, *file.entities, "extension"):
            if file.get(key) != other.get(key):
                example = filter_example({LONG_NAMES.get(key, key): other.get(key)})
                remedy = f"Choose one with {example}."
                break
        raise InputError(
            f"{other.path.name} and {file.path.name} claim the same session and run. {remedy}"
        )
    return chosen


def _check_numbering(joined: Mapping[str, Mapping[str, BidsFile]]) -> None:
    """Where no subject has every label, the labels probably count scans, not parts of the task."""
    held: dict[str, list[str]] = {}
    for name, files in joined.items():
        for subject in files:
            held.setdefault(subject, []).append(name)
    if all(len(names) < len(joined) for names in held.values()):
        patterns = {listing(names, 4): subject for subject, names in sorted(held.items())}
        examples = [f"{subject} has {names}" for names, subject in patterns.items()]
        raise InputError(
            f"Subjects label their runs differently ({'; '.join(examples[:3])}), so it is unclear "
            "which show the same stimulus. Rename the files so that equal labels mean equal "
            f"stimuli, or select those that agree with {PARTICIPANTS} or {FILTERS}."
        )
