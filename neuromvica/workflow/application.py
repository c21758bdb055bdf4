"""A saved model on new runs or new subjects."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuromvica.bids.load import load
from neuromvica.core.timing import Z_FOLLOWS
from neuromvica.errors import DataWarning, InputError
from neuromvica.estimators import MultiViewICA, load_model
from neuromvica.estimators.adding import UnsuitedError, training_rows
from neuromvica.estimators.inputs import Timeline
from neuromvica.estimators.jobs import thread_limit
from neuromvica.progress import track
from neuromvica.report.contents import Components, applied_components, paired_components
from neuromvica.report.derivative import Derivative
from neuromvica.report.names import Kind
from neuromvica.report.statistics import Statistics
from neuromvica.spaces.files import listing
from neuromvica.views import Views
from neuromvica.workflow.result import Analysis
from neuromvica.workflow.running import Job, noting_warnings

_CLEANING = ("confounds", "censor_fd", "smoothing_fwhm", "pair", "lags")


def apply_model(
    model: str | Path,
    bids_dir: str | Path,
    output_dir: str | Path,
    *,
    new_subjects: bool = False,
    output_label: str | None = None,
    overwrite: bool = False,
    device: str = "auto",
    nprocs: int | None = None,
    dask_scheduler: str | None = None,
    verbose: bool = True,
    **loading: Any,
) -> Analysis:
    """Extract a saved model's components from other data, cleaned as its own were.

    Subjects that the model has keep their filters, and others are added to a copy of it. The
    other arguments are those of `analyze`.

    Parameters
    ----------
    model
        The file that an analysis, or `MultiViewICA.save`, wrote. It is never changed.
    new_subjects
        Take every subject to be a new person, even if the model has the label.
    """
    path = Path(model).expanduser()
    fitted = _open(path).set_params(device=device, verbose=verbose)
    fitted.check_params()
    cleaning = {
        key: (fitted.cleaning_ or {})[key] for key in _CLEANING if key in (fitted.cleaning_ or {})
    }
    loading = dict(**loading, **cleaning, min_subjects=1, nprocs=nprocs, verbose=verbose)
    job, noted = Job.of(bids_dir, output_dir, output_label, dask_scheduler, loading), list[str]()
    settings = job.on_record({"model": path, "new_subjects": new_subjects, "device": device})
    with job.running(), thread_limit(nprocs):
        with noting_warnings(noted):
            views = load(job.request)
        derivative = Derivative(job.root, views, settings, overwrite)
        _protect(path, derivative)
        with noting_warnings(noted):
            fitted, found, rows = _extract(fitted, views, new_subjects)
        statistics = Statistics({Kind.SUBJECTS: rows})
        files = derivative.write(fitted, noted, statistics, found, **job.writing)
    return Analysis.of(fitted, derivative, statistics, files, noted)


def _open(path: Path) -> MultiViewICA:
    model = load_model(path)
    if not model.n_components_:
        raise InputError(f"{path} has no component, as nothing was shared. Use another model.")
    if model.layouts_ is None or "confounds" not in (model.cleaning_ or {}):
        raise InputError(
            f"{path} was not fitted on data from load_bids, so its columns cannot be found in a "
            "dataset. Use its transform and add_view methods in Python."
        )
    return model


def _protect(model: Path, derivative: Derivative) -> None:
    if (derivative.root / derivative.names().path(Kind.MODEL)).resolve() == model.resolve():
        raise InputError(
            f"The result would replace {model}. Choose another output folder, or --output-label."
        )
    derivative.check()


def _extract(
    model: MultiViewICA, views: Views, new_subjects: bool
) -> tuple[MultiViewICA, Sequence[Components], pd.DataFrame]:
    """The model with any new subjects, what to write of it, and where each filter is from."""
    if views.joined:  # a modality's filter serves every subject
        rows = pd.DataFrame({"subject": views.subjects, "filter": "model", "correlation": np.nan})
        return model, paired_components(model, views), rows
    named = replace(views, labels=_unused(model, views)) if new_subjects else views
    model, rows = _bring_in(model, named)
    return model, applied_components(model, named), rows.assign(subject=views.labels)


def _unused(model: MultiViewICA, views: Views) -> list[str]:
    """Labels that tell the views from the model's."""
    labels, taken = list(views.labels), set(model.labels_ or ())
    while taken & set(labels):
        labels = [label + "+" * (label in taken) for label in labels]
    return labels


def _bring_in(model: MultiViewICA, views: Views) -> tuple[MultiViewICA, pd.DataFrame]:
    """Add the subjects that the model lacks, and say where each subject's filter is from."""
    known = [label for label in views.labels if label in (model.labels_ or ())]
    rows = training_rows(model._fitted.inputs.timeline, Timeline.of(views, None, len(views.times)))
    routes: dict[str, Any] = {"training stimulus": None} if (rows >= 0).any() else {}
    if known:
        _check_identity(model, views[known], rows >= 0)
        routes["model's subjects"] = model.shared_response(views[known])
    routes["common filter"] = "common"
    table = []
    for label in track(views.labels, "Bringing in subjects", show=model.verbose):
        route, record = "model", {}
        if label not in known:
            model, route = _add(model, views[[label]], routes)
            record = model.fit_summary_["added"][-1]
        correlation = np.mean(record.get("correlation", np.nan))
        table.append({"subject": label, "filter": route, "correlation": correlation})
    return model, pd.DataFrame(table)


def _add(model: MultiViewICA, view: Views, routes: Mapping[str, Any]) -> tuple[MultiViewICA, str]:
    """Add a subject by the first route that suits it. A filter learnt from noise is never kept."""
    causes, strayed = [], False
    for route, shared in routes.items():
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* does not follow the shared response")
                grown = copy(model).add_view(view, shared=shared)
        except UnsuitedError as error:
            causes.append(str(error))
            continue
        if grown.fit_summary_["added"][-1].get("z", Z_FOLLOWS) >= Z_FOLLOWS:
            if strayed:
                message = f"{' '.join(causes)} It gets its filter from the {route} instead."
                warnings.warn(message, DataWarning, stacklevel=2)
            return grown, route
        causes.append(f"{view.labels[0]} does not follow the response to the {route}.")
        strayed = True
    raise InputError(f"{' '.join(causes)} Or leave it out with --participant-label.")


def _check_identity(model: MultiViewICA, views: Views, trained: np.ndarray) -> None:
    """Other data under a fitted subject's label, task and run may well be another person's."""
    inputs, strangers = model._fitted.inputs, []
    for view, recording in inputs.match(views):
        if not inputs.seen(view, recording).any() and trained[recording.rows].any():
            strangers.append(recording.name)
    if strangers and views.entities == inputs.timeline.entities:
        warnings.warn(
            f"The model was fitted on other data of this task and run from {listing(strangers)}. "
            "They are taken to be the same people; if they are not, pass --new-subjects.",
            DataWarning,
            stacklevel=2,
        )
