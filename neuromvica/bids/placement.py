"""Decide which stretches of which runs show the same stimulus."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from neuromvica.bids.events import Events, check_events, find_events
from neuromvica.bids.labels import join_by_label, natural_order
from neuromvica.bids.messages import FILTERS, Log, option
from neuromvica.bids.pieces import Piece, Pieces, without_overlap
from neuromvica.bids.runs import Run
from neuromvica.bids.segment_table import read_segments
from neuromvica.bids.splitting import add_up, check_splits, end_to_end, same_parts
from neuromvica.bids.survey import Survey
from neuromvica.errors import InputError
from neuromvica.spaces.files import listing

_SHORT = 8  # volumes. The response to a shorter stimulus comes mostly after it.
BY_RUN = "run"


@dataclass(frozen=True)
class Placement:
    """Each segment's pieces, and what decided them: a table, an event, stim_file or the run."""

    method: str
    pieces: Pieces


def place(survey: Survey) -> Placement:
    """Use the table, else a named event, else stim_file, else the runs' labels."""
    found = _place(survey)
    return Placement(found.method, without_overlap(found.pieces, survey.log))


def _place(survey: Survey) -> Placement:
    request, log = survey.request, survey.log
    if table := request.path("segments"):
        narrowed = bool(request.participant_label or request.bids_filters)
        return Placement("table", read_segments(table, survey.runs, narrowed, log))
    runs = sorted(survey.runs, key=lambda run: natural_order(run.label))
    found = find_events(survey.sources, [run.file for run in runs])
    events = {run: found[run.file][1] if run.file in found else () for run in runs}
    if request.align_event:
        named = {run: _named(run, events[run], request.align_event) for run in runs}
        # Events of one name are still different stimuli where their files say so.
        filed = all(event.stim_file for table in named.values() for event in table)
        return Placement("event", (filed and _by_stimulus(named, log)) or _by_event(named, log))
    if pieces := _by_stimulus(events, log):
        return Placement("stim_file", pieces)
    if request.pair:  # Modalities are paired within a run, whatever other subjects saw.
        return Placement(BY_RUN, {run.label: [Piece(run)] for run in runs})
    if add_up(whole := [Piece(run) for run in runs]) and not same_parts(whole, log):
        return Placement(BY_RUN, {"runs": end_to_end(whole)})
    joined = join_by_label(runs)
    for own in joined.values():
        tables = dict(found[run.file] for run in own if run.file in found)
        check_events(tables, own[0].tr, log)
    check_splits(whole)
    return Placement(BY_RUN, {name: [*map(Piece, own)] for name, own in joined.items()})


def _named(run: Run, events: Events, name: str) -> Events:
    if named := tuple(event for event in events if event.trial_type.casefold() == name.casefold()):
        return named
    raise InputError(
        f"The events of {run.file.path.name} have no trial_type {name!r}; they have "
        f"{listing(sorted({event.trial_type for event in events})) or 'none'}. Correct "
        f"{option('align_event')}, or give {option('raw_dir')}."
    )


def _by_event(events: Mapping[Run, Events], log: Log) -> Pieces:
    own = {run: _pieces_of(run, table) for run, table in events.items()}
    if add_up(whole := [x for parts in own.values() for x in parts]) and not same_parts(whole, log):
        return {"runs": end_to_end(whole)}
    pieces: Pieces = {}
    for label, runs in join_by_label(list(events)).items():
        for run in runs:
            for count, piece in enumerate(own[run], start=1):
                pieces.setdefault(label + f"_{count}" * (count > 1), []).append(piece)
    return pieces


def _pieces_of(run: Run, events: Events) -> list[Piece]:
    """An event without a duration lasts until the next one, or to the end of the run."""
    pieces = []
    for event in events:
        later = next((other.onset for other in events if other.onset > event.onset), math.inf)
        pieces.append(Piece(run, event.onset, event.duration or later - event.onset))
    return pieces


def _by_stimulus(events: Mapping[Run, Events], log: Log) -> Pieces:
    """Nothing, unless long stimuli fill most of the time that any stimulus does."""
    shown = {run: tuple(e for e in table if e.stim_file) for run, table in events.items()}
    # One file can hold several parts, such as music and then a story, that start separately.
    parts = [Counter(file for file, _ in {e[1:3] for e in table}) for table in shown.values()]
    divided = {file for counts in parts for file, count in counts.items() if count > 1}
    pieces: Pieces = {}
    for run, table in shown.items():
        for event, piece in zip(table, _pieces_of(run, table), strict=True):
            name = event.stim_file + f":{event.trial_type}" * (event.stim_file in divided)
            pieces.setdefault(name, []).append(piece)
    long = {k: v for k, v in pieces.items() if any(p.length >= _SHORT * p.run.tr for p in v)}
    kept, total = (sum(max(p.length, 0) for v in x.values() for p in v) for x in (long, pieces))
    if not long or 2 * kept < total:
        return {}
    if short := [name for name in pieces if name not in long]:
        log.note(f"Left out stimuli of under {_SHORT} volumes: {listing(short)}.")
        for name in short:
            log.exclude(None, f"under {_SHORT} volumes", segment=name)
    for run, table in shown.items():
        if not table:
            raise InputError(
                f"No events file names a stim_file for {run.file.path.name}, although other runs' "
                f"do. Restore it, leave the run out with {FILTERS}, or give {option('segments')}."
            )
    for name, own in long.items():
        if add_up(own) and all(piece.onset >= 0 for piece in own):
            log.note(f"{name} is in parts of unequal length, which are joined end to end.")
            long[name] = end_to_end(own)
    return long
