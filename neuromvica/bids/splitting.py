"""One stimulus that is split over several runs, at points that may differ by subject."""

import math
from dataclasses import replace
from statistics import median

from neuromvica.bids.messages import ALIGNING, Log, option
from neuromvica.bids.pieces import Piece, alike, by_subject
from neuromvica.errors import InputError


def add_up(pieces: list[Piece]) -> bool:
    """Whether subjects' pieces are the parts of one whole: unequal, but with one total."""
    own, tr = by_subject(pieces).values(), pieces[0].run.tr
    # Within a run, pieces that each last until the next one add up whatever they show.
    if len({x.run for x in pieces}) < len(pieces) and any(math.isinf(x.stop) for x in pieces):
        return False
    totals = [sum(piece.length for piece in parts) for parts in own]
    return alike(totals, tr) and not alike([piece.length for piece in pieces], tr)


def end_to_end(pieces: list[Piece]) -> list[Piece]:
    """Each subject's pieces, moved so that each goes on where the last one stopped."""
    moved = []
    for parts in by_subject(pieces).values():
        elapsed = 0.0
        for piece in parts:
            stop = elapsed + piece.length
            moved.append(replace(piece, onset=piece.onset - elapsed, start=elapsed, stop=stop))
            elapsed = stop
    return moved


def same_parts(pieces: list[Piece], log: Log) -> bool:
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


def check_splits(pieces: list[Piece]) -> None:
    """Before runs are matched by label, raise if subjects' totals agree better than their runs."""
    own, tr = by_subject(pieces), pieces[0].run.tr
    firsts, totals = (
        [sum(x.length for x in parts[:n]) for parts in own.values()] for n in (1, None)
    )
    by_first, by_total = (median(abs(x - median(xs)) for x in xs) for xs in (firsts, totals))
    same_label = len({parts[0].run.file.get("run") for parts in own.values()}) == 1
    if same_label and by_total < by_first / 2 and not alike([0, by_first], tr):
        raise InputError(
            f"Subjects' first runs last from {min(firsts):g} to {max(firsts):g} s, but most have "
            f"the same total, as when one film is split at different points. {ALIGNING}"
        )
