"""Joining subjects' runs by their session and run labels."""

import re
from collections.abc import Mapping

from neuromvica.bids.filters import ANY, LONG_NAMES
from neuromvica.bids.messages import ALIGNING, FILTERS, PARTICIPANTS, filter_example
from neuromvica.bids.names import BidsFile
from neuromvica.bids.runs import Run
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing


def join_by_label(runs: list[Run]) -> dict[str, list[Run]]:
    """Return the runs of each label, one a subject, in the order of the labels."""
    joined: dict[str, dict[str, BidsFile]] = {}
    of_file = {run.file: run for run in runs}
    sessions = _split(list(of_file), "ses")
    for session, in_session in sessions.items():
        for run, in_run in _split(in_session, "run").items():
            name = (f"ses-{session}_" if len(sessions) > 1 else "") + f"run-{run}"
            joined[name] = _one_per_subject(in_run)
    _check_numbering(joined)
    names = sorted(joined, key=natural_order)
    return {name: [of_file[file] for file in joined[name].values()] for name in names}


def natural_order(name: str) -> list[int | str]:
    """A key that sorts run-2 before run-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _split(files: list[BidsFile], key: str) -> dict[str, list[BidsFile]]:
    """Group files by a label. Those without it join the rest if there is only one group."""
    labels = sorted({*filter(None, (file.get(key) for file in files))}, key=natural_order)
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
            "which show the same stimulus. "
            f"{ALIGNING} Or select those that agree with {PARTICIPANTS} or {FILTERS}."
        )
