"""Join every run and its partner recordings along time."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from neuromvica.bids.messages import FILTERS, PARTICIPANTS, Log, option
from neuromvica.bids.paired.electrodes import EXTENSIONS
from neuromvica.bids.paired.partners import Partner, partners_of, sensor_positions
from neuromvica.bids.paired.traces import lag_window, standardise
from neuromvica.bids.pieces import Piece
from neuromvica.bids.placement import BY_RUN, Placement
from neuromvica.bids.runs import Run
from neuromvica.bids.segments import common_tr
from neuromvica.bids.storing import Shapes, store_runs
from neuromvica.bids.survey import Survey
from neuromvica.errors import InputError
from neuromvica.runtime.matrix import StoredView
from neuromvica.spaces.channels import ChannelSpace
from neuromvica.spaces.files import listing
from neuromvica.views import Joined, Views

# Blood follows activity by some 5 s, and breathing by up to 20. NIRS sees the blood itself.
DEFAULT_LAGS = {"physio": (-4, 20), "nirs": (-4, 4)}
_NEURAL_LAGS = (0, 12)
_REST = re.compile(r"rest(ing)?(state)?((eyes)?(open|closed)|eo|ec)?\d*", re.IGNORECASE)
_LEAST_SAMPLES, _COVERED = 10, 0.7
Features = dict[tuple[str, str], np.ndarray]  # (volumes, lags) by channel and band


@dataclass(frozen=True, eq=False)
class _Stretch:
    """The `volumes` of a run that show one segment, and their seconds in it."""

    segment: str
    piece: Piece
    volumes: np.ndarray
    times: np.ndarray


def find_partners(survey: Survey) -> dict[Run, list[Partner]]:
    """The runs that have the other modality, with its recordings. The rest are left out."""
    found = {run: partners_of(run, survey) for run in survey.runs}
    kind, lacking = survey.request.pair, [run for run, own in found.items() if not own]
    if len(lacking) == len(found):
        raise InputError(
            f"{listing(dataset.root for dataset in survey.sources)} has no {kind} recording for "
            f"{lacking[0].file.path.name} or the other runs. Give the raw dataset as "
            f"{option('raw_dir')}, or choose another {option('pair')}."
        )
    if lacking:
        survey.log.warn(
            f"Left out runs with no {kind}: {listing(r.file.path.name for r in lacking)}."
        )
    for run in lacking:
        survey.log.exclude(run.subject, f"no {kind} recording", file=run.file.path.name)
    paired = {run: own for run, own in found.items() if own}
    uses = Counter(partner.path for own in paired.values() for partner in own)
    if kind in EXTENSIONS and (twice := [path for path, count in uses.items() if count > 1]):
        raise InputError(
            f"{twice[0]} fits several runs, and can have been recorded during only one. Select "
            f"that run with {FILTERS}."
        )
    first = next(iter(paired))
    if others := [
        r.subject for r in paired if r.recording.space.layout != first.recording.space.layout
    ]:
        raise InputError(
            f"{others[0]} and {first.subject} are not in one space, so they cannot be joined. "
            f"Choose a template with space= (--space), or one subject with {PARTICIPANTS}."
        )
    return paired


def load_paired(survey: Survey, placement: Placement, meanwhile: Callable[[Shapes], None]) -> Views:
    """The two views: the cleaned runs, and the other modality's features at each lag."""
    request, log, tr = survey.request, survey.log, common_tr(survey.runs)
    kind = request.pair or ""
    wanted = DEFAULT_LAGS.get(kind, _NEURAL_LAGS) if request.lags is None else request.lags
    lags, partners = lag_window(wanted, tr), find_partners(survey)
    stretches = _stretches(placement, partners)
    runs, space = (
        list(dict.fromkeys(x.piece.run for x in stretches)),
        stretches[0].piece.run.recording.space,
    )
    ends = np.cumsum([len(x.volumes) for x in stretches])
    rows = {x: slice(end - len(x.volumes), end) for x, end in zip(stretches, ends, strict=True)}
    workers, shape = survey.workers, (int(ends[-1]), len(space.layout.ids))
    cleaned = store_runs(runs, workers, partial(meanwhile, [shape]))
    # MNE's logging and warnings are global, so its files are read in turn.
    reader = replace(workers, nprocs=1) if kind in EXTENSIONS else workers
    features = reader.map(
        lambda run: _features(run, partners[run], lags, log), runs, f"Reading {kind}"
    )
    names = _common_names(runs, features, log)
    other = np.empty((ends[-1], len(names) * (1 if lags is None else len(lags))), np.float32)
    parts, found = [], dict(zip(runs, features, strict=True))
    for stretch, span in rows.items():
        run, own = stretch.piece.run, found[stretch.piece.run]
        absent = 0 * next(iter(own.values()))
        other[span] = np.hstack([own.get(name, absent) for name in names])[stretch.volumes]
        kept = run.kept[stretch.volumes]
        chosen = sparse.eye_array(len(run), dtype=np.float32, format="csr")[stretch.volumes[kept]]
        parts += [cleaned[run].part(span.start + np.flatnonzero(kept), chosen)] * kept.any().item()
    # A feature that a run lacks stays at its mean there, unless most runs lack it.
    columns = 2 * sum(x.columns.astype(int) for x in cleaned.values()) >= len(runs)
    bold = StoredView("group", workers.store, parts, len(other), np.asarray(columns))
    lengths = [len(x.volumes) for x in stretches]
    by_run = placement.method == BY_RUN
    resting = by_run and kind != "stim" and bool(_REST.fullmatch(survey.entities["task"]))
    labels = [x.piece.run.label + ("" if by_run else f"_{x.segment}") for x in stretches]
    used = {run.label: [{"file": str(x.path), **x.clock} for x in partners[run]] for run in runs}
    return Views(
        arrays=[bold, other],
        labels=["bold", kind],
        spaces=[space, ChannelSpace(kind, names, lags, sensor_positions(partners))],
        runs=np.repeat(labels, lengths),
        times=np.concatenate([x.times for x in stretches]),
        tr=tr,
        entities=survey.entities | {"recording": kind},
        cleaning=survey.cleaning | {"pair": kind, "lags": wanted if lags is None else [*wanted]},
        provenance={"alignment": placement.method, "paired": used, **survey.provenance(runs)},
        joined=_joined(stretches, by_run, tr, resting),
    )


