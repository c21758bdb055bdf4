"""Check a new view, put it on the model's clock and columns, and fit it."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuromvica.core.model import Coder
from neuromvica.core.moments import average, standardise
from neuromvica.core.newcomer import (
    Newcomer,
    Template,
    by_regression,
    by_template,
    by_training,
    components,
    deepened,
)
from neuromvica.core.settings import RankError, Settings, silent
from neuromvica.core.sketch import Form
from neuromvica.core.timing import Z_FOLLOWS, timing
from neuromvica.errors import DataWarning, InputError
from neuromvica.estimators.inputs import Inputs, Timeline
from neuromvica.estimators.preparation import MIN_SAMPLES, SAMPLES_PER_COMPONENT, check_size
from neuromvica.estimators.recording import Recording, run_numbers
from neuromvica.estimators.shelving import Shelved
from neuromvica.estimators.sketching import sketch_views
from neuromvica.estimators.storage import Fitted
from neuromvica.runtime.store import Kept
from neuromvica.views import Layout, Views

# As for the loader: an offset is clear beyond both two samples and a haemodynamic delay.
_TOLERATED_SAMPLES, _TOLERATED_SECONDS = 2.5, 2.25


class UnsuitedError(InputError):
    """A view cannot be added in the way that was asked for, but may be in another."""


def add_view(
    fitted: Fitted, array: Any, label: Any, shared: Any, settings: Settings, device: torch.device
) -> Fitted:
    """`fitted` with one more view. See `MultiViewICA.add_view`."""
    inputs, k = fitted.inputs, fitted.model.k
    if not k:
        raise InputError("The model has no component, so there is nothing to add a view to.")
    label, recording, layout = _identify(inputs, array, label)
    name, length = recording.name, len(recording.rows)
    if not recording.rows.any():
        raise InputError(f"{name} is all NaN. Leave it out.")
    timeline = Timeline.of(array, None, length)
    if shared is None and not (isinstance(array, Views) and inputs.timeline.tr):
        timeline = inputs.timeline
    response = None if _is_common(shared) else _response(fitted, recording, timeline, shared)

    form = Form.of(length, [len(recording.columns)], joined=False)
    (sketch,) = sketch_views([recording], form, None, device, silent)
    runs = torch.from_numpy(run_numbers(timeline.runs, length)).to(device)
    view, template = Newcomer.of(recording.stream(device), form, sketch, runs), None
    signatures, n_fitted = recording.signatures(recording.columns), len(inputs.original.means)
    grown = _grown(inputs, label, layout, fitted.scratch.keep(view.means), signatures)
    reduction = fitted.summary["reduction"]
    pooled = bool(reduction.get("penalties", {}).get("common"))
    if (pooled or settings.mixing == "linear") and grown.select(
        [*range(n_fitted), -1]
    ).share_a_space:
        fitted = replace(fitted, template=fitted.template or Template.of(fitted.model, n_fitted))
        template = fitted.template and fitted.template.to(device)
    correlation, record = None, dict[str, Any](view=name, method="common")
    if response is not None:
        targets = torch.from_numpy(response).to(device)
        wide = reduction["method"] == "regression"
        coder, correlation, z = _learn(view, targets, template, settings, wide, name, timeline.tr)
        record |= {"method": "fitted", "correlation": correlation.tolist(), "z": z}
    elif template and pooled:
        coder = by_template(view, template)
    else:
        raise UnsuitedError(
            f"The model has no common filter that suits {name}: it needs a fit that pooled "
            "its views, in the same space. Add the view on a stimulus that the model's views had."
        )
    summary = fitted.summary | {"added": [*fitted.summary.get("added", []), record]}
    coders = fitted.coders.plus(Shelved.of(coder, fitted.scratch))
    model = replace(fitted.model, coders=coders, fusion=fitted.model.fusion.extended(correlation))
    return replace(fitted, model=model, inputs=grown, summary=summary)


def training_rows(trained: Timeline, given: Timeline) -> np.ndarray:
    """For each given sample, the training sample of the same task, run and time, or else -1."""
    assert trained.tr and given.tr
    same_task = given.entities.get("task") == trained.entities.get("task")
    if not (same_task and np.isclose(given.tr, trained.tr, rtol=1e-3)):
        return np.full(len(given.runs), -1)
    theirs, ours = (
        zip(line.runs.tolist(), np.round((line.times - trained.times[0]) / line.tr), strict=True)
        for line in (given, trained)
    )
    known = {moment: row for row, moment in enumerate(ours)}
    return np.array([known.get(moment, -1) for moment in theirs])


def _is_common(shared: Any) -> bool:
    return isinstance(shared, str) and shared == "common"


def _identify(inputs: Inputs, array: Any, label: Any) -> tuple[Any, Recording, Layout | None]:
    """The view's label, its data in the group's columns if it is in that space, and its layout."""
    layout, group = None, inputs.layouts[0] if inputs.layouts else None
    if isinstance(array, Views):
        if len(array) != 1:
            raise InputError(f"These Views hold {len(array)} views. Add one at a time: views[[0]].")
        inputs.check_cleaning(array)
        label, layout, array = label or array.labels[0], array.spaces[0].layout, array.arrays[0]
    if not isinstance(label, str | None) or label in (inputs.labels or ()):
        raise InputError(f"label is {label!r}. Give a name that no view of the model has.")
    check_size([getattr(array, "shape", ())])
    values = Recording.check(label or f"view {len(inputs.means)}", array)
    if group is None:
        return label, values, None
    if inputs.original.share_a_space:
        if layout is not None and layout.matches(group):
            return label, inputs.in_own_columns(0, values, layout), group
        if layout is None and values.shape[1] == len(group.ids):
            return label, values, group
    return label, values, layout or Layout("unnamed", np.arange(values.shape[1]))


def _grown(
    inputs: Inputs, label: Any, layout: Layout | None, means: Kept, signatures: np.ndarray
) -> Inputs:
    count = len(inputs.means)
    labels = [*map(inputs.name, range(count)), label or f"view {count}"]
    return replace(
        inputs,
        labels=labels if label or inputs.labels else None,
        layouts=[*inputs.layouts, layout] if inputs.layouts and layout else None,
        means=inputs.means.plus(means),
        signatures=[*inputs.signatures, signatures],
        n_added=inputs.n_added + 1,
    )


def _response(fitted: Fitted, view: Recording, timeline: Timeline, shared: Any) -> np.ndarray:
    """The (time, k) shared response at the view's rows, NaN where it is unknown."""
    k, trained = fitted.model.k, fitted.inputs.timeline
    if shared is not None:
        given = Recording.check("shared", shared)
        response = np.asarray(given.source)[:, given.columns]
    elif timeline is trained:
        response = fitted.shared
    else:
        rows = training_rows(trained, timeline)
        response = np.where(rows[:, None] < 0, np.nan, fitted.shared[rows])
    if response.shape != (len(view.rows), k):
        raise InputError(
            f"{view.name} has shape {view.shape}, and the shared response {response.shape}. "
            f"Pass (time, features) data on the training clock, or shared= of shape (time, {k})."
        )
    count = (view.rows & ~np.isnan(response[:, 0])).sum()
    if count < (needed := max(MIN_SAMPLES, SAMPLES_PER_COMPONENT * k)):
        raise UnsuitedError(
            f"{view.name} has {count} samples at which the shared response is known, and needs "
            f"{needed}. Give it the model's task, runs and TR, or pass shared= for its own clock."
        )
    return response.astype(np.float32)


