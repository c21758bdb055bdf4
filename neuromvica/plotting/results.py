"""Functions that plot time courses, statistics and the course of the fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from neuromvica.errors import InputError
from neuromvica.plotting import checks, series
from neuromvica.plotting.axes import draw
from neuromvica.plotting.maps import check_component
from neuromvica.stats import Evaluation
from neuromvica.views import Views

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from neuromvica.estimators import MultiViewICA


def plot_time_course(
    result: Evaluation | MultiViewICA,
    views: Views | None = None,
    component: int = 0,
    *,
    events: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """One component's held-out mean over subjects, and the middle half of them.

    Parameters
    ----------
    result
        An evaluation. A model gives its fitted shared response instead, with no spread.
    views
        The data, for their clock and segments. Without them, time is in samples.
    component
        Which to show.
    events
        A (time, regressors) table, as from `load_regressors`. The first five get a lane each.
    ax
        Where to draw. By default, on a new figure.
    """
    courses = _courses(result, views, component)
    table = None if events is None else pd.DataFrame(events).astype(float)
    if table is not None and len(table) != courses.values.shape[1]:
        raise InputError(f"events has {len(table)} rows. Pass one for each sample.")
    return draw(series.time_course(courses, component, table), ax)


def plot_spectrum(
    result: Evaluation | MultiViewICA,
    views: Views | None = None,
    component: int = 0,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The power of a time course, and its level if nothing were shared. See `plot_time_course`."""
    return draw(series.spectrum(_courses(result, views, component), component), ax)


def plot_alignment(
    evaluation: Evaluation,
    views: Views | None = None,
    component: int = 0,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Each subject's held-out component as a row, so that subjects in step make stripes.

    For paired `views` it is the modalities' cross-correlation, which should peak at zero.
    """
    return draw(checks.alignment(_courses(_checked(evaluation), views, component), component), ax)


def plot_segments(views: Views, *, ax: Axes | None = None) -> Axes:
    """Where each segment lies in each subject's own runs, for `views` from `load_bids`."""
    if "segments" not in views.provenance:
        raise InputError("Segments are known for Views of subjects from load_bids. Pass those.")
    return draw(checks.segments(views), ax)


def plot_lags(
    curves: pd.DataFrame | Evaluation, component: int = 0, *, ax: Axes | None = None
) -> Axes:
    """The z of a component's four strongest regressors at each delay, and the threshold.

    `curves` is from `neuromvica.stats.lag_curves`, or the evaluation of an annotated analysis.
    """
    table = curves.lag_curves if isinstance(curves, Evaluation) else curves
    if table is None or "z_threshold" not in table:
        raise InputError("There are no lag curves. Pass what neuromvica.stats.lag_curves gives.")
    check_component(component, table.component.nunique())
    return draw(series.lag_curves(table, component), ax)


def plot_sharing(
    evaluation: Evaluation, *, control: Evaluation | None = None, ax: Axes | None = None
) -> Axes:
    """Every component's held-out ISC and interval, beside chance and the best simple baseline.

    `control` is the evaluation of a task in which nothing should be shared.
    """
    return draw(checks.sharing(_checked(evaluation).table, control.table if control else None), ax)


def plot_subjects(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Each subject's held-out agreement with the others. Suspect subjects are red."""
    return draw(checks.subject_quality(_checked(evaluation).subjects, evaluation.suspects), ax)


def plot_order(model: MultiViewICA, *, ax: Axes | None = None) -> Axes:
    """The held-out evidence for each dimension, from which ``n_components="auto"`` counts."""
    if "held_out" not in (reduction := model.fit_summary_["reduction"]):
        raise InputError("This fit kept all of the views' dimensions, and so has no order curve.")
    return draw(checks.model_order(reduction["held_out"], model.n_components_), ax)


def plot_training(model: MultiViewICA, *, ax: Axes | None = None) -> Axes:
    """The nonlinear encoders' held-out information as they trained, beside the linear model's."""
    if "nonlinear" not in model.fit_summary_:
        raise InputError("This fit trained no nonlinear encoders. Fit with mixing='auto'.")
    return draw(checks.training(model.fit_summary_["nonlinear"]), ax)


def _checked(evaluation: Evaluation) -> Evaluation:
    if not isinstance(evaluation, Evaluation):
        raise InputError(f"This is a {type(evaluation).__name__}. Pass what evaluate returns.")
    check_component(0, len(evaluation.table))
    return evaluation


def _courses(result: Any, views: Any, component: int) -> series.Courses:
    fitted = hasattr(result, "shared_response_")
    values: Any = result.shared_response_[None] if fitted else _checked(result).heldout_components
    check_component(component, values.shape[2])
    if not isinstance(views, Views):
        return series.Courses(values, None)
    if len(views.times) != values.shape[1] or not (fitted or len(views) == len(values)):
        raise InputError(f"The result is not of {views!r}. Pass the views that it came from.")
    return series.Courses(values, views)