def _stretches(placement: Placement, partners: dict[Run, list[Partner]]) -> list[_Stretch]:
    found = []
    for name, pieces in placement.pieces.items():
        for piece in (piece for piece in pieces if piece.run in partners):
            (volumes,) = np.nonzero(piece.holds(times := piece.run.times - piece.onset))
            found += [_Stretch(name, piece, volumes, times[volumes])] * (len(volumes) > 0)
    if not found:
        raise InputError("No volume of a paired run falls in a segment. Check the onsets.")
    return sorted(found, key=lambda stretch: stretch.piece.run.subject)


def _features(run: Run, partners: list[Partner], lags: np.ndarray | None, log: Log) -> Features:
    traces = [trace for partner in partners if (trace := partner.read()).names]
    paths, names = listing(x.path for x in partners), [name for x in traces for name in x.names]
    if not names or len(set(names)) < len(names):
        raise InputError(f"{paths} has no column of data, or repeats one. Correct its sidecar.")
    lagged = np.concatenate([trace.at(run.times, run.tr, lags) for trace in traces], axis=1)
    scores = standardise(lagged, run.kept)
    varying = {
        name: scores[:, at] for at, name in enumerate(names) if np.nan_to_num(scores[:, at]).any()
    }
    if not varying or np.isfinite(scores[:, 0, 0]).sum() < _LEAST_SAMPLES:
        raise InputError(
            f"{paths} is flat, or covers almost none of {run.file.path.name}. Check its StartTime, "
            f"SamplingFrequency and values, or leave the subject out with {PARTICIPANTS}."
        )
    if (share := np.isfinite(scores[run.kept, 0, 0]).mean()) < _COVERED:
        log.warn(
            f"{paths} covers only {share:.0%} of {run.file.path.name}, and the rest is missing. "
            "Check its StartTime and SamplingFrequency."
        )
    return varying


def _common_names(runs: list[Run], features: list[Features], log: Log) -> list[tuple[str, str]]:
    """The features that half of the runs have, in the order in which they appear."""
    counts = Counter(name for own in features for name in own)
    names = [name for name, count in counts.items() if 2 * count >= len(runs)]
    for run, own in zip(runs, features, strict=True):
        if 2 * len(own.keys() & names) < max(len(names), 1):
            raise InputError(
                f"{run.label} has channels {listing(dict.fromkeys(c for c, _ in own))}, and "
                f"lacks most of the other runs'. Analyse it alone, with {PARTICIPANTS}."
            )
        if lacking := dict.fromkeys(
            channel for channel, band in names if (channel, band) not in own
        ):
            log.note(f"{run.label} lacks {listing(lacking)}, which stay at their mean there.")
    if rare := dict.fromkeys(name[0] for name in counts if name not in names):
        log.note(f"Left out channels that most runs lack: {listing(rare)}.")
    return names


def _joined(stretches: list[_Stretch], by_run: bool, tr: float, resting: bool) -> Joined:
    """Without onsets, any runs may show one stimulus, so the same times in all count as one."""
    names = ["" if by_run else x.segment for x in stretches]
    longest = {
        name: max(x.times[-1] for n, x in zip(names, stretches, strict=True) if n == name)
        for name in set(names)
    }
    phases = [x.times / (longest[name] + tr) for name, x in zip(names, stretches, strict=True)]
    scenes = [x.piece.run.label.partition("_")[2] if by_run else x.segment for x in stretches]
    lengths, steps = (
        [len(x.times) for x in stretches],
        np.concatenate([x.times for x in stretches]) / tr,
    )
    numbers = np.repeat(np.unique(scenes, return_inverse=True)[1], lengths)
    return Joined(
        subjects=np.repeat([x.piece.run.subject for x in stretches], lengths),
        moments=np.unique(numbers * 10**7 + np.floor(steps + 0.25), return_inverse=True)[1],
        phases=None if resting else np.concatenate(phases),
    )
