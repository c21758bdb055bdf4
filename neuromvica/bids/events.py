"""Events files, and whether they say that all subjects got the same thing at the same time."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from neuromvica.bids.dataset import Dataset
from neuromvica.bids.messages import ALIGNING, FILTERS, PARTICIPANTS, Log
from neuromvica.bids.names import BidsFile
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing
from neuromvica.spaces.tables import read_table

# The subject times these, so they differ even where the stimulus does not.
RESPONSE = re.compile(
    r"respons|button|(?<![a-z])((key)?press(e[sd])?|ratings?)(?![a-z])|blink|saccade", re.I
)
CLEAR_SHARE = 1 / 3


class Event(NamedTuple):
    """One row of an events table, with "" for a missing label and 0 for a missing duration."""

    onset: float
    stim_file: str
    trial_type: str
    duration: float


Events = tuple[Event, ...]


def find_events(
    sources: Sequence[Dataset], files: Sequence[BidsFile]
) -> dict[BidsFile, tuple[Path, Events]]:
    """The events table of each series that has one, from the first dataset with any for it."""
    read, found = cache(read_events), {}
    for file in files:
        for dataset in reversed(sources):
            for path in dataset.inherited(file, "events", ".tsv")[-1:]:
                found[file] = path
    return {file: (path, read(path)) for file, path in found.items()}


def check_events(tables: Mapping[Path, Events], tr: float, log: Log) -> None:
    """Stop if the events of runs that are to be joined clearly differ, and warn if they may."""
    counts = Counter(filter(None, tables.values()))
    if len(counts) < 2:
        return
    reference = max(tables, key=lambda path: counts[tables[path]])
    usual, doubtful = tables[reference], []
    for path, events in tables.items():
        if cause := _clear_difference(events, usual, tr):
            raise InputError(
                f"{path} and {reference.name} {cause}, so their runs cannot be joined volume for "
                f"volume. {ALIGNING} Or select runs that agree with {PARTICIPANTS} or {FILTERS}."
            )
        if _unmatched(events, usual, "trial_type", tr / 2):
            doubtful.append(path.name)
    if doubtful:
        log.warn(
            f"Some onsets or trial types in {listing(doubtful, 3)} differ from those in "
            f"{reference.name}. Check that all subjects had the same stimulus."
        )


def read_events(path: Path) -> Events:
    """Return the timed events of a table, apart from the subject's responses, in order."""
    table = read_table(path, timed=False)
    stimuli, types = (
        table.spellings(name) if table.find(name) else [""] * len(table)
        for name in ("stim_file", "trial_type")
    )
    onsets = table.numbers(["onset"])[:, 0]
    durations = table.numbers(["duration"])[:, 0] if table.find("duration") else 0 * onsets
    rows = zip(onsets.tolist(), stimuli, types, durations.tolist(), strict=True)
    watched = {""} | {
        file for file, kind in zip(stimuli, types, strict=True) if not RESPONSE.search(kind)
    }
    events = (
        Event(onset, file and PureWindowsPath(file).as_posix(), kind, length if length > 0 else 0)
        for onset, file, kind, length in rows
        if np.isfinite(onset) and (not RESPONSE.search(kind) or file not in watched)
    )
    return tuple(sorted(set(events)))


def _clear_difference(events: Events, usual: Events, tr: float) -> str | None:
    shown = [tuple(event for event in table if event.stim_file) for table in (events, usual)]
    first, second = shown if all(shown) else (events, usual)
    odd = _unmatched(first, second, "stim_file" if all(shown) else None, tr)
    # A table that merely stops early, as for an aborted run, agrees as far as it goes.
    if not odd or odd[0].onset >= min(first[-1].onset, second[-1].onset) + tr:
        return None
    when = f"at {odd[0].onset:g} s"
    if all(shown):
        return f"differ in stim_file or its onset: only one has {odd[0].stim_file} {when}"
    if len(odd) >= CLEAR_SHARE * (len(events) + len(usual)):
        return f"differ in onsets: only one has an event {when}"
    return None


def _unmatched(first: Events, second: Events, label: str | None, seconds: float) -> list[Event]:
    """The events with no partner of the same label less than `seconds` away in the other table."""
    if not (first and second):
        return []
    return sorted([*_lone(first, second, label, seconds), *_lone(second, first, label, seconds)])


def _lone(events: Events, others: Events, label: str | None, seconds: float) -> list[Event]:
    onsets = np.array([other.onset for other in others])
    lone = []
    for event in events:
        start = np.searchsorted(onsets, event.onset - seconds, "right")
        near = others[start : np.searchsorted(onsets, event.onset + seconds)]
        if not any(not label or getattr(other, label) == getattr(event, label) for other in near):
            lone.append(event)
    return lone
