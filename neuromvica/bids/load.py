"""The loader's steps, in order. All that headers and tables can show is checked before voxels."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neuromvica.bids.assemble import assemble
from neuromvica.bids.confounds import (
    Confounds,
    applicable_confounds,
    find_confounds,
    parse_confounds,
)
from neuromvica.bids.dataset import Dataset
from neuromvica.bids.events import check_events
from neuromvica.bids.filters import make_filters
from neuromvica.bids.messages import ATLAS, MASK, TR, Log
from neuromvica.bids.names import BidsFile
from neuromvica.bids.offsets import check_offsets
from neuromvica.bids.outliers import find_outliers
from neuromvica.bids.parcels import open_parcels
from neuromvica.bids.recording import Recording
from neuromvica.bids.resources import Workers
from neuromvica.bids.runs import Run, plan_run
from neuromvica.bids.segments import join_by_label, lay_out
from neuromvica.bids.selection import select
from neuromvica.bids.timing import check_tr, common_timing
from neuromvica.bids.volumes import open_volumes
from neuromvica.errors import DataWarning, InputError
from neuromvica.spaces.files import listing
from neuromvica.views import Views

PathLike = str | os.PathLike[str]


def load_bids(
    bids_dir: PathLike,
    *,
    task: str | None = None,
    space: str | None = None,
    participant_label: str | Sequence[str] | None = None,
    bids_filters: Mapping[str, Any] | PathLike | None = None,
    confounds: str | Sequence[str] = "default",
    mask: PathLike | None = None,
    atlas: PathLike | None = None,
    tr: float | None = None,
    min_subjects: int = 2,
    nprocs: int | None = None,
    verbose: bool = True,
) -> Views:
    """Load one task of a BIDS derivative as cleaned recordings on one clock.

    No option is needed where the dataset leaves one choice.

    Parameters
    ----------
    bids_dir
        The folder that holds the ``sub-*`` folders: fMRIPrep volumes, or parcel series named as
        XCP-D names them.
    task, space
        The task and space labels. ``"native"`` chooses files that name no space.
    participant_label
        The subjects, with or without ``sub-``. All by default.
    bids_filters
        Further choices by entity, such as ``{"bold": {"session": "1", "res": "2"}}``, or the path
        of a JSON file of them. None means absent, ``"*"`` any value, and a list alternatives.
    confounds
        ``"default"`` (six motion parameters, CSF, white matter and the cosines), ``"none"``, or
        a list of columns of the confounds tables, in which ``"cosine"`` stands for all the
        cosines. Each run is z-scored afterwards.
    mask
        A NIfTI mask of the voxels to load. By default, the union of the subjects' brain masks.
    atlas
        For parcel series, the label image to paint maps through, with its ``.tsv`` table beside
        it. By default it is looked for in the dataset.
    tr
        Seconds between volumes, for runs whose sidecars do not say.
    min_subjects
        Pass 1 to load a single subject for a model that is already fitted.
    nprocs
        How many runs to read at once. By default, one per core.
    verbose
        Whether to show progress bars.

    Returns
    -------
    Views
        One (time, features) float32 array per subject, with runs joined by label. Missing
        samples are rows of NaN, and features that a subject lacks are columns of NaN.

    Raises
    ------
    InputError
        If a file cannot be used, a choice is left open, or subjects' clocks disagree.

    Warns
    -----
    DataWarning
        If something that bears on the result is missing, such as confounds or a run.
    """
    root, log, workers = _absolute(bids_dir), Log(), Workers(nprocs, verbose)
    wanted, tr = parse_confounds(confounds), None if tr is None else check_tr(tr, TR)
    filters = make_filters(bids_filters, sub=participant_label, task=task, space=space)
    dataset, files = select(root, filters, log, min_subjects)
    joined = join_by_label(files)
    recordings = _open(dataset, files, mask, atlas, workers, log)
    tr, start = common_timing(dataset, recordings, tr, log)
    check_events(dataset, joined, tr, log)
    runs, applied = _plan(dataset, recordings, wanted, log)
    segments = lay_out(joined, runs, log)
    spaces = {recording.file.subject: recording.space for recording in recordings}
    arrays, coverage = assemble(segments, spaces, workers, log)
    check_offsets(arrays, [space.layout for space in spaces.values()], segments, tr, log)
    lengths = [segment.rows.stop - segment.rows.start for segment in segments]
    return Views(
        arrays=list(arrays.values()),
        labels=list(arrays),
        spaces=list(spaces.values()),
        runs=np.repeat([segment.name for segment in segments], lengths),
        times=start + tr * np.concatenate([np.arange(length) for length in lengths]),
        tr=tr,
        entities=_entities(files),
        cleaning={"confounds": applied, "standardize": "zscore_per_run"},
        provenance={
            "dataset": str(root),
            "sources": _sources(root, runs.values()),
            "segments": {
                name: {subject: file.path.name for subject, file in own.items()}
                for name, own in joined.items()
            },
            "coverage": coverage,
            "exclusions": log.exclusions,
            "notices": log.notices,
        },
    )


def selected_task(
    bids_dir: PathLike,
    task: str | None,
    space: str | None,
    participant_label: str | Sequence[str] | None,
    bids_filters: Mapping[str, Any] | PathLike | None,
) -> str:
    """The task that `load_bids` would load, from file names alone, or the error it would raise."""
    filters = make_filters(bids_filters, sub=participant_label, task=task, space=space)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return select(_absolute(bids_dir), filters, Log(), 2)[1][0].entities["task"]


def _absolute(path: PathLike) -> Path:
    # Not resolve(): the target of an annexed file's link has lost the entities in its name.
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _open(
    dataset: Dataset,
    files: list[BidsFile],
    mask: PathLike | None,
    atlas: PathLike | None,
    workers: Workers,
    log: Log,
) -> list[Recording]:
    if files[0].suffix == "timeseries":
        if mask:
            raise InputError(f"{MASK} selects voxels, but the input is parcel series. Drop it.")
        return open_parcels(dataset.root, files, _absolute(atlas) if atlas else None, workers, log)
    if atlas:
        raise InputError(
            f"{ATLAS} paints the maps of parcel series, but the input is volumes, which are "
            f"analysed voxel by voxel. Drop it, or limit the voxels with {MASK}."
        )
    return open_volumes(dataset, files, _absolute(mask) if mask else None, log)


def _plan(
    dataset: Dataset, recordings: list[Recording], wanted: Confounds, log: Log
) -> tuple[dict[BidsFile, Run], Confounds]:
    """Plan every run, and say which regression will be applied."""
    files = [recording.file for recording in recordings]
    tables = {file: find_confounds(dataset, file) for file in files}
    applied, outliers = applicable_confounds(wanted, tables, log), find_outliers(dataset, files)
    runs = {r.file: plan_run(r, applied, tables[r.file], outliers[r.file]) for r in recordings}
    lost = dict.fromkeys((file.subject for file in files), 0)
    for file, run in runs.items():
        lost[file.subject] += int((~run.kept).sum())
    if counts := [f"{subject} ({count})" for subject, count in lost.items() if count]:
        log.note(f"Non-steady or censored volumes are missing samples: {listing(counts)}.")
    return runs, applied


def _entities(files: list[BidsFile]) -> dict[str, str]:
    one_session = all(file.agrees(files[0], ("ses",)) for file in files)
    return files[0].pick("ses", "task") if one_session else files[0].pick("task")


def _sources(root: Path, runs: Iterable[Run]) -> dict[str, list[str]]:
    """Each subject's files, relative to the dataset where they lie in it."""
    sources: dict[str, list[str]] = {}
    for run in runs:
        own = sources.setdefault(run.recording.file.subject, [])
        for path in run.sources:
            name = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
            if name not in own:
                own.append(name)
    return sources
