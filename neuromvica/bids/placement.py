"""Decide which stretches of which runs show the same stimulus."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from neuromvica.bids.events import Events, check_events, find_events
from neuromvica.bids.labels import join_by_label, natural_order
from neuromvica.bids.messages import ALIGNING, FILTERS, Log
from neuromvica.bids.pieces import Piece, Pieces, add_up, alike, by_subject, end_to_end
from neuromvica.bids.request import option
from neuromvica.bids.runs import Run
from neuromvica.bids.segment_table import read_segments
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
    request, log = survey.request, survey.log
    if table := request.path("segments"):
        return Placement("table", read_segments(table, survey.runs, log))
    runs = sorted(survey.runs, key=lambda run: natural_order(run.label))
    found = find_events(survey.sources, [run.file for run in runs])
    events = {run: found[run.file][1] if run.file in found else None for run in runs}
    if request.align_event:
        pieces = _by_event(runs, events, request.align_event)
        return Placement("event", _unless_split(pieces, log))
    if pieces := _by_stimulus(events, log):
        return Placement("stim_file", pieces)
    if request.pair:  # Modalities are paired within a run, whatever other subjects saw.
        return Placement(BY_RUN, {run.label: [Piece(run)] for run in runs})
    if add_up(whole := [Piece(run) for run in runs]) and not _same_parts(whole, log):
        return Placement(BY_RUN, {"runs": end_to_end(whole)})
    joined = join_by_label(runs)
    for own in joined.values():
        tables = dict(found[run.file] for run in own if run.file in found)
        check_events(tables, own[0].tr, log)
    return Placement(BY_RUN, {name: [*map(Piece, own)] for name, own in joined.items()})


def _by_event(runs: list[Run], events: Mapping[Run, Events | None], name: str) -> Pieces:
    pieces: Pieces = {}
    for label, own in join_by_label(runs).items():
        for run in own:
            table = events[run] or ()
            named = tuple(e for e in table if e.trial_type.casefold() == name.casefold())
            if not named:
                kinds = listing(sorted({event.trial_type for event in table})) or "none"
                raise InputError(
                    f"The events of {run.file.path.name} have no trial_type {name!r}; they have "
                    f"{kinds}. Correct {option('align_event')}, or give {option('raw_dir')}."
                )
            for count, piece in enumerate(_pieces_of(run, named), start=1):
                pieces.setdefault(label + f"_{count}" * (count > 1), []).append(piece)
    return pieces


def _pieces_of(run: Run, events: Events) -> list[Piece]:
    """An event without a duration lasts until the next one, or to the end of the run."""
    pieces = []
    for event in events:
        later = next((other.onset for other in events if other.onset > event.onset), math.inf)
        pieces.append(Piece(run, event.onset, event.duration or later - event.onset))
    return pieces


def _by_stimulus(events: Mapping[Run, Events | None], log: Log) -> Pieces:
    """Nothing, unless long stimuli fill most of the time that any stimulus does."""
    shown = {run: tuple(e for e in table or () if e.stim_file) for run, table in events.items()}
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


def _unless_split(pieces: Pieces, log: Log) -> Pieces:
    whole = [piece for own in pieces.values() for piece in own]
    return {"runs": end_to_end(whole)} if add_up(whole) and not _same_parts(whole, log) else pieces


def _same_parts(pieces: list[Piece], log: Log) -> bool:
    """Given pieces that add up, whether all subjects' are split at the same points."""
    lengths = {name: [piece.length for piece in own] for name, own in by_subject(pieces).items()}

    def agree(lists: list[list[float]]) -> bool:
        same_count = len(set(map(len, lists))) == 1
        return same_count and all(alike(x, pieces[0].run.tr) for x in zip(*lists, strict=True))

    if agree(list(lengths.values())):
        return True
    examples = {tuple(round(x) for x in own): name for name, own in lengths.items()}
    found = "; ".join(f"{name} has {own} s" for own, name in list(examples.items())[:3])
    if agree([sorted(own) for own in lengths.values()]):
        raise InputError(
            f"Subjects have runs of the same lengths in another order ({found}), as when the order "
            f"of stimuli is counterbalanced. {ALIGNING}"
        )
    log.warn(
        f"Subjects' runs differ in length but add up to the same ({found}), so they are joined end "
        f"to end, as one stimulus with no overlap. If it had any, give {option('segments')}."
    )
    return False
