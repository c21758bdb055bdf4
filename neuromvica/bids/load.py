"""The loader's steps, in order. All that headers and tables can show is checked before voxels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from neuromvica.bids.assemble import assemble
from neuromvica.bids.offsets import check_offsets, neighbourhoods
from neuromvica.bids.placement import BY_RUN, place
from neuromvica.bids.repeats import check_repeats
from neuromvica.bids.request import PathLike, Request
from neuromvica.bids.segments import common_tr, lay_out
from neuromvica.bids.storing import Shapes, store_runs
from neuromvica.bids.survey import Survey
from neuromvica.runtime.lazy import SMALL
from neuromvica.views import Views


def load_bids(
    bids_dir: PathLike,
    *,
    task: str | None = None,
    space: str | None = None,
    participant_label: str | Sequence[str] | None = None,
    bids_filters: Mapping[str, Any] | PathLike | None = None,
    raw_dir: PathLike | None = None,
    confounds: str | Sequence[str] = "default",
    censor_fd: float | None = None,
    smoothing_fwhm: float | None = None,
    mask: PathLike | None = None,
    atlas: PathLike | None = None,
    tr: float | None = None,
    segments: PathLike | None = None,
    align_event: str | None = None,
    pair: str | None = None,
    trigger: str | None = None,
    lags: str | Sequence[float] | None = None,
    min_subjects: int = 2,
    work_dir: PathLike | None = None,
    nprocs: int | None = None,
    verbose: bool = True,
) -> Views:
    """Load one task of a BIDS derivative as cleaned recordings on one clock.

    No option is needed where the dataset leaves one choice.

    Parameters
    ----------
    bids_dir
        The folder that holds the ``sub-*`` folders: fMRIPrep's volumes, CIFTI or GIFTI, XCP-D's
        series, or raw BOLD.
    task, space
        The task and space labels. ``"native"`` chooses files that name no space.
    participant_label
        The subjects, with or without ``sub-``. All by default.
    bids_filters
        Further choices by entity, such as ``{"bold": {"session": "1", "res": "2"}}``, or the path
        of a JSON file of them. None means absent, ``"*"`` any value, and a list alternatives.
    raw_dir
        The raw dataset, for the events and other modalities that a derivative lacks.
    confounds
        ``"default"`` (six motion parameters, CSF, white matter and the cosines), ``"none"``,
        ``"motion"``, ``"gsr"``, nilearn's ``"simple"``, ``"scrubbing"`` or ``"compcor"``, or
        a list of columns of the confounds tables, in which ``"cosine"`` stands for all the
        cosines. Each run is z-scored afterwards.
    censor_fd, smoothing_fwhm
        Millimetres: the framewise displacement above which a volume is missing, and the width of
        a Gaussian that smooths volumes.
    mask
        A NIfTI mask of the voxels to load. By default, the union of the subjects' brain masks.
    atlas
        A label image over whose parcels volumes or grayordinates are averaged. For parcel series,
        the one to paint maps through, which by default is looked for in the dataset.
    tr
        Seconds between volumes, for runs whose sidecars do not say.
    segments, align_event
        What to align subjects by, in place of the events' ``stim_file`` or else the runs' labels:
        a table with the columns subject, run, segment and onset, or a ``trial_type``.
    pair
        Another modality: ``"physio"``, ``"eyetrack"``, ``"stim"``, ``"eeg"``, ``"meg"``,
        ``"ieeg"`` or ``"nirs"``. The two views are then the modalities, and subjects are joined
        along time.
    trigger, lags
        That modality's marker for a volume, and the brain's delay behind it: the first and last
        lag in seconds, or ``"hrf"`` for a haemodynamic response.
    min_subjects
        Pass 1 to load a single subject for a model that is already fitted.
    work_dir
        A folder in which cleaned runs are kept, so that no later call reads them again.
    nprocs
        How many runs to read at once. By default, one per core.
    verbose
        Whether to show progress bars.

    Returns
    -------
    Views
        One (time, features) float32 array per subject. Missing
        samples are rows of NaN, and features that a subject lacks are columns of NaN. Beyond
        256 MiB in all, they stay on disk, and each is read when it is asked for.

    Raises
    ------
    InputError
        If a file cannot be used, a choice is left open, or subjects' clocks disagree.

    Warns
    -----
    DataWarning
        If something that bears on the result is missing, such as confounds or a run.
    """
    views = load(Request(**locals()))
    if 4 * sum(prod(array.shape) for array in views.arrays) > SMALL:
        return views
    return replace(views, arrays=[np.asarray(array) for array in views.arrays])


def load(request: Request, meanwhile: Callable[[Shapes], None] = lambda shapes: None) -> Views:
    """Carry out a request, and leave the views in the store. See `load_bids`.

    `meanwhile` is given the views' shapes as soon as the first runs are being read. If it raises,
    no more are.
    """
    survey = Survey.of(request)
    placement, log, tr = place(survey), survey.log, common_tr(survey.runs)
    if request.pair:
        from neuromvica.bids.paired import load_paired  # slow to import

        return load_paired(survey, placement, meanwhile)
    segments = lay_out(placement.pieces, survey.runs, log)
    used = {showing.piece.run for segment in segments for showing in segment.showings}
    runs, workers = [run for run in survey.runs if run in used], survey.workers
    spaces = {run.subject: run.recording.space for run in runs}
    shapes = [(segments[-1].rows.stop, len(space.layout.ids)) for space in spaces.values()]
    cleaned = store_runs(runs, workers, partial(meanwhile, shapes))
    views = assemble(segments, cleaned, workers.store, log)
    first, *others = (space.layout for space in spaces.values())
    if all(layout == first for layout in others):
        check_repeats(segments, cleaned, workers.store, groups := neighbourhoods(first))
        check_offsets(views, groups, segments, workers, tr, placement.method != BY_RUN, log)
    else:
        log.note("Subjects have no common space, so their onsets were not compared in the data.")
    return Views(
        arrays=list(views.values()),
        labels=list(views),
        spaces=list(spaces.values()),
        runs=np.repeat([x.name for x in segments], [len(x.times) for x in segments]),
        times=np.concatenate([segment.times for segment in segments]),
        tr=tr,
        entities=survey.entities,
        cleaning=survey.cleaning,
        provenance={
            "alignment": placement.method,
            "segments": {x.name: [showing.record() for showing in x.showings] for x in segments},
            "coverage": {subject: float(view.columns.mean()) for subject, view in views.items()},
            **survey.provenance(runs),
        },
    )