def _learn(
    view: Newcomer,
    response: Tensor,
    template: Template | None,
    settings: Settings,
    wide: bool,
    name: str,
    tr: float | None,
) -> tuple[Coder, Tensor, float]:
    """The view's coder, its (k,) correlation with the response, and the z score of that."""
    both = view.present * response[:, :1].isfinite()
    shared = standardise(response.nan_to_num(), both)
    scores = torch.zeros_like(shared) if template is None else view.filtered(template.filters)
    if template is not None:
        _check_offset(standardise(scores, both), shared, name, tr)
    coder, own, z = by_regression(view, shared, both, template, scores)
    try:
        if settings.mixing != "linear" and wide:
            coder = deepened(coder, view, shared, both, settings)
        elif settings.mixing != "linear" and z >= Z_FOLLOWS:
            coder = by_training(view, shared, both, settings)
            own = components(coder, view, both)[:, : shared.shape[1]]
    except RankError as error:
        raise InputError(
            f"{name} varies in only {error.rank} dimensions, too few for the model's components."
        ) from None
    correlation = average(own * shared, both)[0].cpu()
    if z < Z_FOLLOWS:
        warnings.warn(
            f"{name} does not follow the shared response (mean r {correlation.mean():.2f}), so its "
            "components may be noise. Check that it had the same stimulus, at the same moments.",
            DataWarning,
            stacklevel=4,
        )
    return coder, correlation, z


def _check_offset(own: Tensor, shared: Tensor, name: str, tr: float | None) -> None:
    lag = float(timing(own[None], shared[None]).lag)
    if abs(lag) > max(_TOLERATED_SAMPLES, _TOLERATED_SECONDS / tr if tr else 0):
        raise InputError(
            f"{name} is {abs(lag):.0f} samples {'late' if lag > 0 else 'early'} against the shared "
            "response. Cut its runs to start at the same moment of the stimulus."
        )
